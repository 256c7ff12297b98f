#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "chardiff/guide/projection.hpp"
#include "chardiff/solver/solver.hpp"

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
  /// For the fitted solver, the number of long runs: by default 256, and down to 32 for large samples. For
  /// maps, the size of the one batch that is projected: by default 4,096, and up to 65,536 in few dimensions.
  Index count = 0;
  /// The most samples that the model is given at once. By default about a million values' worth.
  Index batch = 0;
  std::uint64_t seed = 0;
  bool validate = true;
  Reporter reporter{};
  Team team{};  ///< Every rank passes the same options, runs its share, and gets the whole calibration.

  /// Whether the fitted solver may change the noise before its first model call. Turn it off for a loop that
  /// cannot call `Calibration::start`.
  bool start = true;
  bool refine = true;  ///< Whether the ChF gradient refines the fitted solver after its regression.

  static constexpr Index min_long_runs = 8;

  /// `batch`, or its default for samples of this dimension.
  [[nodiscard]] Index batch_for(Index dimension) const {
    require(batch >= 0, "batch must not be negative, got ", batch);
    return batch != 0 ? batch : std::max<Index>(1, (Index{1} << 20) / dimension);
  }

  /// `count` as long runs of this many steps, or its default. A large sample holds more to learn from.
  [[nodiscard]] Index long_runs_for(Index dimension, int steps) const {
    const Index runs = count != 0 ? count : std::clamp<Index>((Index{1} << 20) / dimension, 32, 256);
    require(runs >= min_long_runs, "the fitted solver needs at least ", min_long_runs, " long runs, got ",
            runs);
    require(runs <= (Index{1} << 32) / dimension / steps,
            "calibration holds its long runs in memory, which is limited to 2^32 values; got ", runs,
            " runs of ", steps, " steps of ", dimension, ", so give a smaller count, or none");
    return runs;
  }

  /// `count` as the batch that is projected, or its default for samples of this dimension.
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

}  // namespace detail
}  // namespace chardiff
