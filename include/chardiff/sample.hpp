#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "chardiff/guided_stepper.hpp"

namespace chardiff {

/// What an observer sees after each step and its guide. The views last until the observer returns.
template <class Scalar>
struct Progress {
  Move move;
  ConstView<Scalar> x;      ///< At `move.to`.
  ConstView<Scalar> clean;  ///< The model's latest estimate of x0.
  Index strays = 0;         ///< See `Stepper::strays`.
};

template <class Scalar>
struct SampleOptions {
  Index count = 0;  ///< May be left out if `start` or `from` is given.
  std::uint64_t seed = 0;
  /// The index of the first sample. Runs over consecutive ranges give the same samples as one large run.
  Index first = 0;
  /// Unit normal noise to start from, in place of the seed's.
  ConstView<Scalar> start{};
  /// Clean data to start from (image-to-image): it is noised to the first level. See `Grid::tail`.
  ConstView<Scalar> from{};
  GuideMaker<Scalar> guide{};
  NoiseSource<Scalar> noise{};  ///< The solver's noise, in place of the seed's.
  /// Called after each step. Return false to cancel the run.
  std::function<bool(const Progress<Scalar>&)> observer{};
  /// With several ranks, each passes its own `count` and `first`, and a live guide sees all their samples.
  Team team{};
  bool brownian = false;  ///< See StepOptions.
};

template <class Scalar>
struct Result {
  Batch<Scalar> samples;  ///< If cancelled, the state at the level that was reached.
  Index model_calls = 0;  ///< For each sample, a guide's and Jacobian products included.
  bool cancelled = false;
  /// Whether the model behaved so unlike the calibrated one that the plain sampler ran instead.
  bool fell_back = false;
};

/// The sampler as this model can run it: on whole timesteps if the model takes no others. Fails if the
/// grid is on another schedule.
inline Sampler fit_to(const ModelOptions& model, Sampler sampler) {
  require(model.schedule.matches(sampler.grid.schedule),
          "the grid is on another schedule than the model; make it on the model's own schedule");
  if (model.integer_time) sampler.grid = sampler.grid.snapped();
  return sampler;
}

template <class Scalar>
Sampler fit_to(const Model<Scalar>& model, Sampler sampler) {
  return fit_to(model.options(), std::move(sampler));
}

namespace detail {

/// The unit normal noise that a run starts from, once its options are seen to agree.
template <class Scalar>
Batch<Scalar> starting_noise(Index dimension, const SampleOptions<Scalar>& options) {
  const Index count =
      options.count != 0 ? options.count : std::max(options.start.rows(), options.from.rows());
  require(count >= 1 && count <= (Index{1} << 36) / dimension,
          "count must be at least 1, and a batch at most 2^36 values; got ", count, " samples of ",
          dimension);
  Noise::require_index(options.first, dimension);
  const auto check = [&](ConstView<Scalar> rows, const char* what) {
    if (rows.rows() == 0) return;
    require_size(rows, count, dimension, what);
    require_finite(rows, what, options.first);
  };
  check(options.start, "the starting noise");
  check(options.from, "the starting data");
  return options.start.rows() > 0 ? Batch<Scalar>(options.start)
                                  : Noise{options.seed}.batch<Scalar>(count, dimension, options.first);
}

/// The one sampling loop: moves x from the first level of the grid to the last.
template <class Scalar>
Result<Scalar> walk(const Model<Scalar>& model, const Sampler& sampler, Batch<Scalar> x,
                    const SampleOptions<Scalar>& options) {
  Index evaluations = 0;
  const auto count = static_cast<Index>(options.team.total(static_cast<double>(x.rows())));
  GuidedStepper<Scalar> stepper(
      sampler,
      {.seed = options.seed, .first = options.first, .noise = options.noise, .brownian = options.brownian},
      options.guide
          ? options.guide({model, count, options.seed, options.first, &evaluations, options.team, &sampler})
          : nullptr);
  for (const Level& level : stepper.plan().calls()) conversion(model.options().predicts, level);
  require(!stepper.plan().learned_variance() || model.options().learned_variance,
          "the solver uses learned variances, but the model gives none");

  Estimate<Scalar> estimate;
  bool cancelled = false;
  while (!stepper.done() && !cancelled) {
    const Level level = stepper.prepare(x);
    within([&] { model.denoise(x, {level, options.first, &evaluations}, estimate); }, "step ",
           stepper.step_index());
    cancelled = stepper.advance(x, estimate) && options.observer &&
                !options.observer({stepper.move(), x, estimate.clean, stepper.strays()}) && !stepper.done();
  }
  const Index calls = divide_up(evaluations, std::max<Index>(1, x.rows()));
  return {std::move(x), calls, cancelled};
}

}  // namespace detail

/// Draws samples, all in one batch. Throws an Error that names the cause and the step if an option is bad,
/// or if the model's output has the wrong shape or is not finite.
template <class Scalar>
Result<Scalar> sample(const Model<Scalar>& model, const Sampler& requested,
                      const SampleOptions<Scalar>& options) {
  const Sampler sampler = fit_to(model, requested);
  const Grid& grid = sampler.grid;
  grid.check();
  Batch<Scalar> x = detail::starting_noise(model.dimension(), options);
  if (options.from.rows() > 0) {
    require(sampler.solver.table() == nullptr || !sampler.solver.table()->has_start(),
            "the solver was fitted to runs from noise, and cannot start from data");
    x = static_cast<Scalar>(grid.levels[0].alpha) * options.from +
        static_cast<Scalar>(grid.levels[0].sigma) * x;
  } else {
    require(grid.steps() > 0, "a run from noise needs at least one step");
    start_state<Scalar>(sampler, x);
  }
  Result<Scalar> result = detail::walk(model, sampler, std::move(x), options);
  if (!result.cancelled && grid.end_scale != 1) result.samples *= static_cast<Scalar>(grid.end_scale);
  return result;
}

/// Runs a deterministic sampler backwards. The result is the noise that, passed as `start`, gives `data`
/// again, to within the solver's error.
template <class Scalar>
Result<Scalar> invert(const Model<Scalar>& model, const Sampler& requested, Given<ConstView<Scalar>> data) {
  Sampler sampler = fit_to(model, requested);
  Grid& grid = sampler.grid;
  grid.check();
  require(grid.steps() > 0, "inversion needs at least one step");
  require(sampler.solver.table() == nullptr, "the fitted solver cannot be run backwards");
  require(!Plan(sampler, Prediction::clean).stochastic(), "inversion needs a deterministic solver, not ",
          sampler.solver);
  require_size(data, std::max<Index>(1, data.rows()), model.dimension(), "the data");
  require_finite(data, "the data");

  Batch<Scalar> x = data / static_cast<Scalar>(grid.end_scale);
  Index evaluations = 0;
  if (grid.levels.back().sigma == 0) {
    // No model answers at sigma = 0. The last step returns the estimate of x0, so look for an x with that
    // one.
    grid.levels.pop_back();
    const auto alpha = static_cast<Scalar>(grid.levels.back().alpha);
    x = alpha * (2 * x - model.denoise(Batch<Scalar>(alpha * x), {grid.levels.back(), 0, &evaluations}));
  }
  std::ranges::reverse(grid.levels);
  Result<Scalar> result = detail::walk<Scalar>(model, sampler, std::move(x), {});
  result.samples /= static_cast<Scalar>(grid.start_scale);
  result.model_calls += evaluations / data.rows();
  return result;
}

}  // namespace chardiff
