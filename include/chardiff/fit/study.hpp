#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "chardiff/chf/patches.hpp"
#include "chardiff/fit/bands.hpp"
#include "chardiff/fit/long_runs.hpp"

namespace chardiff::detail {

/// How far a short run ends from the long run from the same noise.
struct Gap {
  double square = 0;   ///< The mean square difference, over the data's variance.
  double texture = 0;  ///< The patch ChF distance.

  /// What a fit lowers. The root keeps the few runs that end on another picture from deciding everything.
  [[nodiscard]] double loss() const { return std::sqrt(square + texture); }
};

inline double mean_loss(const std::vector<Gap>& gaps) {
  double total = 0;
  for (const Gap& gap : gaps) total += gap.loss();
  return total / static_cast<double>(gaps.size());
}

/// A typical run's distance from its long run, over the data's spread.
inline double mean_error(const std::vector<Gap>& gaps) {
  double total = 0;
  for (const Gap& gap : gaps) total += std::sqrt(gap.square);
  return total / static_cast<double>(gaps.size());
}

/// What every stage of a fit works from: the model, its long runs, and what those say about its data.
template <class Scalar>
class Study {
 public:
  const Model<Scalar>& model;
  const LongRuns<Scalar>& long_runs;
  const Runs fitting;
  const Runs held_out;  ///< Nothing is fitted to these.
  const std::shared_ptr<const SharedBands> shared_bands;
  const Bands<Scalar>& bands;
  const PatchChf<Scalar> patches;
  const double spread;
  bool part_way =
      false;  ///< Whether short runs start from the long runs' states, rather than from their noise.

  Study(const Model<Scalar>& studied, const LongRuns<Scalar>& runs, Runs fitted, Runs held,
        const Volume& volume, ConstView<Scalar> rough, std::uint64_t seed)
      : model(studied),
        long_runs(runs),
        fitting(fitted),
        held_out(held),
        shared_bands(std::make_shared<SharedBands>(
            choose_bands(volume, runs.samples(fitted), rough, runs.part(1, fitted)))),
        bands(shared_bands->in<Scalar>()),
        patches(runs.samples(fitted), volume, bands.layout().centres),
        spread(std::sqrt(dot(bands.layout().spreads.data(), bands.layout().spreads.data(), volume.channels) /
                         static_cast<double>(volume.channels))),
        seed_(seed),
        judging_(frequencies(0)) {}

  /// The frequencies of a round of refinement, counted from 1. Those that judge are never fitted to.
  [[nodiscard]] typename PatchChf<Scalar>::Frequencies frequencies(std::uint32_t round) const {
    return patches.draw(Waves<Scalar>::block, {seed_, Purpose::frequencies, round});
  }

  /// One pair's gap. The gradient of its loss is written to `gradient`, if that is given.
  Gap gap(const Scalar* x, const Scalar* target, const typename PatchChf<Scalar>::Frequencies& at,
          Scalar* gradient = nullptr) const {
    const Index size = bands.dimension();
    const double unit = 1 / (spread * spread * static_cast<double>(size));
    const auto difference = ConstLine<Scalar>(x, size) - ConstLine<Scalar>(target, size);
    if (gradient) Line<Scalar>(gradient, size) = static_cast<Scalar>(2 * unit) * difference;
    const Gap found{unit * difference.square().sum(), patches(x, target, at, gradient)};
    if (gradient) Line<Scalar>(gradient, size) *= static_cast<Scalar>(0.5 / (found.loss() + 1e-12));
    return found;
  }

  /// The gaps of short runs that ended in x, at a level.
  [[nodiscard]] std::vector<Gap> gaps(ConstView<Scalar> x, const Level& level, Runs runs) const {
    const Batch<Scalar> targets = long_runs.states(level, runs);
    std::vector<Gap> all(runs.count);
    for_parts(runs.count, 1,
              [&](Index i, Index /*size*/) { all[i] = gap(&x.coeffRef(i, 0), &targets(i, 0), judging_); });
    return all;
  }

  /// The distance between the finest patches of all the short runs and of all the long runs. Differences of
  /// content average out of it, which leaves the grain or blur that every sample shares.
  [[nodiscard]] double grain(ConstView<Scalar> x, const Level& level, Runs runs) const {
    const Batch<Scalar> targets = long_runs.states(level, runs);
    std::vector<ChfValues> each(runs.count);
    for_parts(runs.count, 1, [&](Index i, Index /*size*/) {
      each[i] = patches.finest(&x.coeffRef(i, 0), judging_) - patches.finest(&targets(i, 0), judging_);
    });
    for (Index i = 1; i < runs.count; ++i) each[0] += each[i];
    return each[0].squaredNorm() / std::pow(runs.count, 2) / static_cast<double>(each[0].size());
  }

  /// What stands for the unit noise of these runs on a grid.
  [[nodiscard]] Batch<Scalar> starts(const Grid& grid, Runs runs) const {
    if (!part_way) return long_runs.noise(runs);
    return long_runs.states(grid.levels[0], runs) / static_cast<Scalar>(grid.start_scale);
  }

  /// Where a sampler ends from the starts of these runs.
  [[nodiscard]] Batch<Scalar> run(Sampler sampler, Runs runs) const {
    sampler.grid.end_scale = 1;
    return sample(model, sampler, {.first = runs.first, .start = starts(sampler.grid, runs)}).samples;
  }

  [[nodiscard]] std::vector<Gap> gaps(const Sampler& sampler, Runs runs) const {
    return gaps(run(sampler, runs), sampler.grid.levels.back(), runs);
  }

  [[nodiscard]] double loss(const Sampler& sampler, Runs runs) const {
    return mean_loss(gaps(sampler, runs));
  }

 private:
  std::uint64_t seed_;
  typename PatchChf<Scalar>::Frequencies judging_;
};

}  // namespace chardiff::detail
