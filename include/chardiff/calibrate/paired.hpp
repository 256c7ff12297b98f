#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "chardiff/calibrate/calibration.hpp"
#include "chardiff/calibrate/survey.hpp"
#include "chardiff/fit/plain.hpp"
#include "chardiff/fit/refine.hpp"
#include "chardiff/metric/wasserstein.hpp"

// Calibration without data: a solver is fitted to the model's own long runs, pair by pair.
namespace chardiff::detail {

/// Beyond this a long run has nothing to teach, and a plain sampler on its levels is used.
inline constexpr int max_fitted_steps = 32;

/// A sampler's score on the held-out runs, and its loss there.
template <class Scalar>
std::pair<Score, double> held_out_score(const Study<Scalar>& study, const Sampler& sampler) {
  const Level& end = sampler.grid.levels.back();
  const Batch<Scalar> x = study.run(sampler, study.held_out);
  const std::vector<Gap> gaps = study.gaps(x, end, study.held_out);
  Score score{.sliced_w2 = sliced_wasserstein(x, study.long_runs.states(end, study.held_out), 16)};
  const double share = 1 / static_cast<double>(gaps.size());
  for (const Gap& gap : gaps) {
    score.chf_distance += share * gap.texture;
    score.error += share * std::sqrt(gap.square);
    score.off_share += gap.square > 0.25 ? share : 0;  // Off by half the data's spread: another picture.
  }
  return {score, mean_loss(gaps)};
}

/// Makes the long runs, fits a solver to most of them, and keeps it if on the rest it beats the best plain
/// sampler.
template <class Scalar>
Calibration<Scalar> fit_solver(const Model<Scalar>& model, const Request& request,
                               const CalibrateOptions& options) {
  const int steps = request.steps;
  // The long run must be clearly more exact than a fitted run, which is worth about twice its steps.
  const int long_steps = std::max(24, 12 * std::min(steps, max_fitted_steps) / 5);
  const Index count = options.long_runs_for(model.dimension(), long_steps);
  const Runs held_out{count - std::max<Index>(3, count / 5), std::max<Index>(3, count / 5)};
  const Runs fitting{0, held_out.first};
  const std::uint64_t seed = stage_seed(options, 5);
  std::optional<Grid> named = request.grid;
  if (named) {
    named = fit_to(model, {Pndm{}, *named}).grid;
    named->check();
    const Plan checked({Pndm{}, *named}, model.options().predicts);
  }
  Meter<Scalar> meter(model, options, deal_conditions(model.options().conditions, fitting, held_out, seed));

  const Batch<Scalar> rough = glimpse(meter, count, seed);
  const double spread = spread_of<Scalar>(rough);
  Calibration<Scalar> calibration{
      model.options(), named ? Sampler{UniPc{}, *named} : long_sampler(model.options(), steps, spread)};
  require(calibration.sampler.grid.steps() == steps, steps,
          " steps do not fit the model's integer timesteps");
  calibration.corrections.resize(steps);
  calibration.model_evaluations = meter.evaluations();
  if (steps > max_fitted_steps) return calibration;
  const Volume volume = volume_of<Scalar>(model.options().shape, rough);
  const VolumeTransform<Scalar> possible(volume, {});  // Refuses now what cannot be transformed.
  const Index conditions = count_conditions<Scalar>(meter.model(), rough, count);
  const bool few_conditions = conditions > 0 && conditions < many_conditions;
  const Batch<Scalar> coarse = few_conditions ? Batch<Scalar>() : rough_samples(meter, fitting, spread, seed);

  meter.begin("long runs", count * long_steps);
  const LongRuns<Scalar> long_runs(meter.model(), long_sampler(model.options(), long_steps, spread),
                                   Noise{seed, Purpose::calibration}.batch<Scalar>(count, model.dimension()));
  const Study<Scalar> study(meter.model(), long_runs, fitting, held_out, volume, coarse, seed);

  const Runs few = fitting.head(std::max<Index>(12, fitting.count / 3));
  meter.begin("fitting", (few.count * (named ? 0 : level_trials) + count) * steps);
  const Grid grid = named ? *named : choose_levels(study, steps, options.start, conditions > 0, few);
  const Regression regression = regress(study, grid, options.start, fitting);
  const double regressed = study.loss(fitted_sampler(regression.table, grid), held_out);

  meter.begin("refining", options.refine ? Effort::stages * (2 * fitting.count + held_out.count) * steps : 0);
  calibration.sampler =
      fitted_sampler(options.refine ? refine(study, regression, grid, regressed) : regression.table, grid);

  if (options.validate) {
    const Runs fewer = fitting.head(std::clamp<Index>(fitting.count / 3, 4, 14));
    meter.begin("validating",
                ((PlainSearch<Scalar>::trials + 12) * fewer.count + 8 * held_out.count) * steps);
    const PlainSearch<Scalar> plain(study, steps, named, fewer);
    const auto [before, plain_loss] = held_out_score(study, plain.best());
    const auto [after, loss] = held_out_score(study, calibration.sampler);
    const bool wins = loss < plain_loss;
    calibration.validation = {
        wins ? Verdict::fitted : Verdict::plain, before, wins ? after : before, 0, plain.name(),
        plain.calls_to_reach(loss, plain_loss)};
    if (!wins) calibration.sampler = plain.best();
  }
  calibration.model_evaluations = meter.evaluations();
  return calibration;
}

}  // namespace chardiff::detail
