#pragma once

#include <cmath>
#include <complex>
#include <vector>

#include "chardiff/chf/ecf.hpp"
#include "chardiff/io/mixture.hpp"

// Distributions whose every property is known.
namespace testing {

using chardiff::Batch;
using chardiff::Component;
using chardiff::Index;

template <class Scalar>
chardiff::Mixture<Scalar> example_mixture(const std::string& name) {
  return chardiff::io::read_mixture<Scalar>(CHARDIFF_SOURCE_DIR "/examples/models/" + name + ".json");
}

/// A mixture's characteristic function, in closed form.
inline chardiff::ChfValues mixture_chf(const std::vector<Component>& components, const Batch<double>& u) {
  chardiff::ChfValues values = chardiff::ChfValues::Zero(u.rows());
  for (Index k = 0; k < u.rows(); ++k) {
    for (const Component& c : components) {
      const double spread = u.row(k).lazyProduct(c.covariance).dot(u.row(k));
      values[k] += std::polar(c.weight * std::exp(-spread / 2), c.mean.dot(u.row(k)));
    }
  }
  return values;
}

/// Exact draws of the state at a level.
template <class Scalar>
Batch<Scalar> noised(const chardiff::Mixture<Scalar>& mixture, const chardiff::Level& level, Index count,
                     std::uint64_t seed = 0) {
  return static_cast<Scalar>(level.alpha) * mixture.draw(count, seed) +
         static_cast<Scalar>(level.sigma) * chardiff::Noise{seed}.batch<Scalar>(count, mixture.dimension());
}

inline Component round_mode(double weight, const Eigen::VectorXd& mean, double deviation) {
  return {weight, mean, deviation * deviation * Eigen::MatrixXd::Identity(mean.size(), mean.size())};
}

/// Eight narrow modes on a circle.
inline std::vector<Component> ring() {
  std::vector<Component> modes(8);
  for (int k = 0; k < 8; ++k) {
    modes[k] = round_mode(1, Eigen::Vector2d(std::cos(k * M_PI / 4), std::sin(k * M_PI / 4)), 0.02);
  }
  return modes;
}

/// Three modes on a tilted plane of thickness 0.001 in eight dimensions.
inline std::vector<Component> thin_plane() {
  Batch<double> axes = chardiff::Noise{5}.batch<double>(2, 8);
  chardiff::detail::orthonormalise<double>(axes);
  std::vector<Component> modes;
  for (const auto& [a, b] : {std::pair{1.0, 0.0}, {-0.7, 0.6}, {-0.2, -1.0}}) {
    modes.push_back(round_mode(1, (a * axes.row(0) + b * axes.row(1)).transpose(), 0.001));
    modes.back().covariance += 0.06 * axes.transpose().lazyProduct(axes);
  }
  return modes;
}

/// Two modes in the first two of six coordinates. The others all but never leave `value`.
inline std::vector<Component> constant_coordinates(double value, double thickness) {
  std::vector<Component> modes;
  for (const double side : {-1.0, 1.0}) {
    Eigen::VectorXd mean = Eigen::VectorXd::Constant(6, value);
    mean.head(2) << side, side / 2;
    modes.push_back(round_mode(3 + side, mean, thickness));
    modes.back().covariance.diagonal().head(2) << 0.05, 0.1;
  }
  return modes;
}

inline std::vector<Component> sparse_bits(double share = 0.05) {
  std::vector<Component> modes;
  for (int bits = 0; bits < 16; ++bits) {
    const Eigen::VectorXd mean = Eigen::VectorXd::NullaryExpr(4, [&](Index j) { return (bits >> j) & 1; });
    modes.push_back(round_mode(std::pow(share / (1 - share), mean.sum()), mean, 0.01));
  }
  return modes;
}

inline std::vector<Component> heavy_tails() {
  return {round_mode(0.98, Eigen::VectorXd::Zero(4), 0.2), round_mode(0.02, Eigen::VectorXd::Zero(4), 5)};
}

inline std::vector<Component> rare_mode() {
  return {round_mode(0.995, Eigen::Vector2d(0, 0), 0.5), round_mode(0.005, Eigen::Vector2d(3, 1), 0.02)};
}

/// The share of samples that are far from every mode: less likely than all but 0.1% of exact draws, by a
/// margin of 4 in the log density.
template <class Scalar>
double share_off(const chardiff::Mixture<Scalar>& mixture, const Batch<Scalar>& x) {
  Eigen::VectorXd exact = mixture.log_density(mixture.draw(4000, 77));
  std::nth_element(exact.begin(), exact.begin() + 4, exact.end());
  return (mixture.log_density(x).array() < exact[4] - 4).template cast<double>().mean();
}

}  // namespace testing
