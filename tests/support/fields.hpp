#pragma once

#include <cmath>

#include "chardiff/calibrate/calibrate.hpp"

// Exact models of images, signals and video, for the fitted solver.
namespace testing {

/// The model of an elementwise denoiser `clean(y, ratio, sample, coordinate)`, where y = x / alpha.
template <class Scalar, class Clean>
chardiff::Model<Scalar> elementwise(chardiff::ModelOptions options, Clean clean) {
  using namespace chardiff;
  const auto predict = [clean, predicts = options.predicts](ConstView<Scalar> x, const Query& query,
                                                            View<Scalar> out) {
    const Conversion weights = conversion(predicts, query);
    const double alpha = std::max(query.alpha, 1e-12);
    for (Index i = 0; i < x.rows(); ++i) {
      for (Index j = 0; j < x.cols(); ++j) {
        const double estimate =
            clean(x(i, j) / alpha, query.sigma / alpha, query.condition(query.first + i), j);
        out(i, j) = static_cast<Scalar>((estimate - weights.state * x(i, j)) / weights.output);
      }
    }
  };
  return {predict, std::move(options)};
}

/// Each value is `scale` times N(-0.6, 0.3^2) or N(0.6, 0.3^2), plus an offset that depends on where it is.
template <class Scalar>
chardiff::Model<Scalar> two_tones(chardiff::ModelOptions options, double scale = 1) {
  return elementwise<Scalar>(
      std::move(options), [scale](double y, double ratio, chardiff::Index, chardiff::Index j) {
        const double offset = 0.3 * std::sin(0.05 * static_cast<double>(j));
        const double variance = 0.09 + std::pow(ratio / scale, 2);
        const double tone = offset + 0.6 * std::tanh(0.6 * (y / scale - offset) / variance);
        return scale * (tone + 0.09 / variance * (y / scale - tone));
      });
}

/// A prompt's mean in one coordinate.
inline double prompt_mean(chardiff::Index prompt, chardiff::Index j) {
  return std::sin(std::pow(static_cast<double>(prompt % 997) + 1.5, 2) * (1 + 0.37 * static_cast<double>(j)));
}

/// Given a prompt, each value is N(its mean, 0.3^2). Samples take `count` prompts in turn, from `first` on.
inline chardiff::Model<float> prompted(chardiff::ModelOptions options, chardiff::Index count,
                                       chardiff::Index first = 0) {
  return elementwise<float>(std::move(options),
                            [=](double y, double ratio, chardiff::Index sample, chardiff::Index j) {
                              const double mean = prompt_mean(first + sample % count, j);
                              return mean + 0.09 / (0.09 + ratio * ratio) * (y - mean);
                            });
}

}  // namespace testing
