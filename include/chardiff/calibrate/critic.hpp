#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "chardiff/calibrate/references.hpp"

namespace chardiff::detail {

/// Judges samples one by one, with the model's help and no data. At little noise a denoiser hardly moves a
/// true sample. It moves one that has left its mode, or its range in a single pixel, much further than any of
/// its own.
template <class Scalar>
class Critic {
 public:
  struct Opinion {
    /// For each sample, its displacement over the limit of the model's own. Over 1 is off.
    std::vector<double> factors;
    /// The mean logarithm of the displacements, less that of the model's own. It is negative if modes are too
    /// narrow.
    double typical;
  };

  explicit Critic(const References<Scalar>& references)
      : model_(references.model), seed_(stage_seed(references.options, Stage::judge)) {
    // Where the model misses the data, it cannot speak for the data more finely than that.
    add_probe(references.sketch ? references.miss : tuning::faint * references.spread, references.spread);
    noise_ = probes_[0].ratio();
    const bool simple = model_.options().shape.size() == 1 || model_.dimension() <= BandLayout::max_axes;
    const bool sharp = simple && (references.sketch || references.conditions == 0);
    if (sharp) {
      // Vectors and short samples may be thinner than any noise, which would hide what leaves them. And they
      // may have modes of many widths, of which the narrowest would set the only limit.
      noise_ = std::min(noise_, references.miss);
      add_probe(tuning::wide_probe * references.spread, references.spread);
    }
    std::vector<std::vector<double>> own(2 * probes_.size());
    for (const auto& [first, rows] : references.pieces()) {
      const Batch<double> found = displacements(*rows, first);
      for (Index i = 0; i < found.size(); ++i) own[i % found.cols()].push_back(found.data()[i]);
    }
    for (const double moved : own[0]) typical_ += std::log(moved) / static_cast<double>(own[0].size());
    for (std::vector<double>& values : own) {
      // Long runs have a few samples that are off.
      const auto high =
          values.end() - 1 - static_cast<Index>(tuning::rare / 3 * static_cast<double>(values.size()));
      std::nth_element(values.begin(), high, values.end());
      limits_.push_back(tuning::off_factor * *high);
    }
    // Against long runs the ChF distance sees grain, and only single values count here.
    if (!references.sketch && !sharp) limits_[0] = limits_[1];
  }

  /// Of samples whose indices begin at `first`.
  [[nodiscard]] Opinion operator()(ConstView<Scalar> x, Index first) const {
    const Batch<double> found = displacements(x, first);
    Opinion opinion{std::vector<double>(x.rows()), -typical_};
    for (Index i = 0; i < x.rows(); ++i) {
      for (Index k = 0; k < found.cols(); ++k)
        opinion.factors[i] = std::max(opinion.factors[i], found(i, k) / limits_[k]);
      opinion.typical += std::log(found(i, 0)) / static_cast<double>(x.rows());
    }
    return opinion;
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
  [[nodiscard]] Batch<double> displacements(ConstView<Scalar> x, Index first) const {
    const Index size = x.cols();
    const Batch<Scalar> noisy =
        x +
        static_cast<Scalar>(noise_) * Noise{seed_, Purpose::validation}.batch<Scalar>(x.rows(), size, first);
    Batch<double> all(x.rows(), 2 * probes_.size());
    for (Index k = 0; k < std::ssize(probes_); ++k) {
      const Batch<Scalar> moves =
          model_.denoise(Batch<Scalar>(static_cast<Scalar>(probes_[k].alpha) * noisy), {probes_[k], first}) -
          noisy;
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
