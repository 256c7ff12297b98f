#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "chardiff/core/distances.hpp"
#include "chardiff/core/level.hpp"
#include "chardiff/frame/principal.hpp"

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

  /// From samples' coordinates y in the span. `parts` has its first three fields filled in.
  static Clusters fit(Parts parts, ConstView<Scalar> y) {
    const Index columns = std::min(leading, y.cols());
    const Batch<Scalar> centres = detail::cell_centres(y, columns, std::clamp<Index>(y.rows() / 128, 1, 256));
    auto cells =
        detail::members(detail::nearest<Scalar>(Batch<Scalar>(y.leftCols(columns)), centres), centres.rows());
    std::erase_if(cells, [](const auto& rows) { return rows.empty(); });
    const Index count = std::ssize(cells);
    const Index rank = std::min<Index>(16, y.cols());
    parts.weights.resize(count, 1);
    parts.centres.resize(count, y.cols());
    parts.axes.resize(count * rank, y.cols());
    parts.variances.resize(count, rank + 1);
    detail::for_parts(count, 1, [&](Index k, Index /*one*/) {
      const Batch<Scalar> rows = detail::gather(y, cells[k]);
      const detail::Row centre = detail::column_means<Scalar>(rows);
      const Batch<Scalar> offsets = detail::centred<Scalar>(rows, centre);
      const Batch<Scalar> axes = principal_axes<Scalar>(offsets, rank);
      const Batch<Scalar> along = detail::product(offsets, detail::PackedMatrix<Scalar>(axes.transpose()));
      const auto size = static_cast<Scalar>(rows.rows());
      parts.weights(k, 0) = size / static_cast<Scalar>(y.rows());
      parts.centres.row(k) = centre.cast<Scalar>();
      parts.axes.middleRows(k * rank, rank) = axes;
      parts.variances.row(k).head(rank) = along.colwise().squaredNorm() / size;
      parts.variances(k, rank) = std::max<Scalar>(0, offsets.squaredNorm() - along.squaredNorm()) / size /
                                 static_cast<Scalar>(std::max<Index>(1, y.cols() - rank));
    });
    return Clusters(std::move(parts));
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
      Batch<Scalar> pulls(cells(), span_.slices());
      Eigen::ArrayXd odds(cells());
      for (Index k = 0; k < cells(); ++k) {
        const Line offset = y - parts_.centres.row(k);
        pulls.row(k) = scale(k, offset, [&](Scalar variance) { return 1 / (variance + noise); });
        odds[k] = log_priors[k] - pulls.row(k).dot(offset) / 2;
      }
      odds = (odds - odds.maxCoeff()).max(-60).exp();
      y *= 1 - kept;
      for (Index k = 0; k < cells(); ++k)
        y -= static_cast<Scalar>(noise * odds[k] / odds.sum()) * pulls.row(k);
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

}  // namespace chardiff
