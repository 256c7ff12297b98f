#pragma once

#include <vector>

#include "chardiff/core/product.hpp"
#include "chardiff/core/team.hpp"

namespace chardiff::detail {

using Row = Eigen::Array<double, 1, Eigen::Dynamic>;

/// The mean over all ranks' samples of `term(i)`, the `width` values of sample i.
template <class Term>
Row mean_of(Index rows, Index width, const Team& team, const Term& term) {
  std::vector<double> totals = sum_parts(rows, 256, width, [&](Index first, Index size, double* sums) {
    for (Index i = first; i < first + size; ++i)
      Eigen::Map<Row>(sums, width) += term(i).template cast<double>();
  });
  team.sum(totals);
  return Eigen::Map<Row>(totals.data(), width) / team.total(static_cast<double>(rows));
}

template <class Scalar>
Row column_means(ConstView<Scalar> x, const Team& team = {}) {
  return mean_of(x.rows(), x.cols(), team, [&](Index i) { return x.row(i).array(); });
}

/// The mean product of each column of a with the same column of b.
template <class Scalar>
Row mean_products(ConstView<Scalar> a, Given<ConstView<Scalar>> b, const Team& team = {}) {
  return mean_of(a.rows(), a.cols(), team, [&](Index i) { return a.row(i).array() * b.row(i).array(); });
}

template <class Scalar>
Batch<Scalar> centred(ConstView<Scalar> x, const Row& means) {
  return x.array().rowwise() - means.cast<Scalar>();
}

/// The mean over all ranks' samples of a^T b, with short sums in Scalar and long ones in double.
template <class Scalar>
Batch<double> mean_outer_product(ConstView<Scalar> a, Given<ConstView<Scalar>> b, const Team& team = {}) {
  const Index width = a.cols() * b.cols();
  std::vector<double> totals = sum_parts(a.rows(), 256, width, [&](Index part, Index length, double* sums) {
    Batch<Scalar> block(a.cols(), b.cols());
    for_tiles(length, 256, [&](Index first, Index size) {
      const Batch<Scalar> left = a.slice(part + first, size).transpose();
      PackedMatrix<Scalar>(b.slice(part + first, size)).multiply(left, block);
      View<double>(sums, a.cols(), b.cols()) += block.template cast<double>();
    });
  });
  team.sum(totals);
  return View<double>(totals.data(), a.cols(), b.cols()) / team.total(static_cast<double>(a.rows()));
}

}  // namespace chardiff::detail
