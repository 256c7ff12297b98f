#pragma once

#include <cmath>
#include <cstdint>

#include "chardiff/chf/waves.hpp"
#include "chardiff/core/decompose.hpp"
#include "chardiff/core/moments.hpp"
#include "chardiff/core/noise.hpp"

namespace chardiff {

/// How frequencies are drawn. Each is N(0, scale^2 I); the last two spread them more evenly.
enum class Design {
  gaussian,      ///< Independently.
  orthogonal,    ///< In blocks of d orthogonal directions (Yu et al. 2016).
  quasi_random,  ///< From a randomly shifted Kronecker sequence. Helps in a few dimensions only.
};

struct FrequencyOptions {
  Index count = 128;
  double scale = 1;
  Design design = Design::gaussian;
  std::uint64_t seed = 0;
};

namespace detail {

/// Turns rows of normal noise into a Kronecker sequence, shifted by the first row and made normal again.
template <class Scalar>
void make_quasi_random(View<Scalar> u, const Noise& noise) {
  const Index pairs = divide_up(u.cols(), 2);
  // The generalised golden ratio, the root of r^(n + 1) = r + 1, gives well-spread increments in n
  // dimensions.
  double root = 2;
  for (int i = 0; i < 64; ++i) root = std::pow(1 + root, 1 / (2.0 * static_cast<double>(pairs) + 1));
  const Batch<Scalar> shifts = noise.batch<Scalar>(pairs, 2);
  for (Index j = 0; j < u.cols(); ++j) {
    for (Index i = 0; i < u.rows(); ++i) {
      const auto uniform = [&](Index part) {
        const double increment = std::pow(root, -static_cast<double>(j - j % 2 + part + 1));
        return std::fmod(Noise::uniform(shifts(j / 2, part)) + static_cast<double>(i) * increment, 1.0);
      };
      const double angle = turn * uniform(1);
      u(i, j) = static_cast<Scalar>(std::sqrt(-2 * std::log1p(-uniform(0))) *
                                    (j % 2 == 0 ? std::cos(angle) : std::sin(angle)));
    }
  }
}

}  // namespace detail

/// Random frequencies, one in each row. Any matrix of your own with d columns serves as well.
template <class Scalar>
Batch<Scalar> make_frequencies(Index dimension, const FrequencyOptions& options = {}) {
  require(dimension >= 1 && options.count >= 1, "frequencies need a positive count and dimension, got ",
          options.count, " and ", dimension);
  require(options.scale > 0 && std::isfinite(options.scale), "the frequency scale must be positive, got ",
          options.scale);
  const Noise noise{options.seed, Purpose::frequencies};
  Batch<Scalar> u = noise.batch<Scalar>(options.count, dimension);
  if (options.design == Design::quasi_random) detail::make_quasi_random<Scalar>(u, noise);
  if (options.design == Design::orthogonal) {
    const detail::Vector<Scalar> lengths = u.rowwise().norm();
    detail::for_tiles(u.rows(), dimension, [&](Index first, Index size) {
      detail::orthonormalise(View<Scalar>(u).slice(first, size));
    });
    u.array().colwise() *= lengths.array();
  }
  return u * static_cast<Scalar>(options.scale);
}

/// Frequencies that suit a batch: random directions, each scaled so that u.x has the standard deviation
/// max(0.2, |z|) for a unit normal z.
template <class Scalar>
Batch<Scalar> fitted_frequencies(ConstView<Scalar> x, Index count, const Noise& noise,
                                 const Team& team = {}) {
  Batch<Scalar> u = noise.batch<Scalar>(count, x.cols());
  const Batch<Scalar> radii = Noise{noise.seed, Purpose::radii, noise.draw}.batch<Scalar>(count, 1);
  const detail::Waves<Scalar> waves(u, false);
  const auto mean_power = [&](const auto& visitor) {
    std::vector<double> totals = waves.template sum<1, 1>({x}, visitor);
    detail::average(totals, x.rows(), team);
    return totals;
  };
  const auto means = mean_power([](Index /*k*/) { return [](const auto& phases) { return phases; }; });
  const detail::PerFrequency<Scalar> centres(count, [&](Index k) { return means[k]; });
  const auto variances = mean_power([&](Index k) {
    return [c = centres[k]](const auto& phases) { return std::array{(phases[0] - c) * (phases[0] - c)}; };
  });
  for (Index k = 0; k < count; ++k) {
    const double deviation = detail::turn * std::sqrt(variances[k]);
    u.row(k) *=
        static_cast<Scalar>(deviation > 0 ? std::max<double>(0.2, std::abs(radii(k, 0))) / deviation : 0);
  }
  return u;
}

}  // namespace chardiff
