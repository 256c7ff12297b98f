#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "chardiff/chf/frequencies.hpp"
#include "chardiff/core/finite.hpp"
#include "chardiff/core/product.hpp"
#include "chardiff/core/sort.hpp"
#include "chardiff/metric/wide.hpp"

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

/// The mean, over `count` lines, of the squared 2-Wasserstein distance between two sets' values along each.
/// `fill(set, first, size, values)` writes those of `size` lines into the leading columns.
template <class Scalar, class Fill>
double mean_squared_w2(const std::array<Index, 2>& rows, Index count, const Fill& fill) {
  const Index fewer = std::min(rows[0], rows[1]);
  std::vector<double> totals(count);
  for_parts(count, lanes<Scalar>, [&](Index first, Index size) {
    std::array sets{SortedColumns<Scalar>(rows[0]), SortedColumns<Scalar>(rows[1])};
    for (const int set : {0, 1}) {
      fill(set, first, size, sets[set].values());
      sets[set].sort();
    }
    std::array<double, lanes<Scalar>> sums{};
    for (Index i = 0; i < fewer; ++i) {
      const auto quantile = [&](int set) {
        return &sets[set].values()(rows[set] == fewer ? i : (2 * i + 1) * rows[set] / (2 * fewer), 0);
      };
      for_lanes(lanes<Scalar>, [&sums, a = quantile(0), b = quantile(1)](Index j) {
        sums[j] += static_cast<double>(a[j] - b[j]) * static_cast<double>(a[j] - b[j]);
      });
    }
    std::copy_n(sums.begin(), size, &totals[first]);
  });
  return std::accumulate(totals.begin(), totals.end(), 0.0) / static_cast<double>(fewer * count);
}

/// The same along the columns of two batches.
template <class Scalar>
double mean_squared_w2(ConstView<Scalar> a, ConstView<Scalar> b) {
  return mean_squared_w2<Scalar>({a.rows(), b.rows()}, a.cols(),
                                 [&](int set, Index first, Index size, View<Scalar> values) {
                                   values.leftCols(size) = (set == 0 ? a : b).middleCols(first, size);
                                 });
}

}  // namespace detail

/// The root mean square, over random directions, of the 2-Wasserstein distance between the two sets'
/// projections. The smaller set is matched with the larger one's quantiles.
template <Rows A, Rows B>
double sliced_wasserstein(const A& a, const B& b, Index directions = 128, std::uint64_t seed = 0) {
  using Scalar = typename A::Scalar;
  detail::require_comparable<Scalar>(a, b, 1);
  if (a.cols() > detail::wide_dimension && directions >= 1) {
    const auto [first, second] = detail::random_projections<Scalar>(a, b, directions, seed);
    return std::sqrt(detail::mean_squared_w2<Scalar>(first, second));
  }
  Batch<Scalar> axes =
      make_frequencies<Scalar>(a.cols(), {.count = directions, .design = Design::orthogonal, .seed = seed});
  axes.rowwise().normalize();
  // Long rows are best read once, for all directions, if there is room for the result.
  if (a.cols() > 32 && (a.rows() + b.rows()) * directions <= Index{1} << 25) {
    const detail::PackedMatrix<Scalar> all(axes.transpose());
    return std::sqrt(detail::mean_squared_w2<Scalar>(detail::product(a, all), detail::product(b, all)));
  }
  const std::array<ConstView<Scalar>, 2> sets{a, b};
  const auto project = [&](int set, Index first, Index size, View<Scalar> values) {
    detail::PackedMatrix<Scalar>(axes.middleRows(first, size).transpose()).multiply(sets[set], values);
  };
  return std::sqrt(detail::mean_squared_w2<Scalar>({a.rows(), b.rows()}, directions, project));
}

}  // namespace chardiff
