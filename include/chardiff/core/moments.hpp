#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "chardiff/core/product.hpp"
#include "chardiff/core/team.hpp"

namespace chardiff::detail {

using Row = Eigen::Array<double, 1, Eigen::Dynamic>;

/// Turns this rank's sums over `rows` samples into means over the samples of all ranks.
inline void average(std::span<double> totals, Index rows, const Team& team) {
  team.sum(totals);
  const double count = team.total(static_cast<double>(rows));
  for (double& total : totals) total /= count;
}

/// For each column j, the mean over all ranks' samples i of `term(i, j)`.
template <class Term>
Row mean_of(Index rows, Index width, const Team& team, const Term& term) {
  const Index grain = std::max<Index>(256, (1 << 15) / (width + 4));
  std::vector<double> totals = sum_parts(rows, grain, width, [&](Index first, Index size, double* sums) {
    for (Index i = first; i < first + size; ++i) for_lanes(width, [&](Index j) { sums[j] += term(i, j); });
  });
  average(totals, rows, team);
  Row means(width);
  std::copy(totals.begin(), totals.end(), means.data());
  return means;
}

template <class Scalar>
Row column_means(ConstView<Scalar> x, const Team& team = {}) {
  return mean_of(x.rows(), x.cols(), team, [&](Index i, Index j) { return x(i, j); });
}

/// The mean product of each column of a with the same column of b.
template <class Scalar>
Row mean_products(ConstView<Scalar> a, Given<ConstView<Scalar>> b, const Team& team = {}) {
  return mean_of(a.rows(), a.cols(), team, [&](Index i, Index j) { return a(i, j) * b(i, j); });
}

template <class Scalar>
Row column_variances(ConstView<Scalar> x) {
  const Row means = column_means(x);
  return mean_of(x.rows(), x.cols(), {},
                 [&](Index i, Index j) { return (x(i, j) - means[j]) * (x(i, j) - means[j]); });
}

template <class Scalar>
Batch<Scalar> centred(ConstView<Scalar> x, const Row& means) {
  Batch<Scalar> result(x.rows(), x.cols());
  for_entries(x.rows(), x.cols(),
              [&](Index i, Index j) { result(i, j) = x(i, j) - static_cast<Scalar>(means[j]); });
  return result;
}

/// The mean over all ranks' samples i of `left(i, j) right(i, k)`, with short sums in Scalar and long ones in
/// double. If the result is `symmetric`, only half of it is computed.
template <class Scalar, class Left, class Right>
Batch<double> mean_outer_product(Index rows, Index height, const Left& left, Index width, const Right& right,
                                 bool symmetric, const Team& team) {
  constexpr Index tile = 256;
  constexpr Index band = 64;
  std::vector<double> totals =
      sum_parts(rows, tile, height * width, [&](Index part, Index length, double* sums) {
        Batch<Scalar> transposed(height,
                                 tile + lanes<Scalar>);  // The padding keeps a column out of one cache set.
        Batch<Scalar> block(height, band);
        for_tiles(length, tile, [&](Index from, Index size) {
          const Index first = part + from;
          for (Index i = 0; i < size; ++i) {
            for (Index j = 0; j < height; ++j) transposed(j, i) = left(first + i, j);
          }
          for_tiles(width, band, [&](Index column, Index columns) {
            const Index needed = symmetric ? column + columns : height;
            PackedMatrix<Scalar>(size, columns, [&](Index i, Index k) {
              return right(first + i, column + k);
            }).multiply(ConstView<Scalar>(transposed).slice(0, needed), block);
            for (Index j = 0; j < needed; ++j)
              for_lanes(columns, [&](Index k) { sums[j * width + column + k] += block(j, k); });
          });
        });
      });
  average(totals, rows, team);
  Batch<double> means(height, width);
  for (Index j = 0; j < height; ++j) {
    for (Index k = 0; k < width; ++k)
      means(j, k) = totals[symmetric && k < j ? k * width + j : j * width + k];
  }
  return means;
}

/// The mean over all ranks' samples of a^T b.
template <class Scalar>
Batch<double> mean_outer_product(ConstView<Scalar> a, Given<ConstView<Scalar>> b, const Team& team = {}) {
  const bool same = a.data() == b.data() && a.cols() == b.cols();
  return mean_outer_product<Scalar>(a.rows(), a.cols(), a, b.cols(), b, same, team);
}

/// The mean of (x - centre)^T (x - centre), in double throughout: a thin direction's variance is lost in the
/// rounding of float products.
template <class Scalar>
Batch<double> covariance_about(ConstView<Scalar> x, const Row& centre, const Team& team = {}) {
  const auto offset = [&](Index i, Index j) { return x(i, j) - centre[j]; };
  return mean_outer_product<double>(x.rows(), x.cols(), offset, x.cols(), offset, true, team);
}

}  // namespace chardiff::detail
