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

}  // namespace detail
}  // namespace chardiff
