#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "chardiff/calibrate/to_data.hpp"
#include "chardiff/calibrate/to_long_runs.hpp"

namespace chardiff {

namespace detail {

/// Records the cost and the model's signature, and lets the long runs go.
template <class Scalar>
void conclude(const Survey<Scalar>& survey, std::span<Calibration<Scalar>> all) {
  const ModelOptions& model = survey.model.options();
  std::optional<Signature> signature;
  if (model.conditions == 0) {
    signature = Signature::of(survey.model, karras_grid(model, survey.spread, 1, 1, 0).levels[0],
                              survey.centre, std::clamp<Index>(64 / model.shape.dimension(), 2, 16));
  }
  const Index evaluations = survey.meter.evaluations();
  for (Calibration<Scalar>& calibration : all) {
    calibration.model_evaluations = evaluations;
    // A plain sampler on its usual levels is right for any model.
    if (calibration.validation.unfitted.empty()) calibration.signature = signature;
  }
  survey.finish();
}

}  // namespace detail

/// About how many times `calibrate` or `calibrate_each` will have the model answer for one sample. Under
/// classifier-free guidance, each answer is two evaluations.
inline Index calibration_cost(const ModelOptions& model, const std::vector<RunOutline>& outlines,
                              bool with_sketch = false, const CalibrateOptions& options = {}) {
  return detail::Budget(model, outlines, with_sketch, options).cost;
}

/// Calibrates towards the data that a sketch describes, with maps that follow each step. What the outline
/// leaves open is chosen: the solver, the grid, and whether to start part-way, from the sketch's clusters.
/// Fails if the model's own samples are nothing like that data.
template <class Scalar>
Calibration<Scalar> calibrate(const Model<Scalar>& model, RunOutline outline, const Sketch<Scalar>& sketch,
                              const CalibrateOptions& options = {}) {
  require_sketch_fits(sketch, model.options());
  require(!outline.part_way, "a run from part-way takes no sketch");
  const Sampler plain = detail::plain_sampler(model.options(), outline);
  if (outline.grid) outline.grid = plain.grid;
  detail::Survey<Scalar> survey(model, options, {model.options(), {outline}, true, options});
  const detail::ToData<Scalar> fit(survey, sketch, outline);
  Calibration<Scalar> calibration = fit.with_maps(fit.sampler());
  if (options.validate) calibration = fit.checked(calibration);
  detail::conclude<Scalar>(survey, {&calibration, 1});
  return calibration;
}

/// As `calibrate` with no sketch, for several outlines, such as step counts, from one set of long runs. Each
/// calibration's `model_evaluations` is the cost of them all.
template <class Scalar>
std::vector<Calibration<Scalar>> calibrate_each(const Model<Scalar>& model, std::vector<RunOutline> outlines,
                                                const CalibrateOptions& options = {}) {
  require(!outlines.empty(), "calibration needs at least one outline");
  std::vector<Calibration<Scalar>> all;
  for (RunOutline& outline : outlines) {
    require(!outline.part_way || (outline.grid && !outline.solver),
            "a run from part-way needs a grid, and takes no solver");
    all.push_back(
        detail::bare<Scalar>(model.options(), outline, detail::plain_sampler(model.options(), outline)));
    if (outline.grid) outline.grid = all.back().sampler.grid;
    all.back().validation.unfitted = detail::nothing_to_fit(model.options(), outline);
  }
  const detail::Budget budget(model.options(), outlines, false, options);
  if (budget.cost == 0) return all;
  detail::Survey<Scalar> survey(model, options, budget);
  detail::fit_to_long_runs(survey, outlines, all);
  detail::conclude<Scalar>(survey, all);
  return all;
}

/// Calibrates towards the model's own long runs. A solver is fitted to them, and serves any condition. A
/// solver that is named is kept, and only its levels are chosen.
///
/// If it fails part-way, the model keeps the long runs for the next try.
template <class Scalar>
Calibration<Scalar> calibrate(const Model<Scalar>& model, const RunOutline& outline,
                              const CalibrateOptions& options = {}) {
  return std::move(calibrate_each(model, {outline}, options)[0]);
}

/// A sketch of long runs of the model itself. It draws twice the count of a batch for maps, and adds that
/// cost to `evaluations`.
template <class Scalar>
Sketch<Scalar> sketch_model(const Model<Scalar>& model, const CalibrateOptions& options = {},
                            Index* evaluations = nullptr) {
  detail::Budget budget(model.options(), {}, true, options);
  budget.cost = 2 * budget.batch * budget.long_steps;
  detail::Survey<Scalar> survey(model, options, budget);
  survey.meter.begin("long runs");
  const Sampler sampler = detail::long_sampler(model.options(), budget.long_steps, survey.spread);
  Batch<Scalar> x(2 * budget.batch, model.dimension());
  for (const Index half : {0, 1}) {
    const std::uint64_t seed = detail::stage_seed(options, detail::Stage::samples) + half;
    detail::for_tiles(
        budget.batch, options.team.size * options.batch_for(x.cols()), [&](Index first, Index size) {
          x.middleRows(half * budget.batch + first, size) =
              sample(survey.model, sampler, {.count = size, .seed = seed, .first = first}).samples;
        });
  }
  if (evaluations != nullptr) *evaluations += survey.meter.evaluations();
  return make_sketch(x, model.options().shape,
                     {.condition = model.options().condition,
                      .seed = options.seed,
                      .reporter = options.reporter,
                      .independent = true});
}

}  // namespace chardiff
