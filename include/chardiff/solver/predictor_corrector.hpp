#pragma once

#include "chardiff/solver/context.hpp"

namespace chardiff {

/// A DDPM step followed by Langevin steps at the new level (Song et al. 2021). One model call for each.
struct PredictorCorrector {
  int corrections = 1;
  /// Sets the Langevin step size, 2 (snr sigma)^2. The paper uses the batch's mean score norm in place of
  /// 1 / sigma, which would make a sample depend on the others in its batch.
  double snr = 0.16;

  static constexpr const char* name = "predictor-corrector";
  [[nodiscard]] static int order() { return 1; }

  void settings(auto visit) {
    visit("corrections", corrections);
    visit("snr", snr);
  }

  void step(Context& context, const Move& move) const {
    require(corrections >= 0 && corrections <= 100, "corrections must be between 0 and 100, got ",
            corrections);
    require(snr > 0 && snr < 1, "snr must be between 0 and 1, got ", snr);
    context.advance(move, context.denoise(move.from).clean, 1);
    for (int i = 0; i < corrections && move.to.sigma > 0; ++i) {
      const Sum noise = context.denoise(move.to).noise;
      context.move_to(context.x() - 2 * snr * snr * move.to.sigma * noise +
                      context.noise(2 * snr * move.to.sigma));
    }
  }
};

}  // namespace chardiff
