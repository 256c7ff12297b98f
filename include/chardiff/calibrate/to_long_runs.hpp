#pragma once

#include <cmath>
#include <ranges>
#include <utility>
#include <vector>

#include "chardiff/calibrate/check.hpp"
#include "chardiff/calibrate/survey.hpp"
#include "chardiff/metric/wasserstein.hpp"

// Calibration with no sketch: each short run should end where its long run does.
namespace chardiff::detail {

/// The levels at which `loss(grid)` is least, if the outline leaves them open. A run that starts part-way
/// keeps its `first`.
template <class Scalar, class Loss>
Grid levels_for(const Study<Scalar>& study, const RunOutline& outline, const Level* first, const Loss& loss) {
  if (outline.grid && !(outline.part_way && all_but_clean(outline.grid->levels.back(), study.spread)))
    return *outline.grid;
  return LevelSearch(study.model.options(), study.long_runs.grid(), study.spread, outline.steps, first)
      .best(loss);
}

/// A plain solver on its best levels. One that draws noise has no path to follow, so DDIM's stand in.
template <class Scalar>
Sampler placed_solver(const Study<Scalar>& study, const RunOutline& outline, const Level* first = nullptr) {
  const Sampler plain = plain_sampler(study.model.options(), outline);
  const Solver tried = Plan(plain, Prediction::clean).stochastic() ? Solver(Ddim{}) : plain.solver;
  return {plain.solver,
          levels_for(study, outline, first, [&](const Grid& grid) { return study.loss({tried, grid}); })};
}

/// The fitted solver: its levels, its regression, its refinement, and its tied weights.
template <class Scalar>
Sampler fit_solver(Survey<Scalar>& survey, const Study<Scalar>& study, const RunOutline& outline) {
  const bool start = survey.options.start && !outline.part_way;
  survey.meter.begin("levels");
  const Grid grid =
      levels_for(study, outline, outline.part_way ? &outline.grid->levels[0] : nullptr,
                 [&](const Grid& tried) { return regress(study, tried, start, study.few).loss; });
  survey.meter.begin("fitting");
  const Regression regression = regress(study, grid, start, study.held);
  survey.meter.begin("refining");
  FittedTable table = survey.options.refine ? refine(study, regression, grid) : regression.table;
  tie(study, table, grid);
  return fitted_sampler(std::move(table), grid);
}

/// Compares samplers with `accurate` runs, which are longer than those that were fitted to, and from other
/// noise.
template <class Scalar>
class PairCheck {
 public:
  PairCheck(const Study<Scalar>& study, const LongRuns<Scalar>& accurate, const RunOutline& outline)
      : study_(study), accurate_(accurate), outline_(outline) {}

  Calibration<Scalar> operator()(const Sampler& fitted) const {
    const auto [ours, mine] = run(fitted);
    const auto [plain, theirs] = run(plain_sampler(study_.model.options(), outline_));
    // A few runs on another picture decide the mean, so that counts only beyond its standard error.
    const Eigen::ArrayXd losses = mine - theirs;
    const bool typical = (mine / theirs).log().mean() < 0 && losses.sum() <= std::sqrt(losses.square().sum());
    // Among up to 32 runs, a single one can decide both of these too.
    const bool nearer = typical && (mine.size() <= 32 || ours.score.error < plain.score.error ||
                                    ours.score.sliced_w2 < plain.score.sliced_w2);
    Calibration<Scalar> calibration =
        keep_better(ours, plain, outline_, nearer ? "" : "it ends no nearer the long runs");
    Validation& report = calibration.validation;
    report.previews.insert(report.previews.begin(),
                           Preview::of<Scalar>("the long run", calibration.model.shape,
                                               accurate_.states(fitted.grid.levels.back(), accurate_.all())));
    if (!outline_.part_way && fitted.grid.levels.back().sigma == 0) add_worth(report);
    return calibration;
  }

 private:
  /// With each run's error.
  [[nodiscard]] std::pair<Trial<Scalar>, Eigen::ArrayXd> run(const Sampler& sampler) const {
    const Batch<Scalar> x = accurate_.follow(study_.model, sampler, outline_.part_way, accurate_.all());
    const Batch<Scalar> targets = accurate_.states(sampler.grid.levels.back(), accurate_.all());
    const Eigen::ArrayXd errors = (x - targets).rowwise().norm().template cast<double>().array() /
                                      (study_.spread * std::sqrt(x.cols())) +
                                  1e-12;
    const Score score{study_.grain(x, targets), sliced_wasserstein(x, targets, Profile<Scalar>::directions),
                      (errors > 0.5).template cast<double>().mean(), std::sqrt(errors.square().mean())};
    return {{bare<Scalar>(study_.model.options(), outline_, sampler), x, score}, errors};
  }

  /// Lengthens the plain run, up to four times, until it does as well.
  void add_worth(Validation& report) const {
    auto& points = report.trends[0].points;
    for (int rung = 1, steps = outline_.steps; rung <= 4 && points.back()[1] > report.after.error; ++rung) {
      const int more =
          std::max(steps + 1, static_cast<int>(std::lround(outline_.steps * std::exp2(rung / 2.0))));
      if (more > accurate_.steps() / 2) break;
      const Sampler longer =
          default_sampler(study_.model.options(), steps = more, outline_.solver.value_or(default_solver()));
      points.push_back({calls_of(longer), run(longer).first.score.error});
    }
    const auto [calls, error] = points.back();
    report.worth = calls;
    report.at_least = error > report.after.error;
    if (report.at_least || points.size() == 1) return;
    const auto [fewer, higher] = points.end()[-2];
    report.worth =
        fewer * std::pow(calls / fewer, std::log(higher / report.after.error) / std::log(higher / error));
  }

  const Study<Scalar>& study_;
  const LongRuns<Scalar>& accurate_;
  const RunOutline& outline_;
};

/// Replaces each plain calibration that long runs can improve.
template <class Scalar>
void fit_to_long_runs(Survey<Scalar>& survey, const std::vector<RunOutline>& outlines,
                      std::vector<Calibration<Scalar>>& all) {
  const Budget& budget = survey.budget;
  const LongRuns<Scalar> runs = survey.long_runs(budget.runs, budget.long_steps, Stage::long_runs);
  Study<Scalar> study(survey.model, runs, budget.fitted, survey.rough_samples(), survey.seed());
  for (auto [outline, calibration] : std::views::zip(outlines, all)) {
    if (!calibration.validation.unfitted.empty()) continue;
    study.part_way = outline.part_way;
    study.few = study.runs.head(budget.few(outline.steps));
    calibration.sampler = outline.solver ? placed_solver(study, outline) : fit_solver(survey, study, outline);
  }
  if (budget.checked == 0) return;
  survey.deal(true);
  const LongRuns<Scalar> accurate = survey.long_runs(budget.checked, 2 * budget.long_steps, Stage::check);
  for (auto [outline, calibration] : std::views::zip(outlines, all)) {
    if (calibration.validation.unfitted.empty())
      calibration = PairCheck<Scalar>(study, accurate, outline)(calibration.sampler);
  }
}

}  // namespace chardiff::detail
