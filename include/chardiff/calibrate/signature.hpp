#pragma once

#include <algorithm>
#include <cmath>

#include "chardiff/core/moments.hpp"
#include "chardiff/core/noise.hpp"
#include "chardiff/core/tuning.hpp"
#include "chardiff/model/model.hpp"

namespace chardiff::detail {

/// A model's answers to a fixed probe, by which it is known again if no id vouches for it.
struct Signature {
  Level level{};      ///< Of the probe. Its sigma / alpha is about the data's spread.
  double centre = 0;  ///< The data's mean value.
  /// A row for each probe: the estimate of x0 along a few random directions, too few to hold a sample.
  Batch<double> answers{};

  template <class Scalar>
  static Signature of(const Model<Scalar>& model, const Level& level, double centre, Index probes,
                      Index sample = 0) {
    constexpr Index directions = 16;
    const Index dimension = model.dimension();
    Batch<Scalar> x = Noise{0, Purpose::choice, 7}.batch<Scalar>(probes, dimension);
    Signature signature{level, centre, Batch<double>(probes, directions)};
    for (Index i = 0; i < probes; ++i) {
      for (Scalar& value : x.row(i))
        value = static_cast<Scalar>(level.alpha * centre + std::sqrt(2) * level.sigma * value);
      // One at a time, so that all are under one condition, and no label is needed that the run does not
      // need.
      const Batch<Scalar> clean = model.denoise(ConstView<Scalar>(x).slice(i, 1), {level, sample});
      for (Index k = 0; k < directions; ++k) {
        const Batch<Scalar> direction = Noise{0, Purpose::choice, 8}.batch<Scalar>(1, dimension, k);
        signature.answers(i, k) = dot(clean.data(), direction.data(), dimension) / std::sqrt(dimension);
      }
    }
    return signature;
  }

  /// Fails unless the model answers alike, or with `shifted` alike but for a constant.
  template <class Scalar>
  void require_match(const Model<Scalar>& model, bool shifted, Index sample) const {
    Batch<double> gaps = of(model, level, centre, answers.rows(), sample).answers;
    require_size(answers, gaps.rows(), gaps.cols(), "the calibration's signature");
    add_multiple(gaps.data(), -1.0, answers.data(), gaps.size());
    if (shifted) gaps = centred<double>(gaps, column_means<double>(gaps));
    const double gap = std::sqrt(mean_products<double>(gaps, gaps).mean()) / level.ratio();
    require(
        gap <= tuning::other_model, "the calibration is for another model: this one's answers differ by ",
        std::round(100 * gap),
        "% of the data's spread. If only the prompt is new, calibrate on several, or declare `conditions`");
  }
};

}  // namespace chardiff::detail
