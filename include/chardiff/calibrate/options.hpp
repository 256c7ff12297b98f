#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "chardiff/guide/projection.hpp"
#include "chardiff/sample.hpp"
#include "chardiff/solver/catalogue.hpp"
#include "chardiff/solver/defaults.hpp"

namespace chardiff {

/// What to calibrate: a Sampler, or just a number of steps, which leaves the solver and the grid to be
/// chosen.
struct RunOutline {
  int steps;
  std::optional<Solver> solver{};
  std::optional<Grid> grid{};
  /// Whether the run starts from data that is noised to the grid's first level (image-to-image). The fit may
  /// then move the grid's other levels. It needs a grid, and takes no sketch and no solver.
  bool part_way = false;

  RunOutline(int step_count) : steps(step_count) {}
  RunOutline(Sampler sampler)
      : steps(sampler.grid.steps()), solver(std::move(sampler.solver)), grid(std::move(sampler.grid)) {}
};

struct CalibrateOptions {
  /// The number of long runs: by default 256, and down to 32 for large samples. With a sketch, the batch that
  /// maps are fitted to instead: by default 4,096, up to 65,536 in few dimensions and down to 256 in many.
  Index count = 0;
  /// The most samples that the model is given at once. By default about a million values' worth.
  Index batch = 0;
  std::uint64_t seed = 0;
  bool validate =
      true;  ///< Whether the result is checked against the plain sampler, and the data against the model.
  Reporter reporter{};  ///< Told each stage, and the share of the whole cost that has been spent.
  Team team{};  ///< Every rank passes the same options, runs its share, and gets the whole calibration.

  /// Whether the run may change the noise before its first model call. Turn it off for a loop that cannot
  /// call `Calibration::start`.
  bool start = true;
  bool refine = true;  ///< Whether the ChF gradient refines the fitted solver after its regression.
  /// With a sketch: whether the plain sampler is also run at two and four times the steps, for the chart.
  bool chart = false;
  /// Whether the fitted solver must serve other heights and widths. It then learns no fixed layout.
  bool any_size = false;

  /// `batch`, or its default for samples of this dimension.
  [[nodiscard]] Index batch_for(Index dimension) const {
    require(batch >= 0, "batch must not be negative, got ", batch);
    return batch != 0 ? batch : std::max<Index>(1, (Index{1} << 20) / dimension);
  }

  /// `count` as the batch that is projected, or its default for samples of this dimension.
  [[nodiscard]] Index count_for(Index dimension) const {
    const Index least = std::clamp<Index>((Index{1} << 26) / dimension, min_projection_batch, 4096);
    const Index rows =
        count != 0 ? count : std::clamp<Index>((Index{1} << 21) / dimension / 4096 * 4096, least, 65536);
    require(rows >= min_projection_batch, "calibration needs at least ", min_projection_batch,
            " samples, got ", rows);
    require(rows <= (Index{1} << 32) / dimension,
            "calibration holds its whole batch in memory, which is limited to 2^32 values; got ", rows,
            " samples of ", dimension);
    return rows;
  }
};

namespace detail {

/// The plain sampler: what an outline names, completed by the defaults. Fails if that cannot be run.
inline Sampler plain_sampler(const ModelOptions& model, const RunOutline& outline) {
  require(outline.steps >= 1, "calibration needs at least one step, got ", outline.steps);
  const Solver solver = outline.solver.value_or(default_solver());
  Sampler sampler =
      outline.grid ? fit_to(model, {solver, *outline.grid}) : default_sampler(model, outline.steps, solver);
  sampler.grid.check();
  const Plan checked(sampler, model.predicts);
  return sampler;
}

enum class Stage : std::uint64_t { maps = 1, start, check, samples, long_runs };

/// Seeds for the stages of a calibration, none of which a user's later run is likely to repeat.
inline std::uint64_t stage_seed(const CalibrateOptions& options, Stage stage) {
  return options.seed ^ (static_cast<std::uint64_t>(stage) * 0x9E3779B97F4A7C15ULL);
}

}  // namespace detail
}  // namespace chardiff
