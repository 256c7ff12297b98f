#pragma once

#include <algorithm>
#include <complex>
#include <limits>
#include <optional>

#include "chardiff/chf/sliced.hpp"
#include "chardiff/core/decompose.hpp"
#include "chardiff/core/level.hpp"
#include "chardiff/core/select.hpp"

namespace chardiff::detail {

/// One frame's part of a sketch: the data's moments and ChF along each slice. Slices are columns.
template <class Scalar>
struct SliceSketch {
  using Row = WideRow<Scalar>;

  static constexpr Index radii = 64;
  static constexpr double max_radius = 4.2;

  FramePointer<Scalar> frame;
  Row mean;
  Row variance;
  Row excess_kurtosis;
  /// The standardised slice's ChF at equally spaced radii from 0: a real and an imaginary row for each.
  Batch<float> chf;

  /// The variance of each slice at a level. It never falls below what a float can resolve.
  [[nodiscard]] Row variance_at(const Level& level) const {
    const double resolution = 8 * std::numeric_limits<float>::epsilon();
    const double floor = resolution * resolution * (mean.square() + variance).mean() + 1e-30;
    return level.alpha * level.alpha * (variance + floor) + level.sigma * level.sigma;
  }

  /// The standardised ChF of a slice, when the data has `share` of its variance and the rest is noise.
  [[nodiscard]] std::complex<double> target(Index slice, double radius, double share) const {
    // Cubic interpolation through the four nearest radii.
    const double at = radius * std::sqrt(share) / max_radius * (radii - 1);
    const Index first = std::clamp<Index>(static_cast<Index>(at) - 1, 0, radii - 4);
    std::complex<double> value = 0;
    for (Index i = first; i < first + 4; ++i) {
      double weight = 1;
      for (Index k = first; k < first + 4; ++k)
        weight *= k == i ? 1 : (at - static_cast<double>(k)) / static_cast<double>(i - k);
      value += weight * std::complex<double>(chf(2 * i, slice), chf(2 * i + 1, slice));
    }
    return value * std::exp(-(1 - share) * radius * radius / 2);
  }
};

/// Builds a SliceSketch in two passes over the data: moments, then the ChF.
template <class Scalar>
class SliceSketcher {
 public:
  /// A few samples say roughly where each slice lies, which keeps the sums of powers well conditioned.
  SliceSketcher(FramePointer<Scalar> frame, ConstView<Scalar> few) {
    const Index slices = frame->slices();
    const Batch<Scalar> y = slices_of(*frame, thinned(few, 256));
    sketch_.frame = std::move(frame);
    sketch_.mean = column_means<Scalar>(y);
    unit_ = std::max<double>(1e-15, y.cwiseAbs().maxCoeff());
    sums_.emplace(*sketch_.frame,
                  Standardisation{sketch_.mean, Row::Constant(slices, 1 / unit_), Row::Zero(slices)});
  }

  void add(ConstView<Scalar> x) { sums_->add(x); }

  void end_moments(const Team& team) {
    const Batch<double> powers = sums_->means(team);
    sketch_.mean += unit_ * powers.row(0).array();
    sketch_.variance = unit_ * unit_ * (powers.row(1).array() - powers.row(0).array().square()).max(0);
    std::vector<typename SliceSums<Scalar>::Waves> waves;
    for (int k = 0; k + 1 < SliceSketch<Scalar>::radii; k += SliceSums<Scalar>::Waves::radii)
      waves.push_back({0, k});
    const Row scale = sketch_.variance_at({}).rsqrt();
    sums_.emplace(*sketch_.frame, Standardisation{sketch_.mean, scale, 0 * scale}, waves,
                  SliceSketch<Scalar>::max_radius / (SliceSketch<Scalar>::radii - 1));
  }

  SliceSketch<Scalar> finish(const Team& team) {
    const Batch<double> means = sums_->means(team);
    require(means.allFinite(), "the data is too large to sketch: its powers overflow");
    sketch_.excess_kurtosis = means.row(3).array() - 3;
    sketch_.chf.setZero(2 * SliceSketch<Scalar>::radii, means.cols());
    sketch_.chf.row(0).setOnes();
    const Index rest = sketch_.chf.rows() - 2;
    sketch_.chf.bottomRows(rest) = means.middleRows(SliceSums<Scalar>::moments, rest).template cast<float>();
    return std::move(sketch_);
  }

 private:
  SliceSketch<Scalar> sketch_;
  double unit_;
  std::optional<SliceSums<Scalar>> sums_;
};

}  // namespace chardiff::detail
