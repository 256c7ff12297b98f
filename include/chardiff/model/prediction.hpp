#pragma once

#include <cmath>

#include "chardiff/core/level.hpp"
#include "chardiff/core/names.hpp"

namespace chardiff {

/// What a model's output stands for.
enum class Prediction {
  noise,  ///< epsilon.
  score,  ///< -epsilon / sigma.
  clean,  ///< x0.
  v,      ///< alpha epsilon - sigma x0 (Salimans and Ho 2022), with (alpha, sigma) scaled to unit length.
  flow,   ///< epsilon - x0, the velocity of flow matching.
  edm,    ///< The output of the network inside EDM's preconditioning, on `Schedule::edm`.
};

inline Names<Prediction> prediction_names() {
  return {"prediction",
          {{"noise", Prediction::noise},
           {"score", Prediction::score},
           {"x0", Prediction::clean},
           {"clean", Prediction::clean},
           {"v", Prediction::v},
           {"flow", Prediction::flow},
           {"edm", Prediction::edm}}};
}

/// An estimate of x0 is `state * x + output * (the model's output)`.
struct Conversion {
  double state;
  double output;
};

/// Every prediction is p x0 + q epsilon, and x = alpha x0 + sigma epsilon: two equations for x0.
inline Conversion conversion(Prediction prediction, const Level& level) {
  if (prediction == Prediction::clean) return {0, 1};
  if (prediction == Prediction::edm) {
    require(level.sigma < 1 && level.alpha > 0, "edm prediction needs an EDM schedule");
    const double signal = 1 - level.sigma * level.sigma;  // Alpha times the data's deviation, squared.
    return {signal / level.alpha, level.sigma * std::sqrt(signal) / level.alpha};
  }
  const double length = std::hypot(level.alpha, level.sigma);
  const double p = prediction == Prediction::v      ? -level.sigma / length
                   : prediction == Prediction::flow ? -1
                                                    : 0;
  const double q = prediction == Prediction::v       ? level.alpha / length
                   : prediction == Prediction::score ? -1 / level.sigma
                                                     : 1;
  const double determinant = level.alpha * q - level.sigma * p;
  require(
      determinant != 0,
      "noise or score prediction (prediction_type epsilon) says nothing about the data at zero terminal "
      "SNR (rescale_betas_zero_snr, alpha = 0): use v prediction, or start the grid at a finite sigma_max");
  return {q / determinant, -level.sigma / determinant};
}

}  // namespace chardiff
