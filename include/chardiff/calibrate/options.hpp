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
  /// The number of long runs: by default 256, and down to 32 for large samples. Where maps are fitted, the
  /// size of their batch instead: by default 4,096, up to 65,536 in few dimensions and down to 256 in many.
  Index count = 0;
  /// The most samples that the model is given at once. By default about a million values' worth.
  Index batch = 0;
  std::uint64_t seed = 0;
  bool validate = true;  ///< Whether candidates are judged. If not, only the likeliest is made.
  Reporter reporter{};
  Team team{};  ///< Every rank passes the same options, runs its share, and gets the whole calibration.

  /// Whether the fitted solver may change the noise before its first model call. Turn it off for a loop that
  /// cannot call `Calibration::start`.
  bool start = true;
  bool refine = true;  ///< Whether the ChF gradient refines the fitted solver after its regression.
  /// Whether another solver may replace the one that was named, if that does worse even with maps. Turn it
  /// off for a loop that runs a solver of your own.
  bool replace = true;
  /// Whether a plain sampler is also judged at two and four times the steps, for the report's chart. Against
  /// long runs that is done anyway, as far as `worth` needs.
  bool chart = false;

  static constexpr Index min_long_runs = 8;

  /// `batch`, or its default for samples of this dimension.
  [[nodiscard]] Index batch_for(Index dimension) const {
    require(batch >= 0, "batch must not be negative, got ", batch);
    return batch != 0 ? batch : std::max<Index>(1, (Index{1} << 20) / dimension);
  }

  /// The number of long runs of this many steps. A large sample holds more to learn from.
  [[nodiscard]] Index long_runs_for(Index dimension, int steps, bool with_maps) const {
    const Index usual = std::clamp<Index>((Index{1} << 20) / dimension, 32, 256);
    const Index runs = count == 0 ? usual : with_maps ? std::clamp<Index>(count / 8, 32, usual) : count;
    require(runs >= min_long_runs, "the fitted solver needs at least ", min_long_runs, " long runs, got ",
            runs);
    require(runs <= (Index{1} << 32) / dimension / steps,
            "calibration holds its long runs in memory, which is limited to 2^32 values; got ", runs,
            " runs of ", steps, " steps of ", dimension, ", so give a smaller count, or none");
    return runs;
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

/// What an outline names, completed by the defaults. Fails, before any model call, if that cannot be run.
template <class Scalar>
std::optional<Sampler> named_sampler(const Model<Scalar>& model, const RunOutline& outline) {
  const Solver solver = outline.solver.value_or(default_solver());
  const Sampler sampler = outline.grid ? fit_to(model, {solver, *outline.grid})
                                       : default_sampler(model.options(), outline.steps, solver);
  if (!outline.solver && !outline.grid) return std::nullopt;
  sampler.grid.check();
  const Plan checked(sampler, model.options().predicts);
  return sampler;
}

enum class Stage : std::uint64_t { maps = 1, start, judge, samples, long_runs = 6 };

/// Seeds for the stages of a calibration, none of which a user's later run is likely to repeat.
inline std::uint64_t stage_seed(const CalibrateOptions& options, Stage stage) {
  return options.seed ^ (static_cast<std::uint64_t>(stage) * 0x9E3779B97F4A7C15ULL);
}

}  // namespace detail
}  // namespace chardiff
