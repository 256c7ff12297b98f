#pragma once

#include "chardiff/solver/context.hpp"

namespace chardiff {

/// DDIM (Song et al. 2021). One model call for each step. With eta = 0 it is also Euler's method, and with
/// eta = 1 it is DDPM (Ho et al. 2020) and ancestral Euler.
struct Ddim {
  /// The variance of the fresh noise.
  enum class Variance {
    small,          ///< That of the posterior given x0, times eta^2.
    large,          ///< That of the forward step.
    learned_range,  ///< Between those two, as the model says (Nichol and Dhariwal 2021).
    learned,        ///< The model's variance channels as they are.
  };

  double eta = 0;                       ///< From 0 (deterministic) to 1.
  Variance variance = Variance::small;  ///< Any other needs eta = 1.
  /// Keep the noise estimate from before x0 was clipped, as diffusers' DDIMScheduler does.
  bool unclipped_noise = false;

  static constexpr const char* name = "ddim";
  [[nodiscard]] static int order() { return 1; }

  void settings(auto visit) {
    visit("eta", eta);
    visit("variance", variance);
    visit("unclipped_noise", unclipped_noise);
  }

  void step(Context& context, const Move& move) const {
    require(eta >= 0 && eta <= 1, "eta must be between 0 and 1, got ", eta);
    require(variance >= Variance::small && variance <= Variance::learned, "variance must be 0, 1, 2 or 3");
    require(variance == Variance::small || eta == 1, "large and learned variances need eta = 1");
    const auto answer = context.denoise(move.from);
    const double renewed = eta == 0 ? 0 : eta * eta * (1 - move.rho() * move.rho());
    const Sum mean =
        move.to.alpha * answer.clean +
        move.to.sigma * std::sqrt(1 - renewed) * (unclipped_noise ? answer.unclipped_noise : answer.noise);
    const double small = move.to.sigma * move.to.sigma * renewed;
    const double large = move.from.sigma * move.from.sigma * renewed;
    if (variance == Variance::small || move.to.sigma == 0) {
      context.move_to(mean + context.noise(std::sqrt(small)));
    } else if (variance == Variance::large) {
      context.move_to(mean + context.noise(std::sqrt(large)));
    } else {
      context.move_to(mean + context.noise({variance == Variance::learned_range, small, large}));
    }
  }
};

}  // namespace chardiff
