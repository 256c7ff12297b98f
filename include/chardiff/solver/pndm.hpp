#pragma once

#include <algorithm>

#include "chardiff/solver/context.hpp"

namespace chardiff {

/// DDIM with the noise estimate extrapolated by Adams-Bashforth weights: iPNDM (Zhang and Chen 2023) or,
/// with a Heun step first, PLMS (Liu et al. 2022). One model call for each step, and one more for that start.
/// The weights assume even steps, so it suits grids that are even in time.
struct Pndm {
  bool heun_start = false;
  bool euler_final = true;  ///< Do not extrapolate in a step to clean data.

  static constexpr const char* name = "pndm";
  /// The weights are of fourth order, but they ignore how the noise's share changes within a step.
  [[nodiscard]] static int order() { return 2; }

  void settings(auto visit) {
    visit("heun_start", heun_start);
    visit("euler_final", euler_final);
  }

  void step(Context& context, const Move& move) const {
    static constexpr double weights[4][4] = {
        {1}, {3. / 2, -1. / 2}, {23. / 12, -16. / 12, 5. / 12}, {55. / 24, -59. / 24, 37. / 24, -9. / 24}};
    const auto answer = context.denoise(move.from);
    context.remember(move.from, answer.noise);
    const int used = move.to.sigma == 0 && euler_final ? 1 : std::max(1, context.finite_history(4));
    // How far the state moves for a change in the noise estimate.
    const double reach = move.to.sigma - move.to.alpha * move.from.ratio();
    Sum change;
    for (int age = 1; age < used; ++age) {
      change += reach * weights[used - 1][age] * (context.past(age).value - context.past(0).value);
    }
    context.move_to(move.to.alpha * answer.clean + move.to.sigma * answer.noise + change);
    if (!heun_start || move.step > 0 || move.steps == 1 || !move.finite()) return;
    const Sum second = context.denoise(move.to).noise;
    context.move_to(context.x() + reach / 2 * (second - context.past(0).value));
  }
};

}  // namespace chardiff
