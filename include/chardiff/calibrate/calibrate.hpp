#pragma once

#include <optional>
#include <utility>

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
  if (!references.sketch && proposer.search()) {
    const auto [kept, plain] = contest.marks();
    calibration.validation.worth = proposer.search()->calls_to_reach(kept.distance, plain.distance);
  }
  return calibration;
}

/// The whole of calibration: gather references, propose candidates, judge them, keep the best.
template <class Scalar>
Calibration<Scalar> run_calibration(const Model<Scalar>& model, Request request, const Sketch<Scalar>* sketch,
                                    const CalibrateOptions& options) {
  if (sketch) require_sketch_fits(*sketch, model.options());
  require(request.steps >= 1, "calibration needs at least one step, got ", request.steps);
  const std::optional<Sampler> named = named_sampler(model, request);
  if (request.grid) request.grid = named->grid;

  References<Scalar> references(model, request, sketch, options);
  Proposer<Scalar> proposer(references, request);
  Calibration<Scalar> calibration = [&] {
    if (references.batch == 0 && request.steps > max_fitted_steps) return proposer.baselines()[0].calibration;
    references.gather();
    return options.validate ? best_candidate(references, proposer) : proposer.propose()[0].calibration;
  }();

  const Sampler& kept = calibration.sampler;
  if ((request.solver && !(kept.solver == named->solver)) || (request.grid && kept.grid != named->grid))
    calibration.replaced = named;
  calibration.signature = references.signature();
  for (const bool shifted : {false, true}) {
    if (calibration.signature) model.memory().note_match(calibration.signature->key(shifted));
  }
  calibration.model_evaluations = references.meter.evaluations();
  references.meter.forget();
  return calibration;
}

}  // namespace detail

/// Calibrates towards the data that a sketch describes. What the request leaves open is chosen: the solver,
/// the grid, and whether to start part-way, from the sketch's clusters. Fails if the model's own samples are
/// nothing like that data.
template <class Scalar>
Calibration<Scalar> calibrate(const Model<Scalar>& model, const Request& request,
                              const Sketch<Scalar>& sketch, const CalibrateOptions& options = {}) {
  return detail::run_calibration(model, request, &sketch, options);
}

/// Calibrates towards the model's own long runs. A solver is fitted to them, and serves any condition like
/// those that it saw. Under one condition, a named solver gets maps instead.
///
/// If it fails part-way, the model keeps the long runs for the next try.
template <class Scalar>
Calibration<Scalar> calibrate(const Model<Scalar>& model, const Request& request,
                              const CalibrateOptions& options = {}) {
  return detail::run_calibration<Scalar>(model, request, nullptr, options);
}

/// A sketch of long runs of the model itself. It draws twice the count of a batch for maps, and adds that
/// cost to `evaluations`.
template <class Scalar>
Sketch<Scalar> sketch_model(const Model<Scalar>& model, CalibrateOptions options = {},
                            Index* evaluations = nullptr) {
  Request request(1);
  request.solver = Ddim{};
  options.replace = false;
  detail::References<Scalar> references(model, request, nullptr, options);
  references.gather();
  references.meter.forget();
  if (evaluations != nullptr) *evaluations += references.meter.evaluations();
  return *references.sketch;
}

}  // namespace chardiff
