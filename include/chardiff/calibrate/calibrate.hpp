#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "chardiff/calibrate/contest.hpp"
#include "chardiff/model/wrappers.hpp"

namespace chardiff {

namespace detail {

/// Judges the baselines and the proposals, and keeps the best.
template <class Scalar>
Calibration<Scalar> best_candidate(References<Scalar>& references, Proposer<Scalar>& proposer) {
  references.meter.begin("judging", references.batch);
  const Judge<Scalar> judge(references);
  Contest<Scalar> contest(judge, proposer.baselines());
  for (const Candidate<Scalar>& candidate : proposer.propose()) contest.enter(candidate);
  contest.enter_baseline(0);
  if (!contest.decided()) {
    for (const Candidate<Scalar>& candidate : proposer.replacements()) contest.enter(candidate);
    contest.enter_baseline(1);
  }
  Calibration<Scalar> calibration = contest.result();
  Validation& report = calibration.validation;
  if (!references.sketch && proposer.search() && proposer.is_whole()) {
    const auto [kept, plain] = contest.marks();
    report.worth = proposer.search()->calls_to_reach(kept.distance, plain.distance, report.trends[0].points);
    if (report.trends[0].points.size() > 1) report.trends[0].name += ", and its like at more calls";
  } else if (references.options.chart && proposer.is_whole()) {
    const int steps = calibration.sampler.grid.steps();
    auto trend =
        std::ranges::find_if(report.trends, [](const Trend& each) { return each.name.ends_with("default"); });
    if (trend == report.trends.end()) trend = report.trends.insert(trend, {"the default sampler", {}});
    for (const int factor : {2, 4}) {
      const Candidate<Scalar> longer =
          proposer.candidate(default_sampler(calibration.model, factor * steps), "");
      trend->points.push_back(chart_point(longer, judge.mark(longer, judge.run(longer))));
    }
  }
  return calibration;
}

/// The whole of calibration: gather references once, and for each outline propose candidates, judge them and
/// keep the best.
template <class Scalar>
std::vector<Calibration<Scalar>> run_calibrations(const Model<Scalar>& model,
                                                  std::vector<RunOutline> outlines,
                                                  const Sketch<Scalar>* sketch,
                                                  const CalibrateOptions& options) {
  if (sketch) require_sketch_fits(*sketch, model.options());
  require(!outlines.empty(), "calibration needs at least one outline");
  RunOutline longest = outlines[0];
  for (RunOutline& outline : outlines) {
    require(outline.steps >= 1, "calibration needs at least one step, got ", outline.steps);
    require(outline.solver.has_value() == longest.solver.has_value(),
            "outlines that share their long runs must all name a solver, or none");
    require(!outline.part_way || (outline.grid && !outline.solver && !sketch),
            "a run from part-way needs a grid, and takes no solver and no sketch");
    const std::optional<Sampler> named = named_sampler(model, outline);
    if (outline.grid) outline.grid = named->grid;
    longest.steps = std::max(longest.steps, outline.steps);
    longest.part_way = longest.part_way || outline.part_way;
  }

  References<Scalar> references(model, longest, sketch, options);
  std::vector<Calibration<Scalar>> all;
  for (const RunOutline& outline : outlines) {
    Proposer<Scalar> proposer(references, outline);
    Calibration<Scalar>& calibration = all.emplace_back([&] {
      if (references.batch == 0 && outline.steps > max_fitted_steps)
        return proposer.baselines()[0].calibration;
      if (references.pieces().empty()) references.gather();
      references.aim(outline);
      return options.validate ? best_candidate(references, proposer) : proposer.propose()[0].calibration;
    }());
    const std::optional<Sampler> named = named_sampler(model, outline);
    const Sampler& kept = calibration.sampler;
    if ((outline.solver && !(kept.solver == named->solver)) || (outline.grid && kept.grid != named->grid))
      calibration.replaced = named;
  }

  const std::optional<Signature> signature = references.signature();
  for (const bool shifted : {false, true}) {
    if (signature) model.memory().note_match(signature->key(shifted));
  }
  const Index evaluations = references.meter.evaluations();
  for (Calibration<Scalar>& calibration : all) {
    calibration.signature = signature;
    calibration.model_evaluations = evaluations;
  }
  references.meter.finish();
  return all;
}

}  // namespace detail

/// Calibrates towards the data that a sketch describes. What the outline leaves open is chosen: the solver,
/// the grid, and whether to start part-way, from the sketch's clusters. Fails if the model's own samples are
/// nothing like that data.
template <class Scalar>
Calibration<Scalar> calibrate(const Model<Scalar>& model, const RunOutline& outline,
                              const Sketch<Scalar>& sketch, const CalibrateOptions& options = {}) {
  return std::move(detail::run_calibrations(model, {outline}, &sketch, options)[0]);
}

/// Calibrates towards the model's own long runs. A solver is fitted to them, and serves any condition like
/// those that it saw. Under one condition, a named solver gets maps instead.
///
/// If it fails part-way, the model keeps the long runs for the next try.
template <class Scalar>
Calibration<Scalar> calibrate(const Model<Scalar>& model, const RunOutline& outline,
                              const CalibrateOptions& options = {}) {
  return std::move(detail::run_calibrations<Scalar>(model, {outline}, nullptr, options)[0]);
}

/// The same for several outlines, such as step counts, from one set of long runs. Each calibration's
/// `model_evaluations` is the cost of them all.
template <class Scalar>
std::vector<Calibration<Scalar>> calibrate_each(const Model<Scalar>& model, std::vector<RunOutline> outlines,
                                                const CalibrateOptions& options = {}) {
  return detail::run_calibrations<Scalar>(model, std::move(outlines), nullptr, options);
}

/// A sketch of long runs of the model itself. It draws twice the count of a batch for maps, and adds that
/// cost to `evaluations`.
template <class Scalar>
Sketch<Scalar> sketch_model(const Model<Scalar>& model, CalibrateOptions options = {},
                            Index* evaluations = nullptr) {
  RunOutline outline(1);
  outline.solver = Ddim{};
  options.replace = false;
  detail::References<Scalar> references(model, outline, nullptr, options);
  references.gather();
  references.meter.finish();
  if (evaluations != nullptr) *evaluations += references.meter.evaluations();
  return *references.sketch;
}

}  // namespace chardiff
