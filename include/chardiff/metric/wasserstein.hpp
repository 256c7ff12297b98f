#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "chardiff/chf/frequencies.hpp"
#include "chardiff/core/finite.hpp"
#include "chardiff/core/product.hpp"
#include "chardiff/core/sort.hpp"

namespace chardiff {

namespace detail {

/// Fails unless two sets of samples can be compared.
template <class Scalar>
void require_comparable(ConstView<Scalar> a, ConstView<Scalar> b, Index least) {
  require(a.cols() == b.cols() && a.cols() > 0, "the two sets have ", a.cols(), " and ", b.cols(),
          " coordinates");
  require(std::min(a.rows(), b.rows()) >= least, "each set needs at least ", least, " samples, got ",
          a.rows(), " and ", b.rows());
  require_finite(a, "the first set");
  require_finite(b, "the second set");
}

/// The mean over the columns of the squared 2-Wasserstein distance between two sets' values in it.
template <class Scalar>
double mean_squared_w2(ConstView<Scalar> a, ConstView<Scalar> b) {
  const Index fewer = std::min(a.rows(), b.rows());
  const std::vector<double> total = sum_parts(a.cols(), 1, 1, [&](Index first, Index size, double* sum) {
    for (Index k = first; k < first + size; ++k) {
      const std::array sorted{sorted_column(a, k), sorted_column(b, k)};
      for (Index i = 0; i < fewer; ++i) {
        *sum += std::pow(
            sorted[0][(2 * i + 1) * a.rows() / (2 * fewer)] - sorted[1][(2 * i + 1) * b.rows() / (2 * fewer)],
            2);
      }
    }
  });
  return total[0] / static_cast<double>(fewer * a.cols());
}

}  // namespace detail

/// The root mean square, over random directions, of the 2-Wasserstein distance between the two sets'
/// projections. The smaller set is matched with the larger one's quantiles.
template <Rows A, Rows B>
double sliced_wasserstein(const A& a, const B& b, Index directions = 128, std::uint64_t seed = 0) {
  using Scalar = typename A::Scalar;
  detail::require_comparable<Scalar>(a, b, 1);
  Batch<Scalar> axes =
      make_frequencies<Scalar>(a.cols(), {.count = directions, .design = Design::orthogonal, .seed = seed});
  axes.rowwise().normalize();
  double total = 0;
  detail::for_tiles(directions, 16, [&](Index first, Index size) {
    const detail::PackedMatrix<Scalar> block(axes.middleRows(first, size).transpose());
    total += static_cast<double>(size) *
             detail::mean_squared_w2<Scalar>(detail::product(a, block), detail::product(b, block));
  });
  return std::sqrt(total / static_cast<double>(directions));
}

}  // namespace chardiff
