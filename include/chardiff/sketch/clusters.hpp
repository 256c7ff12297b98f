#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "chardiff/core/level.hpp"
#include "chardiff/core/tuning.hpp"
#include "chardiff/sketch/crowd.hpp"
#include "chardiff/sketch/source.hpp"

namespace chardiff {

/// The data as many small Gaussian cells in the span of its leading principal axes. Noise blurs whatever
/// else distinguishes data from this, so down to some level it is as good as the model, and a run can start
/// there rather than spend model calls on the way.
template <class Scalar>
class Clusters {
 public:
  /// Within the span, coordinates are taken about `mean`.
  struct Parts {
    Batch<Scalar> mean;       ///< 1 x d.
    Batch<Scalar> span;       ///< The span's axes, one in each row.
    Batch<Scalar> outside;    ///< 1 x 1: the variance along any axis outside the span.
    Batch<Scalar> weights;    ///< cells x 1.
    Batch<Scalar> centres;    ///< cells x span.
    Batch<Scalar> axes;       ///< (cells rank) x span: each cell's own leading axes.
    Batch<Scalar> variances;  ///< cells x (rank + 1): along those axes, then along any other in the span.
  };

  /// Cells are told apart by this many leading coordinates.
  static constexpr Index leading = 32;

  explicit Clusters(Parts parts) : parts_(std::move(parts)), span_(parts_.span) {
    require(cells() > 0 && rank() > 0, "clusters need at least one cell and one axis");
    require_size(parts_.mean, 1, span_.dimension(), "the clusters' mean");
    require_size(parts_.outside, 1, 1, "the clusters' outside variance");
    require_size(parts_.weights, cells(), 1, "the clusters' weights");
    require_size(parts_.centres, cells(), span_.slices(), "the clusters' centres");
    require_size(parts_.axes, cells() * rank(), span_.slices(), "the clusters' axes");
    require(parts_.weights.minCoeff() > 0 && parts_.variances.minCoeff() >= 0 && parts_.outside(0, 0) >= 0,
            "the clusters' weights must be positive, and their variances not negative");
    for (Index k = 0; k < cells(); ++k)
      bounds_.push_back((k > 0 ? bounds_.back() : 0) + parts_.weights(k, 0));
  }

  [[nodiscard]] const Parts& parts() const { return parts_; }

  /// Turns each row of unit normal noise into a draw of the clusters, noised to a level.
  void draw(View<Scalar> z, const Level& level) const {
    require_size(z, z.rows(), span_.dimension(), "the starting noise");
    const auto alpha = static_cast<Scalar>(level.alpha);
    const auto deviation = [&](Scalar variance) {
      return std::sqrt(alpha * alpha * variance + static_cast<Scalar>(level.sigma * level.sigma));
    };
    const Scalar outside = deviation(parts_.outside(0, 0));
    detail::for_parts(z.rows(), detail::tile_rows, [&](Index first, Index size) {
      View<Scalar> tile = z.slice(first, size);
      std::vector<Index> chosen(size);
      for (Index i = 0; i < size; ++i) chosen[i] = choose_cell(tile(i, 0));
      Batch<Scalar> y(size, span_.slices());
      span_.project(tile, y);
      for (Index i = 0; i < size; ++i) {
        const Line shaped = scale(chosen[i], y.row(i), deviation);
        y.row(i) = alpha * parts_.centres.row(chosen[i]) + shaped - outside * y.row(i);
        tile.row(i) = alpha * parts_.mean + outside * tile.row(i);
      }
      span_.lift(y, tile);
    });
  }

  /// The clusters' own estimate of x0, from x0 plus noise of this standard deviation.
  [[nodiscard]] Batch<Scalar> denoise(ConstView<Scalar> noisy, double ratio) const {
    const auto noise = static_cast<Scalar>(ratio * ratio);
    const Scalar kept = parts_.outside(0, 0) / (parts_.outside(0, 0) + noise);
    std::vector<double> log_priors;
    for (Index k = 0; k < cells(); ++k) {
      const Line logs = (parts_.variances.row(k).array() + noise).log();
      log_priors.push_back(
          std::log(parts_.weights(k, 0)) -
          (logs.head(rank()).sum() + logs[rank()] * static_cast<Scalar>(span_.slices() - rank())) / 2);
    }
    Batch<Scalar> x = noisy.rowwise() - parts_.mean.row(0);
    detail::for_parts(x.rows(), 1, [&](Index i, Index /*one*/) {
      View<Scalar> row = View<Scalar>(x).slice(i, 1);
      Batch<Scalar> y(1, span_.slices());
      span_.project(row, y);
      Batch<Scalar> minus_scores(cells(), span_.slices());
      Eigen::ArrayXd odds(cells());
      for (Index k = 0; k < cells(); ++k) {
        const Line offset = y - parts_.centres.row(k);
        minus_scores.row(k) = scale(k, offset, [&](Scalar variance) { return 1 / (variance + noise); });
        odds[k] = log_priors[k] - minus_scores.row(k).dot(offset) / 2;
      }
      odds = (odds - odds.maxCoeff()).max(-60).exp();
      y *= 1 - kept;
      for (Index k = 0; k < cells(); ++k)
        y -= static_cast<Scalar>(noise * odds[k] / odds.sum()) * minus_scores.row(k);
      row = parts_.mean + kept * row;
      span_.lift(y, row);
    });
    return x;
  }

 private:
  using Line = Eigen::Matrix<Scalar, 1, Eigen::Dynamic>;

  [[nodiscard]] Index cells() const { return parts_.variances.rows(); }
  [[nodiscard]] Index rank() const { return parts_.variances.cols() - 1; }

  /// y times a function of a cell's covariance.
  template <class Function>
  [[nodiscard]] Line scale(Index cell, const Line& y, const Function& function) const {
    const Scalar rest = function(parts_.variances(cell, rank()));
    Line result = rest * y;
    for (Index j = 0; j < rank(); ++j) {
      const auto axis = parts_.axes.row(cell * rank() + j);
      result += (function(parts_.variances(cell, j)) - rest) * axis.dot(y) * axis;
    }
    return result;
  }

  /// Picks a cell by a normal value's quantile. Its place within the cell's stretch of quantiles is uniform
  /// and independent of the cell, so it is turned back into a normal value and nothing is used twice.
  Index choose_cell(Scalar& normal) const {
    const double quantile = Noise::uniform(normal) * bounds_.back();
    const Index cell = std::upper_bound(bounds_.begin(), bounds_.end() - 1, quantile) - bounds_.begin();
    const double place = std::clamp(1 - (bounds_[cell] - quantile) / parts_.weights(cell, 0), 1e-7, 1 - 1e-7);
    normal = static_cast<Scalar>(Noise::normal(place));
    return cell;
  }

  Parts parts_;
  AxesFrame<Scalar> span_;
  std::vector<double> bounds_;  // The running sum of the weights.
};

namespace detail {

/// Makes Clusters from a stream of samples, by way of their coordinates in a span.
template <class Scalar>
class ClusterSketcher {
 public:
  ClusterSketcher(ConstView<Scalar> axes, Row mean, Index count)
      : span_(axes), mean_(std::move(mean)), excerpt_(count, axes.rows() + 1) {}

  void add(ConstView<Scalar> x, Index first) {
    excerpt_.add(x, first, [&](const Batch<Scalar>& rows, View<Scalar> out) {
      const Batch<Scalar> offsets = centred<Scalar>(rows, mean_);
      Batch<Scalar> y(rows.rows(), span_.slices());
      span_.project(offsets, y);
      out << y, offsets.rowwise().squaredNorm() - y.rowwise().squaredNorm();
    });
  }

  /// The clusters, and the coordinates that they were fitted to.
  std::pair<Clusters<Scalar>, Batch<Scalar>> finish(const Team& team) {
    const Batch<Scalar> all = excerpt_.finish(team);
    const Batch<Scalar> y = all.leftCols(span_.slices());
    const Index columns = std::min(Clusters<Scalar>::leading, y.cols());
    const Batch<Scalar> centres =
        cell_centres<Scalar>(y, columns, std::clamp<Index>(y.rows() / tuning::cell_rows, 1, 256));
    auto cells = members(nearest<Scalar>(Batch<Scalar>(y.leftCols(columns)), centres), centres.rows());
    std::erase_if(cells, [](const auto& rows) { return std::ssize(rows) < least_crowd; });

    const Index count = std::ssize(cells);
    const Index rank = std::min<Index>(16, y.cols());
    const Index others = span_.dimension() - y.cols();
    const double outside = others > 0 ? column_means<Scalar>(all)[y.cols()] / static_cast<double>(others) : 0;
    Parts parts{mean_.cast<Scalar>(),
                span_.record().values,
                Batch<Scalar>::Constant(1, 1, static_cast<Scalar>(std::max(0.0, outside))),
                Batch<Scalar>(count, 1),
                Batch<Scalar>(count, y.cols()),
                Batch<Scalar>(count * rank, y.cols()),
                Batch<Scalar>(count, rank + 1)};
    for_parts(count, 1, [&](Index k, Index /*one*/) {
      parts.weights(k, 0) = static_cast<Scalar>(cells[k].size()) / static_cast<Scalar>(y.rows());
      describe(parts, k, gather<Scalar>(y, cells[k]));
    });
    return {Clusters<Scalar>(std::move(parts)), y};
  }

 private:
  using Parts = typename Clusters<Scalar>::Parts;

  static void describe(Parts& parts, Index cell, Batch<Scalar> rows) {
    const Index rank = parts.variances.cols() - 1;
    const Batch<Scalar> axes = crowd_axes(rows, rank);
    const Row centre = column_means<Scalar>(rows);
    const Batch<Scalar> offsets = centred<Scalar>(rows, centre);
    const Batch<Scalar> along = product(offsets, PackedMatrix<Scalar>(axes.transpose()));
    const auto size = static_cast<Scalar>(rows.rows());
    parts.centres.row(cell) = centre.cast<Scalar>();
    parts.axes.middleRows(cell * rank, rank) = axes;
    parts.variances.row(cell).head(rank) = along.colwise().squaredNorm() / size;
    parts.variances(cell, rank) = std::max<Scalar>(0, offsets.squaredNorm() - along.squaredNorm()) / size /
                                  static_cast<Scalar>(std::max<Index>(1, rows.cols() - rank));
  }

  AxesFrame<Scalar> span_;
  Row mean_;
  Excerpt<Scalar> excerpt_;  // The coordinates, then the squared length outside the span.
};

}  // namespace detail
}  // namespace chardiff
