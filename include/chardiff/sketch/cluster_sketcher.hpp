#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "chardiff/sketch/clusters.hpp"

namespace chardiff::detail {

/// Keeps the coordinates, in a span, of as many evenly spread samples as clustering needs.
template <class Scalar>
class ClusterSketcher {
 public:
  ClusterSketcher(ConstView<Scalar> axes, Row mean, Index count)
      : span_(axes),
        mean_(std::move(mean)),
        count_(count),
        y_(Batch<double>::Zero(std::min({count, Index{1} << 18, (Index{1} << 23) / axes.rows()}),
                               axes.rows() + 1)) {}

  void add(ConstView<Scalar> x, Index first) {
    std::vector<Index> rows;
    Index next = std::max<Index>(0, first * y_.rows() / count_ - 1);
    const auto pick = [&](Index k) { return k < y_.rows() ? spread_pick(k, y_.rows(), count_) : count_; };
    while (pick(next) < first) ++next;
    for (Index k = next; pick(k) < first + x.rows(); ++k) rows.push_back(pick(k) - first);
    for_parts(std::ssize(rows), tile_rows, [&](Index from, Index size) {
      const Batch<Scalar> tile = centred<Scalar>(gather(x, std::span(rows).subspan(from, size)), mean_);
      Batch<Scalar> y(size, span_.slices());
      span_.project(tile, y);
      y_.block(next + from, 0, size, y.cols()) = y.template cast<double>();
      y_.block(next + from, y.cols(), size, 1) =
          (tile.rowwise().squaredNorm() - y.rowwise().squaredNorm()).template cast<double>();
    });
  }

  /// The clusters, and the coordinates that they were fitted to.
  std::pair<Clusters<Scalar>, Batch<Scalar>> finish(const Team& team) {
    team.sum(values_of(y_));
    const Index others = span_.dimension() - span_.slices();
    const double outside =
        others > 0 ? std::max(0.0, y_.col(span_.slices()).mean()) / static_cast<double>(others) : 0;
    Batch<Scalar> y = y_.leftCols(span_.slices()).template cast<Scalar>();
    typename Clusters<Scalar>::Parts parts;
    parts.mean = mean_.cast<Scalar>();
    parts.span = span_.record().values;
    parts.outside.setConstant(1, 1, static_cast<Scalar>(outside));
    return {Clusters<Scalar>::fit(std::move(parts), y), y};
  }

 private:
  AxesFrame<Scalar> span_;
  Row mean_;
  Index count_;
  Batch<double> y_;  // The last column is the squared length outside the span.
};

}  // namespace chardiff::detail
