#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "chardiff/calibrate/calibration.hpp"
#include "chardiff/calibrate/options.hpp"
#include "chardiff/schedule/spacing.hpp"
#include "chardiff/solver/catalogue.hpp"

// Choosing where to start, and the solver and the grid from there, by small trials.
namespace chardiff::detail {

/// Every rank makes the same trials, and all take the first rank's result, so that rounding cannot part them.
struct Trials {
  Index count;
  std::uint64_t seed;
  const Team& team;
};

/// The standard deviation of a typical coordinate of the data.
template <class Scalar>
double spread_of(const Sketch<Scalar>& sketch) {
  return std::sqrt(column_variances<Scalar>(sketch.held_out).mean());
}

/// A run that stands for the model's own distribution, from `high` or else from the noisiest level. Even
/// steps in log-SNR are as accurate on narrow modes as on wide ones, whatever the schedule.
inline Sampler long_run(const ModelOptions& model, int steps, std::optional<double> high = {}) {
  const Schedule& schedule = model.schedule;
  const double timesteps =
      (high ? schedule.time(*high) : schedule.last_time) - std::ceil(schedule.first_time) + 1;
  if (model.integer_time) steps = std::clamp(static_cast<int>(timesteps + 1e-6), 1, steps);
  return {UniPc{.points = 3},
          make_grid(schedule, {.steps = steps, .spacing = Spacing::log_snr, .sigma_max = high})};
}

/// Whether the model answers differently for different samples of a run of `count`, as it does when each has
/// its own label. One noisy sample is put to it under every index.
template <class Scalar>
bool varies_by_sample(const Model<Scalar>& model, ConstView<Scalar> clean, const Level& level, Index count,
                      const Team& team) {
  const Batch<Scalar> x =
      static_cast<Scalar>(level.alpha) * clean +
      static_cast<Scalar>(level.sigma) * Noise{0, Purpose::choice}.batch<Scalar>(1, model.dimension());
  const Batch<Scalar> answer = model.denoise(x, level);
  bool varies = false;
  for_tiles(team.share(count), 256, [&](Index done, Index size) {
    if (varies) return;
    const Batch<Scalar> answers =
        model.denoise(Batch<Scalar>(x.replicate(size, 1)), {level, team.first(count) + done});
    // The slack admits a network in half precision, whose rounding depends on the batch.
    varies = (answers.rowwise() - answer.row(0)).rowwise().norm().maxCoeff() > 0.01 * answer.norm();
  });
  return team.total(varies) > 0;
}

/// The lowest sigma / alpha down to which the sketch's clusters denoise held-out data about as well as the
/// model does. It stays near the data's own spread or above, so that the model still decides what is drawn.
template <class Scalar>
std::optional<double> start_ratio(const Model<Scalar>& model, const Sketch<Scalar>& sketch, int steps,
                                  const Trials& trials) {
  const Schedule& schedule = model.schedule();
  // The fewer the steps, the more error a shorter way is worth.
  const double tolerance = 1 + 0.5 / std::max(steps, 4);
  const Batch<Scalar> data = thinned<Scalar>(sketch.held_out, 4 * trials.count);
  const Batch<Scalar> noise = Noise{trials.seed, Purpose::choice}.batch<Scalar>(data.rows(), data.cols());
  const double lowest = std::max(0.5 * spread_of(sketch), 10 * schedule.ratio(schedule.first_time));
  std::optional<double> best;
  for (int rung = 12; rung >= 0; --rung) {
    const double wanted = lowest * std::pow(2, rung / 2.0);
    if (wanted >= schedule.ratio(schedule.last_time)) continue;
    const Level level = fit_to(model, {Ddim{}, Grid::from_ratios(schedule, {wanted, 0})}).grid.levels[0];
    const Batch<Scalar> noisy = data + static_cast<Scalar>(level.ratio()) * noise;
    const auto error = [&](const Batch<Scalar>& clean) {
      return trials.team.agreed((clean - data).template cast<double>().squaredNorm());
    };
    const double theirs =
        error(model.denoise(Batch<Scalar>(static_cast<Scalar>(level.alpha) * noisy), level));
    const double ours = error(sketch.clusters.denoise(noisy, level.ratio()));
    // A model that is far worse is no denoiser of this data, as under strong guidance, and so no yardstick.
    if (ours > tolerance * theirs || theirs > 1.15 * ours) break;
    best = wanted;
  }
  return best;
}

/// Karras grids from a level, with a range of ends.
template <class Scalar>
std::vector<Grid> candidate_grids(const Schedule& schedule, int steps, double high,
                                  const Sketch<Scalar>& sketch) {
  // Texture maps restore fine detail better than a few more steps do, so with them a short run stops early.
  const std::vector<double> ends = sketch.texture.empty()
                                       ? std::vector{0.8, 0.4, 0.2, 0.1, 0.05, 0.025, 0.0125}
                                       : std::vector{std::min(0.4, 2.5 / steps)};
  const double least = schedule.ratio(schedule.first_time);
  const double spread = spread_of(sketch);
  std::vector<Grid> grids;
  for (const double end : ends) {
    const double low = std::clamp(end * spread, least, std::max(least, high / 2));
    if (!grids.empty() && (steps == 1 || nearly_equal(low, grids.back().levels[steps - 1].ratio()))) continue;
    grids.push_back(make_grid(
        schedule, {.steps = steps, .spacing = Spacing::karras, .sigma_max = high, .sigma_min = low}));
  }
  if (ends.size() > 1 && high == schedule.ratio(schedule.last_time))
    grids.push_back(make_grid(schedule, {.steps = steps}));
  return grids;
}

/// The candidate that ends closest to where a long run ends from the same noise, which leaves so little
/// sampling error that a small batch tells them apart. From pure noise, closest is by ChF distance. From
/// `clusters` the distribution is nearly right whichever is chosen, so it is sample by sample.
template <class Scalar>
Sampler closest_to_long_run(const Model<Scalar>& model, const std::vector<Sampler>& candidates,
                            const Batch<Scalar>& frequencies, const Clusters<Scalar>* clusters,
                            const Trials& trials) {
  if (candidates.size() == 1) return candidates[0];
  const Grid& first = candidates[0].grid;
  Batch<Scalar> start = Noise{trials.seed, Purpose::choice, 1}.batch<Scalar>(trials.count, model.dimension());
  const Level top = fit_to(model, candidates[0]).grid.levels[0];
  if (clusters) clusters->draw(start, top);
  const auto run = [&](Sampler sampler) {
    if (clusters) sampler.grid.start_scale = 1;
    return sample(model, sampler, {.start = start}).samples;
  };
  const int steps = std::clamp(2 * first.steps(), 24, 200);
  const Batch<Scalar> truth =
      run(long_run(model.options(), steps, top.alpha > 0 ? std::optional(top.ratio()) : std::nullopt));
  const ChfValues target = ecf(truth, frequencies);
  const Sampler* best = &candidates[0];
  double least = std::numeric_limits<double>::infinity();
  for (const Sampler& candidate : candidates) {
    const Batch<Scalar> x = run(candidate);
    const double error = trials.team.agreed(clusters ? (x - truth).rowwise().norm().mean()
                                                     : chf_distance(x, frequencies, target));
    if (error < least) std::tie(least, best) = std::pair{error, &candidate};
  }
  return *best;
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

}  // namespace chardiff::detail
