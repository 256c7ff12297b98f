#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "chardiff/core/distances.hpp"
#include "chardiff/frame/principal.hpp"

// Statistics in which no one row can be seen. A centre of one row is that row, and an axis that one row
// dominates points at it.
namespace chardiff::detail {

/// The fewest rows behind any centre or quantile that is stored.
inline constexpr Index least_crowd = 16;

/// The centres of at most `count` k-means cells of the points' leading `columns` coordinates.
template <class Scalar>
Batch<Scalar> cell_centres(ConstView<Scalar> all, Index columns, Index count) {
  const Batch<Scalar> points = thinned(all, 1 << 14).leftCols(columns);
  Batch<Scalar> centres = thinned<Scalar>(points, count);
  for (int round = 0; round < 10; ++round) {
    auto cells = members(nearest<Scalar>(points, centres), centres.rows());
    std::erase_if(cells,
                  [&](const auto& rows) { return std::ssize(rows) < std::min(least_crowd, points.rows()); });
    centres.resize(std::ssize(cells), columns);
    for (Index k = 0; k < centres.rows(); ++k)
      centres.row(k) = column_means<Scalar>(gather<Scalar>(points, cells[k])).template cast<Scalar>();
  }
  return centres;
}

/// The principal axes of some rows. Any row that makes over half the variance along a leading axis is first
/// taken out of `rows`, while enough are left.
template <class Scalar>
Batch<Scalar> crowd_axes(Batch<Scalar>& rows, Index count, std::uint64_t seed = 0) {
  for (;;) {
    Batch<Scalar> axes = principal_axes<Scalar>(rows, count, seed);
    // Later axes of few rows are each some row's by necessity, but point at none.
    const Index leading = std::clamp<Index>(rows.rows() / 8, 1, std::min<Index>(count, 16));
    const Batch<Scalar> along = product(centred<Scalar>(rows, column_means<Scalar>(rows)),
                                        PackedMatrix<Scalar>(axes.topRows(leading).transpose()));
    const Row bound = mean_products<Scalar>(along, along) * static_cast<double>(rows.rows()) / 2;
    std::vector<Index> others;
    for (Index i = 0; i < rows.rows(); ++i) {
      bool alone = false;
      for (Index j = 0; j < leading; ++j)
        alone = alone || std::pow(along(i, j), 2) > bound[j] + 1e-8 * bound[0];
      if (!alone) others.push_back(i);
    }
    if (std::ssize(others) == rows.rows() || std::ssize(others) < least_crowd / 2) return axes;
    rows = gather<Scalar>(rows, others);
  }
}

}  // namespace chardiff::detail
