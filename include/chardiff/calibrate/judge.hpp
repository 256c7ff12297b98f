#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "chardiff/calibrate/calibration.hpp"
#include "chardiff/metric/two_sample.hpp"

namespace chardiff::detail {

/// Scores samples against a sketch's held-out evidence, as they arrive a batch at a time.
template <class Scalar>
class Judge {
  using Column = Eigen::Array<Wide<Scalar>, Eigen::Dynamic, 1>;
  using Measures = Eigen::Array<Wide<Scalar>, Eigen::Dynamic, 3>;

 public:
  /// What is kept of the samples of one run.
  struct Tally {
    Ecf<Scalar> chf;
    Batch<double> projections;
    double off = 0;
  };

  /// Each run will have `count` samples over all ranks.
  Judge(const Model<Scalar>& model, const Sketch<Scalar>& sketch, Index count, const Team& team)
      : model_(model),
        sketch_(sketch),
        principal_(sketch.principal()),
        count_(count),
        team_(team),
        directions_(make_frequencies<Scalar>(model.dimension(), {.count = 32, .design = Design::orthogonal})
                        .rowwise()
                        .normalized()
                        .transpose()),
        held_out_(product(sketch.held_out, directions_).template cast<double>()),
        checked_(std::min(count, sketch.held_out.rows())) {
    const Measures own = strays(thinned<Scalar>(sketch.held_out, checked_), 0, true);
    for (Index k = 0; k < 3; ++k) limits_[k] = limit(own.col(k));
    // The held-out samples chose the axes, so if they are few their own radii are too small.
    limits_[1] = std::max(limits_[1], std::sqrt(principal_.frame->slices()) + 3);
  }

  [[nodiscard]] Tally tally() const {
    return {Ecf<Scalar>(sketch_.frequencies), Batch<double>::Zero(count_, directions_.columns())};
  }

  void add(Tally& tally, ConstView<Scalar> x, Index first) const {
    tally.chf.add(x);
    tally.projections.middleRows(first, x.rows()) = product(x, directions_).template cast<double>();
    tally.off += count_off(strays(x, first, false));
  }

  struct Marks : Score {
    double spread_error;  ///< The relative error of the standard deviation along a typical direction.
  };

  [[nodiscard]] Marks score(Tally tally) const {
    team_.sum(values_of(tally.projections));
    const WideRow<Scalar> found = column_variances<Wide<Scalar>>(tally.projections).sqrt();
    const WideRow<Scalar> wanted = column_variances<Wide<Scalar>>(held_out_).sqrt();
    return {{(tally.chf.merge(team_).values() - sketch_.chf).cwiseAbs2().mean(),
             std::sqrt(mean_squared_w2<double>(tally.projections, held_out_)),
             team_.total(tally.off) / static_cast<double>(count_)},
            (found - wanted).matrix().norm() / wanted.matrix().norm()};
  }

  /// The ChF distance of perfect samples.
  [[nodiscard]] double chance() const { return chance_of(count_) + chance_of(sketch_.count); }

  /// Whether a calibrated run is at least as good as the plain one, allowing for the error of each figure.
  [[nodiscard]] bool accepts(const Marks& calibrated, const Marks& plain, bool with_texture) const {
    // True samples too pass the limits, about once in as many as set them.
    const double off_error =
        2 / static_cast<double>(checked_) +
        2 * std::sqrt((calibrated.off_share + plain.off_share) / static_cast<double>(count_));
    const double off_gain = plain.off_share - calibrated.off_share;
    // These frequencies see neither narrow modes nor texture, so a gain there excuses a distance at chance.
    // Texture maps have passed a test of their own, and are dropped only if the distance is clearly worse.
    const double excused = (with_texture               ? 3
                            : off_gain > 2 * off_error ? 1
                                                       : 0) *
                           chance_of(std::min<Index>(count_, 4096));
    // Fitting a sketch's own error looks like a gain, so that much of the gain does not count.
    const bool closer = calibrated.chf_distance + sketch_error() <= plain.chf_distance + excused;
    // A ChF is bounded, so it cannot see a few samples that were flung far away. W2 does, but between distant
    // modes it is mostly the chance of their shares, so a right spread will do in its place.
    const bool no_outliers = calibrated.sliced_w2 <= 1.05 * plain.sliced_w2 || calibrated.spread_error < 0.02;
    return closer && no_outliers && off_gain >= -off_error;
  }

 private:
  [[nodiscard]] double chance_of(Index samples) const {
    return chance_distance(sketch_.chf, static_cast<double>(samples));
  }

  /// The most that the sketch's ChF is likely to be off by. The more independent directions the data has, the
  /// nearer that is to its average, the chance level.
  [[nodiscard]] double sketch_error() const {
    const Batch<Wide<Scalar>> covariance =
        covariance_about<double>(held_out_, column_means<double>(held_out_));
    const double spread = covariance.trace() > 0 ? covariance.norm() / covariance.trace() : 1;
    return (1 + 2 * std::sqrt(2.0) * spread) * chance_of(sketch_.count);
  }

  /// Clearly beyond the data: a quarter more than its most extreme sample, or among thousands the next.
  static double limit(Column values) {
    const Index rank = values.size() - 1 - values.size() / 2048;
    std::nth_element(values.begin(), values.begin() + rank, values.end());
    return 1.25 * values[rank];
  }

  [[nodiscard]] double count_off(const Measures& measures) const {
    return static_cast<double>(((measures.rowwise() - limits_) > 0).rowwise().any().count());
  }

  /// Three measures of how far each sample strays from the data.
  [[nodiscard]] Measures strays(ConstView<Scalar> x, Index first, bool held_out) const {
    Measures measures(x.rows(), 3);
    measures << gaps(x, held_out), radii(x), pulls(x, first);
    return measures;
  }

  /// Each sample's distance to the nearest held-out sample other than itself.
  [[nodiscard]] Column gaps(ConstView<Scalar> x, bool held_out) const {
    Column result(x.rows());
    for_distances<Scalar>(x, sketch_.held_out, [&](Index i, View<Scalar> squares) {
      if (held_out) squares(0, spread_pick(i, x.rows(), squares.cols())) = std::numeric_limits<Scalar>::max();
      result[i] = std::sqrt(squares.minCoeff());
    });
    return result;
  }

  /// Each sample's distance from the mean along the principal axes, with every slice in its own units.
  [[nodiscard]] Column radii(ConstView<Scalar> x) const {
    const WideRow<Scalar> precision = principal_.variance_at({}).inverse();
    const Batch<Scalar> y = slices_of(*principal_.frame, x);
    return ((y.template cast<double>().array().rowwise() - principal_.mean).square().rowwise() * precision)
        .rowwise()
        .sum()
        .sqrt();
  }

  /// How far the model, at its least noise, moves each sample. It sees structure too thin for neighbours to.
  [[nodiscard]] Column pulls(ConstView<Scalar> x, Index first) const {
    // On images it measures faint noise instead, which all samples share and which says nothing of strays.
    const auto layout = Layout::of(sketch_.shape);
    if (layout && TextureBins<Scalar>::suits(*layout)) return Column::Zero(x.rows());
    const Level level =
        model_.schedule().at_time(model_.options().integer_time ? std::ceil(model_.schedule().first_time)
                                                                : model_.schedule().first_time);
    const Batch<Scalar> clean =
        model_.denoise(Batch<Scalar>(static_cast<Scalar>(level.alpha) * x), {level, first});
    return (clean - x).rowwise().norm().template cast<double>();
  }

  const Model<Scalar>& model_;
  const Sketch<Scalar>& sketch_;
  const SliceSketch<Scalar>& principal_;
  Index count_;
  const Team& team_;
  PackedMatrix<Scalar> directions_;
  Batch<double> held_out_;
  Index checked_;  // Held-out samples that set the limits.
  Eigen::Array<double, 1, 3> limits_;
};

}  // namespace chardiff::detail
