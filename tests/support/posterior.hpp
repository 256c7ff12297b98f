#pragma once

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <vector>

#include "chardiff/condition/dps.hpp"
#include "chardiff/condition/posterior.hpp"
#include "chardiff/metric/wasserstein.hpp"
#include "chardiff/model/mixture.hpp"
#include "chardiff/solver/ddim.hpp"

// Inverse problems on mixtures, whose posteriors are mixtures again. The benchmark shares this file.
namespace testing {

/// The components of p(x | y), in closed form.
inline std::vector<chardiff::Component> exact_posterior(std::vector<chardiff::Component> components,
                                                        const Eigen::MatrixXd& a, const Eigen::VectorXd& y,
                                                        double noise) {
  double highest = -HUGE_VAL;
  for (chardiff::Component& c : components) {
    const Eigen::MatrixXd cross = a * c.covariance;
    Eigen::MatrixXd spread = cross * a.transpose();
    spread.diagonal().array() += noise * noise + 1e-10;
    const Eigen::LLT<Eigen::MatrixXd> factor(spread);
    const Eigen::MatrixXd white = factor.matrixL().solve(cross);
    const Eigen::VectorXd error = factor.matrixL().solve(Eigen::MatrixXd(y - a * c.mean));
    c.weight =
        std::log(c.weight) - error.squaredNorm() / 2 - factor.matrixLLT().diagonal().array().log().sum();
    c.mean += white.transpose() * error;
    c.covariance -= white.transpose() * white;
    highest = std::max(highest, c.weight);
  }
  for (chardiff::Component& c : components) c.weight = std::exp(c.weight - highest);
  return components;
}

/// A matrix with normal entries and rows of about unit length.
inline chardiff::Batch<float> random_operator(chardiff::Index rows, chardiff::Index columns,
                                              std::uint64_t seed) {
  return chardiff::Noise{seed, chardiff::Purpose::frames}.batch<float>(rows, columns) /
         std::sqrt(static_cast<float>(columns));
}

/// A noisy measurement of one draw of the prior.
struct InverseProblem {
  std::uint64_t run_seed;  ///< For samplers, so that their errors on several problems are independent.
  chardiff::Model<float> prior;
  chardiff::Batch<float> y;
  chardiff::Observation<float> observation;
  chardiff::Mixture<float> exact;
  chardiff::Batch<float> truth = exact.draw(16384, 1000);

  InverseProblem(const chardiff::Mixture<float>& mixture, const chardiff::Batch<float>& a, double noise,
                 std::uint64_t seed, const chardiff::Schedule& schedule = chardiff::Schedule::discrete())
      : run_seed(seed + 100),
        prior(mixture.model(schedule)),
        y(chardiff::Dense<float>(a).apply(mixture.draw(1, seed)) +
          static_cast<float>(noise) * chardiff::Noise{seed}.batch<float>(1, a.rows())),
        observation(chardiff::Dense<float>(a), y, noise),
        exact(exact_posterior(mixture.components(), a.cast<double>(), y.row(0).cast<double>(), noise)) {}

  [[nodiscard]] double distance(const chardiff::Batch<float>& x) const {
    return chardiff::sliced_wasserstein(x, truth, 32);
  }

  /// The distance that DPS reaches at 50 steps with the best of these step sizes.
  [[nodiscard]] double tuned_dps(chardiff::Index count, const std::vector<double>& steps,
                                 chardiff::Spacing spacing = chardiff::Spacing::quadratic) const {
    const chardiff::Sampler ddpm{chardiff::Ddim{.eta = 1},
                                 make_grid(prior.schedule(), {.steps = 50, .spacing = spacing})};
    double best = HUGE_VAL;
    for (const double step : steps) {
      const chardiff::Dps<float> dps{observation, step};
      best = std::min(
          best, distance(sample(prior, ddpm, {.count = count, .seed = run_seed, .guide = dps}).samples));
    }
    return best;
  }
};

}  // namespace testing
