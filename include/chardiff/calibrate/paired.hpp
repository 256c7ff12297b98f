#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "chardiff/calibrate/calibration.hpp"
#include "chardiff/calibrate/meter.hpp"
#include "chardiff/fit/plain.hpp"
#include "chardiff/fit/refine.hpp"
#include "chardiff/metric/wasserstein.hpp"

// Calibration without data: a solver is fitted to the model's own long runs, pair by pair.
namespace chardiff::detail {

/// Beyond this a long run has nothing to teach, and a plain sampler on its levels is used.
inline constexpr int max_fitted_steps = 32;

/// The condition of each run, for a model that declares this many. A fifth of them are kept for the held-out
/// runs. They are shuffled, because lists of prompts are often sorted.
inline std::vector<Index> deal_conditions(Index conditions, Runs fitting, Runs held_out, std::uint64_t seed) {
  if (conditions < 2) return {};
  const Batch<float> keys = Noise{seed, Purpose::choice}.batch<float>(1, conditions);
  std::vector<Index> order(conditions);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return keys(0, a) < keys(0, b); });
  const Index unseen = conditions / 5;
  // One or two conditions are too narrow a test, so some that were fitted to make up their number.
  const Index judged = std::max(unseen, std::min<Index>(conditions, 4));
  std::vector<Index> dealt;
  for (Index i = 0; i < fitting.count; ++i) dealt.push_back(order[i % (conditions - unseen)]);
  for (Index i = 0; i < held_out.count; ++i) dealt.push_back(order[conditions - 1 - i % judged]);
  return dealt;
}

/// A few rough samples, which show the scale and the layout of the data. The last run is among them, so a
/// model that has too few conditions fails before any long run.
template <class Scalar>
Batch<Scalar> glimpse(Meter<Scalar>& meter, Index count, std::uint64_t seed) {
  constexpr Index runs = 6;
  Batch<Scalar> x;
  // The grid needs the scale that is being sought, so a guess that was far out is improved.
  double guess = 1;
  for (int look = 0; look < 4; ++look) {
    const Sampler rough{UniPc{}, long_sampler(meter.model().options(), 6, guess).grid};
    meter.begin("first look", runs * rough.grid.steps());
    x = sample(meter.model(), rough, {.count = runs, .seed = seed, .first = count - runs}).samples;
    const double found = spread_of<Scalar>(x);
    if (found > guess / 8 && found < 2 * guess) break;  // So few steps lose variance.
    guess = found;
  }
  return x;
}

/// With only a few conditions, the coarse layout that a fit learnt would be theirs, and would harm any other.
inline constexpr Index many_conditions = 64;

/// How many conditions the runs are under, up to `many_conditions`, or 0 for a model that has none. Unless
/// the model declares them, one state is put to it under the indices of the first and the last runs.
template <class Scalar>
Index count_conditions(const Model<Scalar>& model, ConstView<Scalar> rough, Index count) {
  if (model.options().conditions > 0) return std::min({model.options().conditions, count, many_conditions});
  const double spread = spread_of(rough);
  const Level level = karras_grid(model.options(), spread, 1, 2, 1).levels[0];
  const Index half = std::min(many_conditions, count) / 2;
  const Batch<Scalar> x = (static_cast<Scalar>(level.alpha) * rough.topRows(1)).replicate(half, 1);
  Batch<Scalar> answers(2 * half, x.cols());
  answers << model.denoise(x, {level, 0}), model.denoise(x, {level, count - half});
  // The slack admits a network in half precision, whose rounding depends on the batch.
  const double slack = 0.03 * spread * std::sqrt(x.cols());
  Index distinct = 0;
  for (Index i = 0; i < answers.rows(); ++i) {
    bool seen = false;
    for (Index k = 0; k < i && !seen; ++k) seen = (answers.row(i) - answers.row(k)).norm() <= slack;
    distinct += seen ? 0 : 1;
  }
  return distinct > 1 ? distinct : 0;
}

/// Estimates of x0 at high noise, under the fitting runs' conditions but from other noise. They vary along
/// just the coarse directions that a run settles first, which is what the bands need of them.
template <class Scalar>
Batch<Scalar> rough_samples(Meter<Scalar>& meter, Runs fitting, double spread, std::uint64_t seed) {
  const Model<Scalar>& model = meter.model();
  const Sampler sampler{Dpmpp{}, karras_grid(model.options(), spread, 2, 200, 10)};
  Batch<Scalar> x = Noise{seed, Purpose::calibration, 1}.batch<Scalar>(
      std::min<Index>(256, 8 * fitting.count), model.dimension());
  meter.begin("rough runs", x.rows() * sampler.grid.steps());
  for_tiles(x.rows(), fitting.count, [&](Index first, Index size) {
    x.middleRows(first, size) =
        sample(model, sampler, {.start = ConstView<Scalar>(x).slice(first, size)}).samples;
  });
  return x;
}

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
      model.options(), {UniPc{}, named ? *named : long_sampler(model.options(), steps, spread).grid}};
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
    const Runs fewer = fitting.head(std::clamp<Index>(fitting.count / 3, 4, 16));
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
