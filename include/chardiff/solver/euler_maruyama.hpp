#pragma once

#include "chardiff/solver/context.hpp"

namespace chardiff {

/// Euler-Maruyama on the reverse SDE (Song et al. 2021). One model call for each step. A step to clean data
/// returns the estimate of x0.
struct EulerMaruyama {
  static constexpr const char* name = "euler-maruyama";
  [[nodiscard]] static int order() { return 1; }
  static void settings(auto /*visit*/) {}

  static void step(Context& context, const Move& move) {
    const auto answer = context.denoise(move.from);
    if (move.to.sigma == 0) return context.move_to(answer.clean);
    require(move.from.alpha > 0, "the reverse SDE has no finite step from alpha = 0: set a finite sigma_max");
    const double diffusion = context.schedule().diffusion(move.from, move.to);
    context.move_to((1 + std::log(move.to.alpha / move.from.alpha)) * context.x() -
                    diffusion / move.from.sigma * answer.noise + context.noise(std::sqrt(diffusion)));
  }
};

}  // namespace chardiff
