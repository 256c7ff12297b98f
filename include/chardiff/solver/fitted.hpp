#pragma once

#include <memory>

#include "chardiff/band/tile_run.hpp"
#include "chardiff/solver/context.hpp"

namespace chardiff {

/// The solver that `calibrate` fits to a model's own long runs: a multistep method whose weights differ by
/// band and by pixel. One model call for each step. It runs only on the grid that it was fitted on.
struct Fitted {
  std::shared_ptr<const detail::FittedTable> table;

  static constexpr const char* name = "fitted";
  /// It has one grid, and so no order of convergence.
  [[nodiscard]] static int order() { return 0; }

  void settings(auto /*visit*/) {}

  /// A Solver keeps these, so that only a program that makes a fitted solver compiles its kernels.
  template <class Scalar>
  static constexpr auto begin_run = &detail::make_fitted_run<Scalar>;

  void step(Context& context, const Move& move) const {
    const std::vector<Level>& levels = table->levels;
    require(move.steps + 1 == std::ssize(levels) &&
                detail::nearly_equal(move.from.ratio(), levels[move.step].ratio()) &&
                detail::nearly_equal(move.to.ratio(), levels[move.step + 1].ratio()),
            "the solver was fitted on another grid: use the calibration's own");
    context.move_by(table, move, context.denoise(move.from).clean);
  }
};

}  // namespace chardiff
