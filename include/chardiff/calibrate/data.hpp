#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "chardiff/fit/long_runs.hpp"
#include "chardiff/sketch/sketch.hpp"

namespace chardiff::detail {

/// How the model's own samples stand to a sketch of the data.
template <class Scalar>
class DataMatch {
 public:
  const Profile<Scalar> own;  ///< Of the model's samples.
  double miss = 0;            ///< The sliced W2 by which they miss the data, beyond doubt.
  /// False if the sketch is far smaller than the long runs and cannot be told from them, and so says less.
  bool informative = true;

  DataMatch(const Model<Scalar>& model, const Sketch<Scalar>& sketch, ConstView<Scalar> samples,
            std::uint64_t seed)
      : own(profile_like(sketch.profile, sketch.shape, samples)),
        model_(model),
        sketch_(sketch),
        samples_(samples),
        seed_(seed) {
    const Profile<Scalar>& data = sketch.profile;
    // A small sketch may lack a rare mode, and then knows too little of its own error.
    const double chance =
        own.w2_chance(own.count) + std::max(data.w2_chance(data.count), own.w2_chance(data.count));
    miss = std::sqrt(std::max(0.0, own.squared_w2(data) - tuning::doubt * chance));
    informative = own.count < 2 * data.count ||
                  std::max(own.squared_w2(data) / chance,
                           own.chf_distance(data) / data.chf_chance(own.count)) > 2 * tuning::doubt;
  }

  /// Fails if the two are nothing alike, as maps would hide the mistake. The runs resolve nothing `finer`.
  void require_related(double finer) const {
    const Profile<Scalar>& data = sketch_.profile;
    // Constant data has rounding alone.
    const double share =
        (miss - finer) / (std::min(own.spread(), data.spread()) +
                          1e-3 * std::max(std::abs(data.range[0]), std::abs(data.range[1])) + 1e-6);
    if (!(share > tuning::foreign)) return;
    const auto [low, high] = value_range<Scalar>(samples_);
    const auto outer = value_range<Scalar>(samples_, -unseen_share());
    const auto inner = value_range<Scalar>(samples_, unseen_share());
    const double overhang = std::max({outer[0] - data.range[0], data.range[0] - inner[0],
                                      data.range[1] - outer[1], inner[1] - data.range[1]});
    require(
        overhang <= tuning::overhang * std::min(high - low, data.range[1] - data.range[0]) && tied_to_data(),
        "this model does not make this data: the data's values run from ", data.range[0], " to ",
        data.range[1], " and the model's from ", low, " to ", high, ", and the two lie ",
        std::round(100 * share),
        "% of their spread apart. Check the data's scale and order, and the model's prediction type and "
        "time");
  }

  /// The lowest level down to which the clusters denoise the model's samples about as well as the model does.
  [[nodiscard]] std::optional<Level> start_level() const {
    const ConstView<Scalar> x = samples_.slice(0, std::min<Index>(256, samples_.rows()));
    std::optional<Level> best;
    for (int rung = 12; rung >= 0; --rung) {
      const double share = tuning::lowest_start * std::exp2(rung / 2.0);
      if (share * sketch_.profile.spread() >= top_ratio(model_.options(), sketch_.profile.spread())) continue;
      const double theirs = denoising_error(x, share, true, 0);
      const double ours = denoising_error(x, share, false, 0);
      // A model that is far worse is no denoiser of its own samples, as under strong guidance, and so no
      // yardstick.
      if (std::max(ours, theirs) > tuning::start_tolerance * std::min(ours, theirs)) break;
      best = level_at(share);
    }
    return best;
  }

 private:
  /// A mode with this share of the samples may be missing from the sketch by chance.
  [[nodiscard]] double unseen_share() const {
    return std::min(0.25, tuning::doubt / static_cast<double>(sketch_.profile.count));
  }

  [[nodiscard]] Level level_at(double share) const {
    return karras_grid(model_.options(), sketch_.profile.spread(), 1, share, 0).levels[0];
  }

  /// The mean square error of the model or the clusters, over the variance of noise of this share of the
  /// spread. The worst samples are `spared`.
  [[nodiscard]] double denoising_error(ConstView<Scalar> x, double share, bool by_model,
                                       double spared) const {
    const Level level = level_at(share);
    const Batch<Scalar> noisy = x + static_cast<Scalar>(level.ratio()) *
                                        Noise{seed_, Purpose::choice}.batch<Scalar>(x.rows(), x.cols());
    const Batch<Scalar> clean =
        by_model ? model_.denoise(Batch<Scalar>(static_cast<Scalar>(level.alpha) * noisy), level)
                 : sketch_.clusters.denoise(noisy, level.ratio());
    Eigen::ArrayXd errors = (clean - x).rowwise().squaredNorm().template cast<double>();
    std::sort(errors.begin(), errors.end());
    const auto kept = static_cast<Index>(std::ceil((1 - spared) * static_cast<double>(x.rows())));
    return errors.head(kept).mean() / static_cast<double>(x.cols()) / std::pow(level.ratio(), 2);
  }

  /// Whether samples that are far from the data as a set still have some tie to it. Guidance, or modes of the
  /// wrong weights, leave each sample on the data. A network that is merely weak does not, but it can denoise
  /// the data.
  [[nodiscard]] bool tied_to_data() const {
    const Batch<Scalar> x = thinned<Scalar>(samples_, 1024);
    Batch<Scalar> data = Noise{seed_, Purpose::choice, 1}.batch<Scalar>(x.rows(), x.cols());
    sketch_.clusters.draw(data, {});
    const double spared = unseen_share();
    return denoising_error(x, tuning::foreign, false, spared) -
                   denoising_error(data, tuning::foreign, false, spared) <
               tuning::denoising_slack ||
           denoising_error(data, 2 * tuning::foreign, true, spared) < 1 - tuning::denoising_slack;
  }

  const Model<Scalar>& model_;
  const Sketch<Scalar>& sketch_;
  ConstView<Scalar> samples_;
  std::uint64_t seed_;
};

}  // namespace chardiff::detail
