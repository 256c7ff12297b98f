#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "chardiff/sample.hpp"
#include "chardiff/schedule/spacing.hpp"
#include "chardiff/solver/catalogue.hpp"
#include "support/check.hpp"

namespace testing {

/// Data whose coordinates are independent normals. Its denoiser is affine, and its flow has a closed form.
struct Gaussian {
  double mean = 0.4;
  double deviation = 0.7;

  /// The standard deviation of the state.
  [[nodiscard]] double spread(const chardiff::Level& level) const {
    return std::hypot(level.alpha * deviation, level.sigma);
  }

  /// The probability flow keeps each sample's z-score.
  [[nodiscard]] chardiff::Batch<double> state(const chardiff::Level& level,
                                              const chardiff::Batch<double>& z) const {
    return level.alpha * mean + spread(level) * z.array();
  }

  /// The exact model. It predicts x0, the noise or v, and adds its calls to `calls`.
  template <class Scalar = double>
  [[nodiscard]] chardiff::Model<Scalar> model(const chardiff::Schedule& schedule,
                                              chardiff::Index dimension = 3,
                                              chardiff::Prediction predicts = chardiff::Prediction::clean,
                                              std::vector<chardiff::Level>* calls = nullptr) const {
    using namespace chardiff;
    const auto predict = [*this, predicts, calls](ConstView<Scalar> x, const Level& level, View<Scalar> out) {
      if (calls != nullptr) calls->push_back(level);
      const double variance = std::pow(spread(level), 2);
      for (Index i = 0; i < x.size(); ++i) {
        const double pull = (x.data()[i] - level.alpha * mean) / variance;
        const double clean = mean + level.alpha * deviation * deviation * pull;
        const double noise = level.sigma * pull;
        const double v = (level.alpha * noise - level.sigma * clean) / std::hypot(level.alpha, level.sigma);
        out.data()[i] = static_cast<Scalar>(predicts == Prediction::clean   ? clean
                                            : predicts == Prediction::noise ? noise
                                                                            : v);
      }
    };
    return {predict, {.shape = {dimension}, .predicts = predicts, .schedule = schedule}};
  }
};

/// Every solver of the catalogue once, and the settings that take other paths.
inline std::vector<chardiff::Solver> all_solvers() {
  using namespace chardiff;
  std::vector<Solver> all{Ddim{.eta = 0.5},
                          Heun{.churn = 4},
                          Dpmpp{.midpoint = false},
                          UniPc{.points = 1},
                          UniPc{.bh1 = true},
                          UniPc{.points = 3, .taper = false},
                          Pndm{.heun_start = true, .extrapolate_v = true}};
  for (const auto& [name, make] : solver_names().entries) {
    if (std::find(all.begin(), all.end(), make({})) == all.end()) all.push_back(make({}));
  }
  return all;
}

inline bool is_stochastic(const chardiff::Solver& solver) {
  using namespace chardiff;
  return Plan({solver, make_grid(Schedule::ve(), {.steps = 3})}, Prediction::clean).stochastic();
}

/// Even in log-SNR between two values of sigma / alpha, with no step to clean data.
inline chardiff::Grid open_grid(const chardiff::Schedule& schedule, int steps, double high = 10,
                                double low = 0.1) {
  std::vector<double> ratios;
  for (int i = 0; i <= steps; ++i) ratios.push_back(high * std::pow(low / high, 1.0 * i / steps));
  return chardiff::Grid::from_ratios(schedule, ratios);
}

}  // namespace testing
