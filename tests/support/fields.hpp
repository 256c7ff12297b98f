#pragma once

#include <algorithm>
#include <cmath>

#include "chardiff/precompiled.hpp"

// Exact models of images, signals and video, for the fitted solver.
namespace testing {

/// The C library's was the largest cost of these models.
inline double quick_tanh(double x) { return 1 - 2 / (std::exp(std::clamp(2 * x, -60.0, 60.0)) + 1); }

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
        const double variance = 0.09 + (ratio / scale) * (ratio / scale);
        const double tone = offset + 0.6 * quick_tanh(0.6 * (y / scale - offset) / variance);
        return scale * (tone + 0.09 / variance * (y / scale - tone));
      });
}

/// The exact estimate of x0 for values that are m + a or m - a, plus noise of deviation s.
inline double two_modes(double y, double ratio, double m, double a, double s) {
  const double variance = s * s + ratio * ratio;
  const double tone = m + a * quick_tanh(a * (y - m) / variance);
  return tone + s * s / variance * (y - tone);
}

inline chardiff::Model<float> two(chardiff::ModelOptions options, double m = 0, double a = 0.6,
                                  double s = 0.3) {
  return elementwise<float>(std::move(options),
                            [=](double y, double ratio, auto...) { return two_modes(y, ratio, m, a, s); });
}

/// A very long run of a model, from noise that no calibration has seen.
class Truth {
 public:
  explicit Truth(chardiff::Model<float> model, chardiff::Index count = 128)
      : model_(std::move(model)), fresh_{.count = count, .seed = 9} {
    using namespace chardiff;
    const Grid fine = make_grid(model_.schedule(), {.steps = 200, .spacing = Spacing::log_snr});
    ends_ = sample(model_, {UniPc{.points = 3}, fine}, fresh_).samples;
  }

  /// The root mean square distance of a sampler or a calibration from it, over the data's deviation.
  template <class Run>
  [[nodiscard]] double error(const Run& run) const {
    return (sample(model_, run, fresh_).samples - ends_).norm() /
           (ends_.array() - ends_.mean()).matrix().norm();
  }

  /// That of one over that of another.
  template <class Run>
  [[nodiscard]] double ratio(const Run& run, const chardiff::Sampler& plain) const {
    return error(run) / error(plain);
  }

 private:
  chardiff::Model<float> model_;
  chardiff::SampleOptions<float> fresh_;
  chardiff::Batch<float> ends_;
};

/// Images of independent pixels, a share of them 1 and the rest -1.
struct Bits {
  chardiff::Shape shape;
  double share;

  [[nodiscard]] chardiff::Model<float> model() const {
    const auto bias = static_cast<float>(std::log(share / (1 - share)) / 2);
    return {[bias](chardiff::ConstView<float> x, const chardiff::Level& level, chardiff::View<float> out) {
              out = (x.array() * static_cast<float>(level.alpha / level.sigma / level.sigma) + bias).tanh();
            },
            {shape, chardiff::Prediction::clean}};
  }

  [[nodiscard]] chardiff::Batch<float> draw(chardiff::Index count, std::uint64_t seed) const {
    const auto bound = static_cast<float>(chardiff::Noise::normal(share));
    return 2 * (chardiff::Noise{seed}.batch<float>(count, shape.dimension()).array() < bound).cast<float>() -
           1;
  }

  /// The share of images with a pixel that is off by over a half.
  static double off_share(const chardiff::Batch<float>& x) {
    return ((x.array().abs() - 1).abs() > 0.5F).rowwise().any().cast<double>().mean();
  }
};

/// Each value is N(0, deviation^2).
inline chardiff::Model<float> normal(const chardiff::Shape& shape, double deviation) {
  return {[variance = deviation * deviation](chardiff::ConstView<float> x, const chardiff::Level& level,
                                             chardiff::View<float> out) {
            out = x * static_cast<float>(level.alpha * variance /
                                         (level.alpha * level.alpha * variance + level.sigma * level.sigma));
          },
          {shape, chardiff::Prediction::clean}};
}

/// A prompt's mean in one coordinate.
inline double prompt_mean(chardiff::Index prompt, chardiff::Index j) {
  const double key = static_cast<double>(prompt % 997) + 1.5;
  return std::sin(key * key * (1 + 0.37 * static_cast<double>(j)));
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
