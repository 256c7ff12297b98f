#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "chardiff/calibrate/options.hpp"
#include "chardiff/fit/levels.hpp"
#include "chardiff/fit/refine.hpp"

namespace chardiff::detail {

/// Beyond this a long run has nothing to teach a solver.
inline constexpr int max_fitted_steps = 32;

/// Why long runs cannot improve on what an outline names. Empty if they can.
inline std::string nothing_to_fit(const ModelOptions& model, const RunOutline& outline) {
  if (outline.steps > max_fitted_steps)
    return text("a long run has nothing to teach beyond ", max_fitted_steps, " steps");
  if (!outline.solver || !(outline.grid || Plan(plain_sampler(model, outline), model.predicts).stochastic()))
    return {};
  return text(
      outline.grid ? "the solver and the grid are both named" : "the named solver draws noise of its own",
      ", so long runs cannot improve it. For maps, pass a sketch: of the data, or from sketch_model");
}

/// The sizes of a calibration, and what they cost. All are settled before any model call.
struct Budget {
  int long_steps = tuning::long_steps;
  Index runs = 0;     ///< Long runs.
  Index fitted = 0;   ///< The first of those, which a solver is fitted to.
  Index batch = 0;    ///< With a sketch: the samples that maps are fitted to.
  Index checked = 0;  ///< The runs of the check.
  Index cost = 0;     ///< In answers of the model for one sample.

  Budget(const ModelOptions& model, const std::vector<RunOutline>& outlines, bool sketched,
         const CalibrateOptions& options) {
    const Index dimension = model.shape.dimension();
    const auto holding = [&](int power) { return (Index{1} << power) / dimension; };
    // A large sample holds more to learn from, and fewer of them show a difference.
    fitted = runs = !sketched && options.count != 0 ? options.count : std::clamp<Index>(holding(20), 32, 256);
    require(runs >= 8, "the fitted solver needs at least 8 long runs, got ", runs);
    checked = std::max({runs / 8, Index{8}, std::min({4 * runs, holding(13), Index{256}})});
    if (sketched) {
      batch = options.count_for(dimension);
      fitted = std::clamp<Index>(batch / 8, 32, fitted);
      runs = std::min(batch, std::clamp<Index>(holding(18), fitted, 16384));
      checked = std::max(std::min(batch, std::clamp<Index>(holding(21), 1024, 32768)),
                         std::min<Index>(8192, holding(17)));
    }
    least_few_ = holding(12);
    held_ = std::min(fitted, held_runs(dimension));
    if (!options.validate) checked = 0;

    for (const RunOutline& outline : outlines) {
      if (!sketched && !nothing_to_fit(model, outline).empty()) continue;
      const int steps = outline.steps;
      if (steps <= max_fitted_steps) long_steps = std::max(long_steps, tuning::long_steps * steps / 10);
      const Index search = outline.grid && !outline.part_way ? 0 : LevelSearch::trials(steps) * few(steps);
      const Index fit =
          outline.solver ? 0 : few(steps) + held_ + (options.refine ? 2 * refining_passes * fitted : 0);
      // The plain sampler usually runs at three more lengths before it does as well.
      cost += steps * (search + fit + batch + checked * (sketched ? 2 : 8)) + (sketched ? 3 * checked : 0);
    }
    require(runs <= (Index{1} << 36) / dimension / long_steps,
            "the long runs are limited to 2^36 values; got ", runs, " runs of ", long_steps, " steps of ",
            dimension, ", so give a smaller count, or none");
    if (cost > 0) cost += long_steps * (runs + (sketched ? 0 : 2 * checked));
  }

  /// The first of the fitted runs, on which levels are tried. Shorter runs can afford more, and need them.
  [[nodiscard]] Index few(int steps) const {
    return std::clamp<Index>(std::max(fitted / std::min(steps, 10), least_few_), 4,
                             std::min<Index>(held_, 64));
  }

 private:
  Index least_few_ = 0;
  Index held_ = 0;
};

}  // namespace chardiff::detail
