#pragma once

#include <vector>

#include "chardiff/core/moments.hpp"
#include "chardiff/core/select.hpp"

namespace chardiff::detail {

/// Calls `visit(i, squared distances from point i to each row of others)`, in parallel over the points.
template <class Scalar, class Visit>
void for_distances(ConstView<Scalar> points, ConstView<Scalar> others, const Visit& visit) {
  // Far from the origin, |p|^2 + |q|^2 - 2 p.q would cancel to nothing.
  const Row centre = column_means(others);
  const Batch<Scalar> targets = centred(others, centre);
  const Eigen::Array<Scalar, 1, Eigen::Dynamic> lengths = targets.rowwise().squaredNorm().transpose();
  const PackedMatrix<Scalar> matrix((-2 * targets).transpose());
  for_parts(points.rows(), 48, [&](Index first, Index size) {
    const Batch<Scalar> tile = centred(points.slice(first, size), centre);
    Batch<Scalar> squares(size, others.rows());
    matrix.multiply(tile, squares);
    for (Index i = 0; i < size; ++i) {
      squares.row(i).array() = (squares.row(i).array() + lengths + tile.row(i).squaredNorm()).max(0);
      visit(first + i, View<Scalar>(squares).slice(i, 1));
    }
  });
}

/// For each point, the nearest row of `centres`.
template <class Scalar>
std::vector<Index> nearest(ConstView<Scalar> points, Given<ConstView<Scalar>> centres) {
  std::vector<Index> labels(points.rows());
  for_distances(points, centres, [&](Index i, View<Scalar> squares) {
    labels[i] =
        std::find(squares.data(), squares.data() + squares.size() - 1, squares.minCoeff()) - squares.data();
  });
  return labels;
}

}  // namespace chardiff::detail
