#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "chardiff/calibrate/choose.hpp"
#include "chardiff/calibrate/fit.hpp"
#include "chardiff/calibrate/paired.hpp"
#include "chardiff/calibrate/validate.hpp"
#include "chardiff/model/wrappers.hpp"

namespace chardiff {

namespace detail {

/// The model in chunks, with every row that it is given added to `total`.
template <class Scalar>
Model<Scalar> metered(const Model<Scalar>& model, const CalibrateOptions& options, Index& total) {
  const Model<Scalar> inner = chunked(model, options.batch_for(model.dimension()));
  return Model<Scalar>::wrap(model.options(),
                             [inner, &total](ConstView<Scalar> x, const Query& query, Estimate<Scalar>& out) {
                               inner.denoise(x, {query, query.first, &total}, out);
                             });
}

/// Whether maps suit this model better than the fitted solver: its samples are short vectors, all under one
/// condition, and a batch large enough to project is allowed. Maps can hold such samples to thin modes.
template <class Scalar>
bool suits_maps(const Model<Scalar>& model, const CalibrateOptions& options, Index& evaluations) {
  const Index dimension = model.dimension();
  if (model.options().shape.size() > 1 || dimension > BandLayout::max_axes ||
      model.options().conditions > 1 || (options.count != 0 && options.count < min_projection_batch)) {
    return false;
  }
  const Level level = long_sampler(model.options(), 3, 1).grid.levels[1];
  const Batch<Scalar> zero = Batch<Scalar>::Zero(1, dimension);
  return !varies_by_sample<Scalar>(metered(model, options, evaluations), zero, level,
                                   options.count != 0 ? options.count : min_projection_batch, options.team);
}

}  // namespace detail

/// A sketch of a long run of the model itself, for when the data is not at hand. It draws twice the
/// calibration's count, at 32 model calls each, and adds that cost to `evaluations`.
template <class Scalar>
Sketch<Scalar> sketch_model(const Model<Scalar>& model, const CalibrateOptions& options = {},
                            Index* evaluations = nullptr) {
  const Index count = options.count_for(model.dimension());
  const Team& team = options.team;
  Index own = 0;
  const Model<Scalar> metered = detail::metered(model, options, own);
  const Sampler sampler = detail::long_run(model.options(), 32);
  Batch<Scalar> all = Batch<Scalar>::Zero(2 * count, model.dimension());
  // Two rounds over the same indices keep a condition that is given for each sample in its stated mix.
  for (const Index round : {0, 1}) {
    detail::for_tiles(
        team.share(count), std::max<Index>(1, (Index{1} << 18) / model.dimension()),
        [&](Index done, Index size) {
          if (options.reporter)
            options.reporter("long run", static_cast<double>(round * team.share(count) + done) /
                                             static_cast<double>(2 * team.share(count)));
          const Index first = team.first(count) + done;
          all.middleRows(round * count + first, size) =
              sample(metered, sampler,
                     {.count = size, .seed = detail::stage_seed(options, 3 + round), .first = first})
                  .samples;
        });
  }
  detail::share_rows<Scalar>(all, team);
  if (evaluations != nullptr) *evaluations += static_cast<Index>(team.total(static_cast<double>(own)));
  return make_sketch(all, model.options().shape,
                     {.condition = model.options().condition,
                      .seed = options.seed,
                      .reporter = options.reporter,
                      .team = team});
}

/// Projects one batch onto the sketch at every level, keeps the maps, and validates them on fresh noise.
/// If the request names no grid, the run may also start part-way, from the sketch's clusters.
template <class Scalar>
Calibration<Scalar> calibrate(const Model<Scalar>& model, const Request& request,
                              const Sketch<Scalar>& sketch, const CalibrateOptions& options = {}) {
  require_sketch_fits(sketch, model.options());
  require(request.steps >= 1, "calibration needs at least one step, got ", request.steps);
  const Index count = options.count_for(model.dimension());
  const Schedule& schedule = model.schedule();
  Index evaluations = 0;
  const Model<Scalar> metered = detail::metered(model, options, evaluations);
  const detail::Trials trials{count / 32, detail::stage_seed(options, 1), options.team};
  if (options.reporter) options.reporter("choosing", 0);

  const double top =
      std::min(schedule.ratio(schedule.last_time), 160 * std::max(1.0, detail::spread_of(sketch)));
  const Sampler plain = detail::complete<Scalar>(request, metered, sketch, top, nullptr, trials);
  Calibration<Scalar> calibration{model.options(), plain};
  calibration.model.mixed.clear();  // Maps pull towards the mix that they were fitted to.
  // A verdict on few samples is noisy, so small ones are made up in number, unless each has a condition of
  // its own.
  const Index least = std::min<Index>(4096, (Index{1} << 16) / model.dimension());
  const bool per_sample =
      (!request.grid || (options.validate && count < least)) &&
      detail::varies_by_sample<Scalar>(metered, sketch.held_out.topRows(1),
                                       plain.grid.levels[plain.grid.steps() / 2], count, options.team);
  // The clusters know nothing of a sample's own condition, and late in a run it is too late to honour it.
  if (!request.grid && !per_sample) {
    if (const auto start = detail::start_ratio(metered, sketch, request.steps, trials)) {
      calibration.clusters = sketch.clusters;
      // The way from there is short. With steps to spare, fresh noise washes out what the clusters got wrong.
      Request rest = request;
      if (!rest.solver && !sketch.texture.empty() && rest.steps >= 8) rest.solver = Dpmpp{.eta = 1};
      calibration.sampler = detail::complete(rest, metered, sketch, *start, &sketch.clusters, trials);
    }
  }

  detail::fit_maps(calibration, metered, sketch, count, options);
  if (options.validate) {
    detail::validate(calibration, plain, metered, sketch,
                     count < least && !per_sample ? least : std::min<Index>(count, 32768),
                     detail::stage_seed(options, 2), options.reporter, options.team);
  }
  calibration.model_evaluations = static_cast<Index>(options.team.total(static_cast<double>(evaluations)));
  return calibration;
}

/// Calibrates without data. If the request names no solver, one is fitted to long runs of the model, and
/// serves any condition like those that it saw. A named solver is kept, and gets maps from a sketch of such
/// runs.
template <class Scalar>
Calibration<Scalar> calibrate(const Model<Scalar>& model, const Request& request,
                              const CalibrateOptions& options = {}) {
  require(request.steps >= 1, "calibration needs at least one step, got ", request.steps);
  Grid::require_steps(request.steps);
  if (request.solver && request.grid) {
    // Refuse before the long run.
    const Plan checked(fit_to(model, {*request.solver, *request.grid}), model.options().predicts);
  }
  Index evaluations = 0;
  const bool maps = request.solver || detail::suits_maps(model, options, evaluations);
  evaluations = static_cast<Index>(options.team.total(static_cast<double>(evaluations)));
  Calibration<Scalar> calibration =
      maps ? calibrate(model, request, sketch_model(model, options, &evaluations), options)
           : detail::fit_solver(model, request, options);
  calibration.model_evaluations += evaluations;
  return calibration;
}

}  // namespace chardiff
