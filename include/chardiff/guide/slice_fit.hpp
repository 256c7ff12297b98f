#pragma once

#include <Eigen/Cholesky>
#include <complex>
#include <optional>

#include "chardiff/core/decompose.hpp"
#include "chardiff/core/tuning.hpp"
#include "chardiff/frame/coordinates.hpp"
#include "chardiff/guide/slice_map.hpp"
#include "chardiff/sketch/slices.hpp"

namespace chardiff::detail {

/// The share of a correction to keep, given its size over what sampling error alone would give, pooled over
/// about this many independent measurements. A correction that chance could explain is dropped whole.
inline double significant(double signal_to_noise, double measurements) {
  return signal_to_noise > 1 + 2 * std::sqrt(2 / measurements) ? 1 - 1 / signal_to_noise : 0;
}

/// The Gauss-Newton step of one standardised slice z. Its features are z, z^2 / 2, and sin(r z) / r and
/// -cos(r z) / r at each radius r. Moving z along their slopes is, to first order, the least movement that
/// brings their means to the target's.
template <class Real>
class SliceStep {
 public:
  static constexpr Index harmonics = SliceMap<Real>::harmonics;
  static constexpr Index size = 2 + 2 * harmonics;
  static constexpr double spacing = SliceSketch<Real>::max_radius / harmonics;

  Vector<Real> weights;  ///< Of the slopes: 1, z, then cos(r z) and sin(r z) at each radius.
  double signal;         ///< The mean square of the movement.
  double noise;          ///< What the sampling error of one sample would make it.

  /// The sums that a step needs: the ChF at twice as many radii, and its first two derivatives.
  template <class Scalar>
  static std::vector<typename SliceSums<Scalar>::Waves> waves() {
    static_assert(SliceSums<Scalar>::Waves::radii == harmonics);
    return {{0, 0}, {0, harmonics}, {1, 0}, {2, 0}};
  }

  /// From a column of those sums' means, and the target's ChF at a radius.
  template <class Target>
  SliceStep(const Batch<double>& means, Index slice, const Target& target) {
    const auto mean = [&](Index power, Index k) -> std::complex<double> {
      if (k == 0) return power == 0 ? 1 : means(power - 1, slice);
      const Index row =
          SliceSums<Real>::moments + 2 * (std::abs(k) - 1 + (power == 0 ? 0 : harmonics * (power + 1)));
      return {means(row, slice), k < 0 ? -means(row + 1, slice) : means(row + 1, slice)};
    };
    const auto mean_product = [&](const Term& a, const Term& b) {
      return std::real(a.factor * (b.factor * mean(a.power + b.power, a.k + b.k) +
                                   std::conj(b.factor) * mean(a.power + b.power, a.k - b.k))) /
             2;
    };
    Vector<Real> average(size);
    Vector<Real> residual(size);
    Matrix<Real> gram(size, size);
    Matrix<Real> covariance(size, size);
    for (Index i = 0; i < size; ++i) {
      const Term f = feature(i);
      average[i] = mean_product(f, {});
      residual[i] = (i < 2 ? 0.5 * static_cast<double>(i)
                           : std::real(f.factor * target(spacing * static_cast<double>(f.k)))) -
                    average[i];
      for (Index j = 0; j <= i; ++j) {
        gram(i, j) = gram(j, i) = mean_product(slope(i), slope(j)) + (i == j ? 0.01 : 0);
        covariance(i, j) = covariance(j, i) = mean_product(f, feature(j)) - average[i] * average[j];
      }
    }
    const Eigen::LLT<Matrix<Real>> factors(gram);
    weights = factors.solve(residual);
    signal = weights.dot(residual);
    noise = Matrix<Real>(factors.solve(covariance)).trace();
    // Rounding can only spoil the matrix of a slice that is wildly off, which the affine step must mend
    // first.
    if (factors.info() == Eigen::Success && std::isfinite(signal + noise)) return;
    weights.setZero();
    signal = noise = 0;
  }

  /// The most by which the step lowers the map's slope anywhere.
  [[nodiscard]] double flattening() const {
    constexpr Index points = 192;
    static const Matrix<Real> bends =
        Matrix<Real>::NullaryExpr(points, 2 * harmonics, [](Index point, Index i) {
          const Term term = slope(i + 2);
          const auto k = static_cast<double>(term.k);
          return std::real(term.factor * std::polar(1.0, turn * k * static_cast<double>(point) / points) *
                           std::complex(0.0, spacing * k));
        });
    return -weights[1] - Vector<Real>(bends * weights.tail(2 * harmonics)).minCoeff();
  }

 private:
  /// The function Re(factor z^power exp(i k spacing z)).
  struct Term {
    std::complex<double> factor = 1;
    Index power = 0;
    Index k = 0;
  };

  static Term slope(Index i) {
    return i < 2 ? Term{1, i, 0} : Term{i % 2 == 0 ? 1 : std::complex(0.0, -1.0), 0, i / 2};
  }

  static Term feature(Index i) {
    const Term term = slope(i);
    if (i < 2) return {1 / static_cast<double>(i + 1), i + 1, 0};
    return {term.factor * std::complex(0.0, -1 / (spacing * static_cast<double>(term.k))), 0, term.k};
  }
};

/// Fits the map that moves a batch's slices onto a sketch's at a level: an affine step, which is the ChF's
/// limit at low frequency, then one Gauss-Newton step. Each is shrunk by the sampling error of the batch and
/// of the sketch. Gives nothing if that error explains all the difference.
template <class Scalar>
std::optional<SliceMap<Scalar>> fit_slices(ConstView<Scalar> x, const Level& level,
                                           const SliceSketch<Scalar>& sketch, Index sketch_count,
                                           const Team& team) {
  using Step = SliceStep<Wide<Scalar>>;
  using Map = SliceMap<Scalar>;
  using Row = WideRow<Scalar>;
  const Frame<Scalar>& frame = *sketch.frame;
  const Index slices = frame.slices();
  const auto measurements = static_cast<double>(slices);
  const Row centre = level.alpha * sketch.mean;
  const Row deviation = sketch.variance_at(level).sqrt();
  const Row share = (level.alpha * level.alpha * sketch.variance / deviation.square()).min(1);
  const double count =
      1 / (1 / team.total(static_cast<double>(x.rows())) + share.mean() / static_cast<double>(sketch_count));

  // Both passes share the slices, if they cost more to compute again than to keep.
  const bool shared = frame.dimension() > 64 && x.rows() * slices <= Index{1} << 23;
  const Batch<Scalar> kept = shared ? slices_of(frame, x) : Batch<Scalar>();
  const CoordinateFrame<Scalar> as_they_are({slices});
  const auto measure = [&](const auto&... settings) {
    SliceSums<Scalar> sums(shared ? as_they_are : frame, settings...);
    sums.add(shared ? ConstView<Scalar>(kept) : x);
    return sums.means(team);
  };

  const Batch<Wide<Scalar>> powers = measure(Standardisation{centre, 1 / deviation, Row::Zero(slices)});
  const Row mean = powers.row(0).array();
  const Row log_scale = -0.5 * ((powers.row(1).array() - mean.square()).max(0) + 1e-8).log();
  const Row kurtosis = (2 + share.square() * sketch.excess_kurtosis).max(0.5);
  const double keep_scale = significant((4 * count * log_scale.square() / kurtosis).mean(), measurements);
  const double keep_shift = significant(count * mean.square().mean(), measurements);
  // Widening a slice that the data all but ignores gains nothing, and magnifies whatever has leaked into it.
  const auto thin = (deviation.square() < 1e-4 * deviation.square().mean()).eval();
  const Row scale = (keep_scale * log_scale)
                        .exp()
                        .max(1 / tuning::most_scale)
                        .min(tuning::most_scale - (tuning::most_scale - 1) * thin.template cast<double>());
  const Row shift = mean * (1 - keep_shift - scale);

  const Batch<double> means = measure(Standardisation{centre, scale / deviation, shift},
                                      Step::template waves<Scalar>(), Step::spacing);
  std::vector<std::optional<Step>> steps(slices);
  const std::vector<double> totals = sum_parts(slices, 16, 2, [&](Index first, Index size, double* sums) {
    for (Index j = first; j < first + size; ++j) {
      if (thin[j]) continue;
      const Step& step =
          steps[j].emplace(means, j, [&](double radius) { return sketch.target(j, radius, share[j]); });
      sums[0] += step.signal;
      sums[1] += step.noise / count;
    }
  });
  const double keep = significant(totals[0] / totals[1], 2 * measurements);
  if (keep + keep_scale + keep_shift == 0) return std::nullopt;

  Batch<Scalar> coefficients(Map::rows, slices);
  for_parts(slices, 64, [&](Index first, Index size) {
    for (Index j = first; j < first + size; ++j) {
      // The map's slope stays at 0.1 or more, so that it never folds samples over one another.
      Vector<Wide<Scalar>> w = Vector<Wide<Scalar>>::Zero(Step::size);
      if (steps[j]) w = steps[j]->weights * keep * 0.9 / std::max(0.9, keep * steps[j]->flattening());
      const auto set = [&](Index row, double value) { coefficients(row, j) = static_cast<Scalar>(value); };
      set(Map::centre, centre[j]);
      const double y =
          (coefficients(Map::centre, j) - centre[j]) / deviation[j];  // Where the rounded centre is.
      const double z = scale[j] * y + shift[j];
      set(Map::rate, Step::spacing * scale[j] / deviation[j] / turn);
      set(Map::offset, deviation[j] * (w[0] + (1 + w[1]) * z - y));
      set(Map::gain, (1 + w[1]) * scale[j] - 1);
      for (Index k = 1; k <= Map::harmonics; ++k) {
        const auto pair = std::complex(w[2 * k], w[2 * k + 1]) *
                          std::polar(deviation[j], -Step::spacing * static_cast<double>(k) * z);
        set(Map::waves + 2 * k - 2, pair.real());
        set(Map::waves + 2 * k - 1, pair.imag());
      }
    }
  });
  return Map(sketch.frame, std::move(coefficients));
}

}  // namespace chardiff::detail
