#pragma once

#include <Eigen/Cholesky>
#include <algorithm>
#include <cstdint>
#include <optional>

#include "chardiff/calibrate/choose.hpp"
#include "chardiff/calibrate/validate.hpp"
#include "chardiff/model/wrappers.hpp"

namespace chardiff {

/// What to calibrate: a Sampler, or just a number of steps, which leaves the solver and the grid to be
/// chosen.
struct Request {
  int steps;
  std::optional<Solver> solver{};
  std::optional<Grid> grid{};

  Request(int step_count) : steps(step_count) {}
  Request(Sampler sampler)
      : steps(sampler.grid.steps()), solver(std::move(sampler.solver)), grid(std::move(sampler.grid)) {}
};

struct CalibrateOptions {
  /// The size of the one batch that is projected. By default 4,096, and up to 65,536 in few dimensions.
  Index count = 0;
  /// The most samples that the model is given at once. By default about a million values' worth.
  Index batch = 0;
  std::uint64_t seed = 0;
  bool validate = true;
  Reporter reporter{};
  Team team{};  ///< Every rank passes the same options, runs its share, and gets the whole calibration.

  /// `count`, or its default for samples of this dimension.
  [[nodiscard]] Index count_for(Index dimension) const {
    const Index rows =
        count != 0 ? count : std::clamp<Index>((Index{1} << 21) / dimension / 4096 * 4096, 4096, 65536);
    require(rows >= min_projection_batch, "calibration needs at least ", min_projection_batch,
            " samples, got ", rows);
    require(rows <= (Index{1} << 32) / dimension,
            "calibration holds its whole batch in memory, which is limited to 2^32 values; got ", rows,
            " samples of ", dimension);
    return rows;
  }
};

namespace detail {

/// Seeds for the stages of a calibration, none of which a user's later run is likely to repeat.
inline std::uint64_t stage_seed(const CalibrateOptions& options, std::uint64_t stage) {
  return options.seed ^ ((stage + 1) * 0x9E3779B97F4A7C15ULL);
}

/// The model in chunks, with every row that it is given added to `total`.
template <class Scalar>
Model<Scalar> metered(const Model<Scalar>& model, const CalibrateOptions& options, Index& total) {
  const Model<Scalar> inner = chunked(
      model, options.batch != 0 ? options.batch : std::max<Index>(1, (Index{1} << 20) / model.dimension()));
  return Model<Scalar>::wrap(model.options(),
                             [inner, &total](ConstView<Scalar> x, const Query& query, Estimate<Scalar>& out) {
                               inner.denoise(x, {query, query.first, &total}, out);
                             });
}

/// This rank's share of unit noise in antithetic pairs, whitened if there are enough of them, so that the
/// maps learn less chance.
template <class Scalar>
Batch<Scalar> balanced_noise(Index count, Index dimension, std::uint64_t seed, const Team& team) {
  const Index first = team.first(count);
  Batch<Scalar> z(team.share(count), dimension);
  for_parts(z.rows(), 256, [&](Index from, Index size) {
    const Index pair = (first + from) / 2;
    const Batch<Scalar> pairs =
        Noise{seed, Purpose::calibration}.batch<Scalar>(size / 2 + 1, dimension, pair);
    for (Index i = from; i < from + size; ++i)
      z.row(i) = Scalar((first + i) % 2 == 0 ? 1 : -1) * pairs.row((first + i) / 2 - pair);
  });
  if (count < 4 * dimension || dimension > 1024) return z;
  using Square = Matrix<Wide<Scalar>>;
  const Eigen::LLT<Square> factors(mean_outer_product<Scalar>(z, z, team));
  const Square inverse = factors.matrixU().solve(Square::Identity(dimension, dimension));
  return product(z, PackedMatrix<Scalar>(inverse));
}

/// Runs one batch from the calibration's start, projecting after every step, and keeps the maps.
template <class Scalar>
void fit_maps(Calibration<Scalar>& calibration, const Model<Scalar>& model, const Sketch<Scalar>& sketch,
              Index count, const CalibrateOptions& options) {
  Batch<Scalar> x = balanced_noise<Scalar>(count, model.dimension(), stage_seed(options, 0), options.team);
  // The first coordinate picks the cluster, and even quantiles give each cluster exactly its share.
  for (Index i = 0; calibration.clusters && i < x.rows(); ++i) {
    x(i, 0) = static_cast<Scalar>(Noise::normal((static_cast<double>(options.team.first(count) + i) + 0.5) /
                                                static_cast<double>(count)));
  }
  calibration.start(x);
  const auto observer = [&](const Progress<Scalar>& progress) {
    if (options.reporter) options.reporter("calibrating", (progress.move.step + 1.0) / progress.move.steps);
    return true;
  };
  walk<Scalar>(model, calibration.sampler, std::move(x),
               {.seed = stage_seed(options, 0),
                .first = options.team.first(count),
                .guide = Projection<Scalar>{sketch, &calibration.corrections,
                                            calibration.clusters && !sketch.texture.empty()},
                .observer = observer,
                .team = options.team});
}

/// Fills in what a request leaves open, for a run from `high` (from the clusters, if given).
template <class Scalar>
Sampler complete(const Request& request, const Model<Scalar>& model, const Sketch<Scalar>& sketch,
                 double high, const Clusters<Scalar>* clusters, const Trials& trials) {
  std::vector<Sampler> candidates;
  for (const Grid& grid : request.grid ? std::vector{*request.grid}
                                       : candidate_grids(model.schedule(), request.steps, high, sketch)) {
    if (!request.solver) candidates.push_back({UniPc{.points = 3}, grid});
    // A stochastic solver has no path to compare, so the grid is chosen for its deterministic twin.
    candidates.push_back({!request.solver                                                 ? UniPc{.points = 2}
                          : Plan({*request.solver, grid}, Prediction::clean).stochastic() ? Solver(Ddim{})
                                                                                          : *request.solver,
                          grid});
  }
  Sampler best = closest_to_long_run(model, candidates, sketch.frequencies, clusters, trials);
  return fit_to(model, {request.solver.value_or(best.solver), best.grid});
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
  const auto per_sample = [&] {
    return detail::varies_by_sample(metered, sketch, plain.grid.levels[plain.grid.steps() / 2], count,
                                    options.team);
  };
  // The clusters know nothing of a sample's own condition, and late in a run it is too late to honour it.
  if (!request.grid && !per_sample()) {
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
    // A verdict on few samples is noisy, so small ones are made up in number, unless each has a condition of
    // its own.
    const Index least = std::min<Index>(4096, (Index{1} << 16) / model.dimension());
    detail::validate(calibration, plain, metered, sketch,
                     count < least && !per_sample() ? least : std::min<Index>(count, 32768),
                     detail::stage_seed(options, 2), options.reporter, options.team);
  }
  calibration.model_evaluations = static_cast<Index>(options.team.total(static_cast<double>(evaluations)));
  return calibration;
}

/// The same with a sketch of a long run of the model itself.
template <class Scalar>
Calibration<Scalar> calibrate(const Model<Scalar>& model, const Request& request,
                              const CalibrateOptions& options = {}) {
  require(request.steps >= 1, "calibration needs at least one step, got ", request.steps);
  if (request.solver && request.grid)
    const Plan checked({*request.solver, *request.grid},
                       model.options().predicts);  // Refuse before the long run.
  Index evaluations = 0;
  Calibration<Scalar> calibration =
      calibrate(model, request, sketch_model(model, options, &evaluations), options);
  calibration.model_evaluations += evaluations;
  return calibration;
}

}  // namespace chardiff
