#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "chardiff/chf/frequencies.hpp"
#include "chardiff/core/finite.hpp"
#include "chardiff/core/product.hpp"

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
  const ConstView<Scalar> few = a.rows() <= b.rows() ? ConstView<Scalar>(a) : ConstView<Scalar>(b);
  const ConstView<Scalar> many = a.rows() <= b.rows() ? ConstView<Scalar>(b) : ConstView<Scalar>(a);
  std::vector<double> squares(directions);
  detail::for_tiles(directions, 16, [&](Index first, Index size) {
    const detail::PackedMatrix<Scalar> block(axes.middleRows(first, size).transpose());
    const std::array projected{detail::product(few, block), detail::product(many, block)};
    detail::for_parts(size, 1, [&](Index k, Index /*one*/) {
      std::array<std::vector<Scalar>, 2> sorted;
      for (const int set : {0, 1}) {
        sorted[set].assign(projected[set].col(k).begin(), projected[set].col(k).end());
        std::sort(sorted[set].begin(), sorted[set].end());
      }
      for (Index i = 0; i < few.rows(); ++i) {
        const double gap = sorted[0][i] - sorted[1][(2 * i + 1) * many.rows() / (2 * few.rows())];
        squares[first + k] += gap * gap;
      }
    });
  });
  return std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0) /
                   static_cast<double>(directions * few.rows()));
}

}  // namespace chardiff
