#pragma once

#include <atomic>
#include <cmath>

#include "chardiff/core/lines.hpp"
#include "chardiff/core/parallel.hpp"

namespace chardiff {

/// Fails if `x` holds NaN or infinity, naming the first such sample (counted from `first_sample`).
template <Rows Matrix>
void require_finite(const Matrix& matrix, const char* what, Index first_sample = 0) {
  using Scalar = typename Matrix::Scalar;
  const ConstView<Scalar>& x = matrix;
  std::atomic<bool> finite = true;
  detail::for_parts(x.size(), Index{1} << 16, [&](Index first, Index size) {
    // Zero times a value is zero unless the value is infinite or NaN, and a sum vectorises.
    const detail::ConstLine<Scalar> values(x.data() + first, size);
    if ((values * Scalar(0)).sum() != 0) finite = false;
  });
  if (finite) return;
  for (Index i = 0; i < x.size(); ++i) {
    require(std::isfinite(x.data()[i]), what, " is not finite: ", x.data()[i], " in sample ",
            first_sample + i / x.cols(), ", coordinate ", i % x.cols());
  }
}

}  // namespace chardiff
