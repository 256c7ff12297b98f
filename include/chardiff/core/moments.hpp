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

/// The mean over all ranks' samples of a^T b, with short sums in Scalar and long ones in double.
template <class Scalar>
Batch<double> mean_outer_product(ConstView<Scalar> a, Given<ConstView<Scalar>> b, const Team& team = {}) {
  const Index width = a.cols() * b.cols();
  std::vector<double> totals = sum_parts(a.rows(), 256, width, [&](Index part, Index length, double* sums) {
    Batch<Scalar> block(a.cols(), b.cols());
    Batch<Scalar> left(a.cols(), 256 + lanes<Scalar>);  // The padding keeps a column out of one cache set.
    for_tiles(length, 256, [&](Index first, Index size) {
      for (Index i = 0; i < size; ++i) {
        for (Index j = 0; j < a.cols(); ++j) left(j, i) = a(part + first + i, j);
      }
      PackedMatrix<Scalar>(b.slice(part + first, size)).multiply(left, block);
      for_lanes(width, [&](Index k) { sums[k] += block.data()[k]; });
    });
  });
  average(totals, a.rows(), team);
  Batch<double> means(a.cols(), b.cols());
  std::copy(totals.begin(), totals.end(), means.data());
  return means;
}

}  // namespace chardiff::detail
