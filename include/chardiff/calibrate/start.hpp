#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "chardiff/calibrate/references.hpp"
#include "chardiff/fit/plain.hpp"

// The levels of a run that starts part-way, from a sketch's clusters.
namespace chardiff::detail {

/// The lowest level down to which the clusters denoise the model's samples about as well as the model does,
/// over the data's spread.
template <class Scalar>
std::optional<double> start_level(const References<Scalar>& references) {
  const Model<Scalar>& model = references.model;
  const Batch<Scalar> data = references.samples(256);
  const Batch<Scalar> noise =
      Noise{stage_seed(references.options, Stage::start), Purpose::choice}.batch<Scalar>(data.rows(),
                                                                                         data.cols());
  const double spread = references.sketch->profile.spread();
  std::optional<double> best;
  for (int rung = 12; rung >= 0; --rung) {
    const double wanted = tuning::lowest_start * std::pow(2, rung / 2.0);
    if (wanted * spread >= top_ratio(model.options(), spread)) continue;
    const Level level = karras_grid(model.options(), spread, 1, wanted, 0).levels[0];
    const Batch<Scalar> noisy = data + static_cast<Scalar>(level.ratio()) * noise;
    const double theirs =
        (model.denoise(Batch<Scalar>(static_cast<Scalar>(level.alpha) * noisy), level) - data).squaredNorm();
    const double ours = (references.sketch->clusters.denoise(noisy, level.ratio()) - data).squaredNorm();
    // A model that is far worse is no denoiser of its own samples, as under strong guidance, and so no
    // yardstick.
    if (std::max(ours, theirs) > tuning::start_tolerance * std::min(ours, theirs)) break;
    best = wanted;
  }
  return best;
}

/// The solver and the Karras grid from there that end nearest the long runs, when they start on their path.
template <class Scalar>
Sampler sampler_from(const Study<Scalar>& study, const RunOutline& outline, double high) {
  const Runs runs = study.fitting.head(std::max<Index>(16, (Index{1} << 15) / study.model.dimension()));
  std::optional<Sampler> best;
  double least = std::numeric_limits<double>::infinity();
  for (const Solver& solver :
       outline.solver ? std::vector{*outline.solver} : std::vector<Solver>{UniPc{}, UniPc{.points = 3}}) {
    for (int rung = 0; rung < 6; ++rung) {
      const Grid grid = karras_grid(study.model.options(), study.spread, outline.steps, high,
                                    tuning::early_end / (1 << rung));
      const Batch<Scalar> x = walk<Scalar>(study.model, {without_noise(solver, grid), grid},
                                           study.long_runs.states(grid.levels[0], runs), {})
                                  .samples;
      const double loss = mean_loss(study.gaps(x, {}, runs));
      if (!best || loss < least) std::tie(best, least) = std::pair(Sampler{solver, grid}, loss);
    }
  }
  return *best;
}

}  // namespace chardiff::detail
