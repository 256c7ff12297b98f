#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "chardiff/chf/patches.hpp"
#include "chardiff/fit/bands.hpp"
#include "chardiff/fit/long_runs.hpp"

namespace chardiff::detail {

/// What every stage of a fit works from: the model, its long runs, and what those say about its data.
template <class Scalar>
class Study {
 public:
  const Model<Scalar>& model;
  const LongRuns<Scalar>& long_runs;
  const Runs runs;                                            ///< Those that are fitted to.
  const Runs held = runs.head(held_runs(model.dimension()));  ///< The first of them, for a regression.
  Runs few = held;                                            ///< The first of those, for trials.
  const std::shared_ptr<const SharedBands> shared_bands;
  const Bands<Scalar>& bands;
  const PatchChf<Scalar> patches;
  const double spread;
  /// Whether short runs start from the long runs' states, rather than from their noise.
  bool part_way = false;

  /// `rough` is as in `choose_bands`.
  Study(const Model<Scalar>& studied, const LongRuns<Scalar>& all, Index fitted, ConstView<Scalar> rough,
        std::uint64_t seed)
      : model(studied),
        long_runs(all),
        runs(all.all().head(fitted)),
        shared_bands(std::make_shared<SharedBands>(choose_bands<Scalar>(
            Volume::of(model.options().shape), all.samples(held), rough, all.part(1, held)))),
        bands(shared_bands->in<Scalar>()),
        patches(all.samples(held), bands.layout().volume, bands.layout().centres),
        spread(spread_of<Scalar>(bands.layout())),
        seed_(seed),
        judging_(frequencies(0)) {}

  /// The frequencies of a round of refinement, counted from 1. Those that judge are never fitted to.
  [[nodiscard]] typename PatchChf<Scalar>::Frequencies frequencies(std::uint32_t round) const {
    return patches.draw(Waves<Scalar>::block, {seed_, Purpose::frequencies, round});
  }

  /// What a fit lowers, for one short run: the logarithms of its square error and of its patch ChF distance.
  /// They keep the few runs that end on another picture from deciding everything. Its gradient is written to
  /// `gradient`, if that is given.
  double loss(const Scalar* x, const Scalar* target, const typename PatchChf<Scalar>::Frequencies& at,
              Scalar* gradient = nullptr) const {
    const Index size = bands.dimension();
    constexpr double weight = tuning::texture_weight;
    const auto difference = ConstLine<Scalar>(x, size) - ConstLine<Scalar>(target, size);
    Line<Scalar> slopes(gradient, gradient ? size : 0);
    slopes.setZero();
    // An error within float's rounding is none.
    const double square = difference.square().sum() + 1e-12 * spread * spread * static_cast<double>(size);
    const double texture = patches(x, target, at, gradient) + 1e-12;
    if (gradient)
      slopes = static_cast<Scalar>(weight / texture) * slopes + static_cast<Scalar>(2 / square) * difference;
    return std::log(square) + weight * std::log(texture);
  }

  /// The mean loss of some runs that ended in x, at a level.
  [[nodiscard]] double loss(ConstView<Scalar> x, const Level& level, Runs some) const {
    const Batch<Scalar> targets = long_runs.states(level, some);
    return sum_parts(some.count, 1, 1,
                     [&](Index first, Index size, double* total) {
                       for (Index i = first; i < first + size; ++i)
                         *total += loss(&x.coeffRef(i, 0), &targets(i, 0), judging_);
                     })[0] /
           static_cast<double>(some.count);
  }

  /// A sampler's, on the few runs.
  [[nodiscard]] double loss(const Sampler& sampler) const {
    return loss(long_runs.follow(model, sampler, part_way, few), sampler.grid.levels.back(), few);
  }

  /// The distance between the finest patches of two sets. Differences of content average out of it, which
  /// leaves the grain or blur that every sample shares.
  [[nodiscard]] double grain(ConstView<Scalar> x, ConstView<Scalar> targets) const {
    std::vector<ChfValues> each(x.rows());
    for_parts(x.rows(), 1, [&](Index i, Index /*size*/) {
      each[i] =
          patches.finest(&x.coeffRef(i, 0), judging_) - patches.finest(&targets.coeffRef(i, 0), judging_);
    });
    for (Index i = 1; i < x.rows(); ++i) each[0] += each[i];
    return each[0].squaredNorm() / std::pow(x.rows(), 2) / static_cast<double>(each[0].size());
  }

 private:
  std::uint64_t seed_;
  typename PatchChf<Scalar>::Frequencies judging_;
};

}  // namespace chardiff::detail
