#pragma once

#include <algorithm>
#include <cmath>

#include "chardiff/model/model.hpp"
#include "chardiff/ode/integrate.hpp"
#include "chardiff/schedule/grid.hpp"

namespace chardiff::detail {

/// A model's probability flow as an ordinary differential equation. With r = sigma / alpha, its time is
/// log r and its state is u = x / (alpha sqrt(1 + r^2)), which is of one size at every level. Then
/// du/dt = u / (1 + r^2) - D / sqrt(1 + r^2), where D is the estimate of x0.
template <class Scalar>
class ProbabilityFlow {
 public:
  /// A longer step could pass over the levels at which modes part, and see no error.
  static constexpr double longest_step = 2;

  const Grid ends;  ///< The noisiest level and the least noisy.
  Index evaluations = 0;
  Batch<Scalar> x;      ///< At the latest model call.
  Batch<Scalar> clean;  ///< Likewise.

  /// For samples whose indices begin at `first`.
  ProbabilityFlow(const Model<Scalar>& model, double tolerance, Index first)
      : ends(Grid::from_ratios(model.schedule(),
                               {std::min(model.schedule().ratio(model.schedule().last_time), 1e4),
                                model.schedule().ratio(model.schedule().first_time)})),
        model_(model),
        tolerance_(tolerance),
        first_(first) {
    require(tolerance >= 1e-10 && tolerance <= 0.5, "the tolerance must be between 1e-10 and 0.5, got ",
            tolerance);
    require(!model.options().integer_time,
            "the probability flow needs the model between its timesteps, but it takes only whole ones");
  }

  [[nodiscard]] double top() const { return -ends.levels[0].lambda(); }
  [[nodiscard]] double bottom() const { return -ends.levels[1].lambda(); }

  [[nodiscard]] Query query(double time) {
    return {time >= top()      ? ends.levels[0]
            : time <= bottom() ? ends.levels[1]
                               : model_.schedule().at_ratio(std::exp(time)),
            first_, &evaluations};
  }

  /// x over u.
  static double scale(const Level& level) { return std::hypot(level.alpha, level.sigma); }

  /// One model call. Any columns beyond the model's dimension are left alone.
  void slope(double time, const Batch<double>& u, Batch<double>& out) {
    const Query level = query(time);
    const double size = scale(level);
    const double signal = level.alpha / size;
    x.resize(u.rows(), model_.dimension());
    for_entries(x.rows(), x.cols(), [&](Index i, Index j) { x(i, j) = static_cast<Scalar>(size * u(i, j)); });
    clean = model_.denoise(x, level);
    for_entries(x.rows(), x.cols(),
                [&](Index i, Index j) { out(i, j) = signal * (signal * u(i, j) - clean(i, j)); });
  }

  /// The worst sample's error over the tolerance, relative to its own size and the noise's.
  [[nodiscard]] double excess(double time, const Batch<double>& u, const Batch<double>& error) const {
    const Index size = model_.dimension();
    const double noise = static_cast<double>(size) / (1 + std::exp(-2 * time));
    double worst = 0;
    for (Index i = 0; i < u.rows(); ++i)
      worst =
          std::max(worst, dot(&error(i, 0), &error(i, 0), size) / (noise + dot(&u(i, 0), &u(i, 0), size)));
    return std::sqrt(worst) / tolerance_;
  }

 private:
  const Model<Scalar>& model_;
  double tolerance_;
  Index first_;
};

}  // namespace chardiff::detail
