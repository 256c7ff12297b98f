#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "chardiff/core/batch.hpp"

// Choosing rows of a batch.
namespace chardiff::detail {

/// For each label, the rows that have it.
inline std::vector<std::vector<Index>> members(const std::vector<Index>& labels, Index count) {
  std::vector<std::vector<Index>> rows(count);
  for (std::size_t i = 0; i < labels.size(); ++i) rows[labels[i]].push_back(static_cast<Index>(i));
  return rows;
}

/// A copy of these rows, in this order.
template <class Scalar>
Batch<Scalar> gather(ConstView<Scalar> x, std::span<const Index> rows) {
  Batch<Scalar> chosen(rows.size(), x.cols());
  for (Index i = 0; i < chosen.rows(); ++i) chosen.row(i) = x.row(rows[i]);
  return chosen;
}

/// The k-th of `picks` rows out of `count`: one from each of as many equal stretches, at a place that wanders
/// by the golden ratio, so that data in any order (sorted, or cycling through classes) is covered evenly.
inline Index spread_pick(Index k, Index picks, Index count) {
  const Index first = k * count / picks;
  const Index length = (k + 1) * count / picks - first;
  return first + static_cast<Index>(std::fmod(static_cast<double>(k) * 0.6180339887498949, 1.0) *
                                    static_cast<double>(length));
}

}  // namespace chardiff::detail

namespace chardiff {

/// At most `most` evenly spread rows.
template <class Scalar>
Batch<Scalar> thinned(ConstView<Scalar> x, Index most) {
  std::vector<Index> rows(std::min(most, x.rows()));
  for (Index k = 0; k < std::ssize(rows); ++k) rows[k] = detail::spread_pick(k, std::ssize(rows), x.rows());
  return detail::gather(x, rows);
}

}  // namespace chardiff
