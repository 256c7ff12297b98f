#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "chardiff/band/layout.hpp"
#include "chardiff/fit/long_runs.hpp"

namespace chardiff::detail {

/// Judges samples one by one, with the model's help and no data. At little noise a denoiser hardly moves a
/// true sample. It moves one that has left its mode, or its range in a single pixel, much further than any of
/// its own.
template <class Scalar>
class Critic {
 public:
  struct Opinion {
    double off_share;  ///< Of samples that it would move further than the model's own.
    double harm;       ///< The same, with each counted the more the further it is off.
    /// The mean logarithm of the displacements, less that of the model's own. It is negative if modes are too
    /// narrow.
    double width;
  };

  /// `own` are the model's samples. They `miss` the data by this much, and so cannot speak for it more
  /// finely.
  Critic(const Model<Scalar>& model, ConstView<Scalar> own, double spread, double miss, std::uint64_t seed)
      : model_(model), seed_(seed) {
    add_probe(miss, spread);
    noise_ = probes_[0].ratio();
    if (model.options().shape.size() == 1 || model.dimension() <= BandLayout::max_axes) {
      // Vectors and short samples may be thinner than any noise, which would hide what leaves them. And they
      // may have modes of many widths, of which the narrowest would set the only limit.
      noise_ = std::min(noise_, miss);
      add_probe(tuning::wide_probe * spread, spread);
    }
    const Batch<double> found = displacements(own);
    typical_ = found.col(0).array().log().mean();
    for (Index k = 0; k < found.cols(); ++k) {
      std::vector<double> values(found.col(k).begin(), found.col(k).end());
      // Long runs have a few samples that are off.
      const auto high =
          values.end() - 1 - static_cast<Index>(tuning::rare / 3 * static_cast<double>(values.size()));
      std::ranges::nth_element(values, high);
      limits_.push_back(tuning::off_factor * *high);
    }
  }

  [[nodiscard]] Opinion operator()(ConstView<Scalar> x) const {
    const Batch<double> found = displacements(x);
    Opinion opinion{0, 0, found.col(0).array().log().mean() - typical_};
    for (Index i = 0; i < x.rows(); ++i) {
      double factor = 0;
      for (Index k = 0; k < found.cols(); ++k) factor = std::max(factor, found(i, k) / limits_[k]);
      if (factor <= 1) continue;
      opinion.off_share += 1 / static_cast<double>(x.rows());
      opinion.harm += (1 + std::log(factor)) / static_cast<double>(x.rows());
    }
    return opinion;
  }

  /// Whether the harm to this many samples is beyond another, by more than chance.
  static bool more_off(double harm, double other, Index count) {
    other += tuning::rare;
    return harm - other > 2 * std::sqrt((harm + other) / static_cast<double>(count));
  }

 private:
  void add_probe(double ratio, double spread) {
    const ModelOptions& model = model_.options();
    const Grid grid = Grid::from_ratios(model.schedule,
                                        {std::clamp(ratio, least_ratio(model), top_ratio(model, spread)), 0});
    const Level level = (model.integer_time ? grid.snapped() : grid).levels[0];
    if (probes_.empty() || level.ratio() > probes_.back().ratio()) probes_.push_back(level);
  }

  /// For each sample and each probe: the root mean square and the largest value of how far the model moves
  /// it.
  [[nodiscard]] Batch<double> displacements(ConstView<Scalar> x) const {
    const Index size = x.cols();
    const Batch<Scalar> noisy =
        x + static_cast<Scalar>(noise_) * Noise{seed_, Purpose::validation}.batch<Scalar>(x.rows(), size);
    Batch<double> all(x.rows(), 2 * probes_.size());
    for (Index k = 0; k < std::ssize(probes_); ++k) {
      const Batch<Scalar> moves =
          model_.denoise(Batch<Scalar>(static_cast<Scalar>(probes_[k].alpha) * noisy), probes_[k]) - noisy;
      for (Index i = 0; i < x.rows(); ++i) {
        const double rounding =
            16 * std::numeric_limits<float>::epsilon() * largest(&noisy(i, 0), size) + 1e-30;
        all(i, 2 * k) =
            std::sqrt(dot(&moves(i, 0), &moves(i, 0), size) / static_cast<double>(size)) + rounding;
        all(i, 2 * k + 1) = largest(&moves(i, 0), size) + rounding;
      }
    }
    return all;
  }

  const Model<Scalar>& model_;
  std::uint64_t seed_;
  std::vector<Level> probes_;
  double noise_ = 0;
  std::vector<double> limits_;
  double typical_ = 0;
};

}  // namespace chardiff::detail
