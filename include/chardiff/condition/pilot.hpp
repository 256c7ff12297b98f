#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "chardiff/condition/tweedie.hpp"
#include "chardiff/core/decompose.hpp"
#include "chardiff/model/wrappers.hpp"
#include "chardiff/sample.hpp"
#include "chardiff/schedule/spacing.hpp"
#include "chardiff/solver/dpmpp.hpp"

// Tweedie's Gaussian is right inside a mode but wrong between modes, so moment matching alone gives the modes
// of a posterior the wrong shares. The pilot finds the shares by importance sampling at a level where the
// modes have parted. Its samples then stand in for the posterior at the noisier levels.
namespace chardiff::detail {

/// The exact denoiser of a finite set of points.
template <class Scalar>
class PointDenoiser {
  using Real = Wide<Scalar>;

 public:
  explicit PointDenoiser(const Batch<Scalar>& points)
      : points_(points),
        transposed_(points.transpose()),
        squares_(points.template cast<Real>().rowwise().squaredNorm()) {}

  void operator()(ConstView<Scalar> x, const Level& level, View<Scalar> out) const {
    const double rate = level.alpha / (level.sigma * level.sigma);
    for_parts(x.rows(), 24, [&](Index first, Index size) {
      Batch<Real> rows = x.slice(first, size).template cast<Real>();
      Batch<Real> odds(size, points_.rows());
      transposed_.multiply(rows, odds);
      for (Index i = 0; i < size; ++i) {
        auto row = odds.row(i).array();
        row = rate * (row - level.alpha / 2 * squares_.transpose().array());
        row = (row - row.maxCoeff()).max(-200).exp();  // The floor keeps out slow denormal numbers.
        row *= 1 / row.sum();
      }
      points_.multiply(odds, rows);
      out.slice(first, size) = rows.template cast<Scalar>();
    });
  }

 private:
  PackedMatrix<Real> points_, transposed_;
  Vector<Real> squares_;
};

template <class Scalar>
struct Pilot {
  PointDenoiser<Scalar> denoiser;
  double least_ratio;  // At and below this sigma / alpha, moment matching takes over.
};

/// Draws of the prior at one level, each weighted by the density of the observation.
template <class Scalar>
struct WeightedDraws {
  Batch<Scalar> x;
  Eigen::ArrayXd weights;
  double unevenness = 0;  // The spread of log_volume: 0 if the prior is Gaussian.

  WeightedDraws(const Model<Scalar>& model, const Observation<Scalar>& observation,
                const Batch<Scalar>& prior, const Query& query)
      : x(static_cast<Scalar>(query.alpha) * prior +
          static_cast<Scalar>(query.sigma) *
              Noise{1, Purpose::choice}.batch<Scalar>(prior.rows(), prior.cols())),
        weights(prior.rows()) {
    Eigen::ArrayXd volumes(x.rows());
    const Index size = observation.measurements();
    for_tiles(x.rows(), moment_rows(std::max(x.cols(), size * size)), [&](Index first, Index count) {
      const ConstView<Scalar> part = ConstView<Scalar>(x).slice(first, count);
      const Batch<Scalar> clean = model.denoise(part, query);
      for (const auto& row : TweedieMoments<Scalar>{model, observation, part, clean, query}.evidence()) {
        const bool usable = std::isfinite(row.log_density);  // A network's S may be far from positive.
        weights[first] = usable ? row.log_density : std::numeric_limits<double>::lowest();
        volumes[first++] = usable ? row.log_volume : 0;
      }
    });
    weights = (weights - weights.maxCoeff()).max(-200).exp();
    weights /= weights.sum();
    unevenness = std::sqrt((volumes - volumes.mean()).square().mean());
  }

  /// The relative error of an average: one over the root of the effective number of draws.
  [[nodiscard]] double error() const { return weights.matrix().norm(); }

  /// Systematic resampling.
  [[nodiscard]] Batch<Scalar> resample(Index count) const {
    Batch<Scalar> chosen(count, x.cols());
    double passed = weights[0];
    for (Index i = 0, k = 0; i < count; ++i) {
      const double mark = (static_cast<double>(i) + 0.5) / static_cast<double>(count);
      while (passed < mark && k + 1 < x.rows()) passed += weights[++k];
      chosen.row(i) = x.row(k);
    }
    return chosen;
  }
};

/// The median distance from a point to its nearest neighbour, over some of the points.
template <class Scalar>
double point_spacing(const Batch<Scalar>& points) {
  std::vector<double> gaps;
  for (Index i = 0; i < points.rows(); i += divide_up(points.rows(), 32)) {
    Vector<Scalar> squares = (points.rowwise() - points.row(i)).rowwise().squaredNorm();
    squares[i] = squares.maxCoeff();
    gaps.push_back(std::sqrt(squares.minCoeff()));
  }
  std::sort(gaps.begin(), gaps.end());
  return gaps[gaps.size() / 2];
}

/// Weighs `draws` samples of `prior`, and finishes an eighth as many with `matched`. Gives nothing if that
/// would not improve on `matched` alone: when too few draws explain y, or when the prior is Gaussian.
template <class Scalar>
std::optional<Pilot<Scalar>> run_pilot(const Model<Scalar>& prior, const Model<Scalar>& matched,
                                       const Observation<Scalar>& observation, Index draws,
                                       Index& evaluations) {
  // The seed is fixed, so that the posterior model is a function of its settings.
  constexpr std::uint64_t seed = 0x70696C6F74;
  const auto run = [&](const Model<Scalar>& model, const Sampler& sampler,
                       const SampleOptions<Scalar>& options) {
    Result<Scalar> result = sample(chunked(model, moment_rows(model.dimension())), sampler, options);
    evaluations += result.model_calls * result.samples.rows();
    return std::move(result.samples);
  };
  const auto plain = [&](int steps) -> Sampler {
    return {Dpmpp{}, make_grid(prior.schedule(), {.steps = steps})};
  };
  // One step gives the prior's mean. The first level still holds some of it, which would skew the shares.
  const Batch<Scalar> mean = run(prior, plain(1), {.count = draws, .seed = seed + 2});
  const Batch<Scalar> clean = run(prior, plain(32), {.seed = seed, .from = mean});
  const double scale = (clean.rowwise() - clean.colwise().mean()).norm() / std::sqrt(clean.size());
  Sampler finish = fit_to(
      prior, {Dpmpp{.eta = 1}, make_grid(prior.schedule(), {.steps = 40, .spacing = Spacing::log_snr})});
  std::vector<Level>& levels = finish.grid.levels;

  // Going down, the bias of the Gaussian falls and the error of the weights grows. Stop at the least sum.
  std::optional<WeightedDraws<Scalar>> best;
  double least = std::numeric_limits<double>::infinity();
  double unevenness = 0;
  int start = 0;
  for (int step = 0; step < finish.grid.steps(); step += 3) {
    const double bias = std::pow(levels[step].ratio() / scale, 2);
    if (!(bias < 16)) continue;
    WeightedDraws<Scalar> weighted(prior, observation, clean, {levels[step], 0, &evaluations});
    unevenness = std::max(unevenness, weighted.unevenness);
    if (weighted.error() > 0.2 || bias + weighted.error() >= least) break;
    least = bias + weighted.error();
    best = std::move(weighted);
    start = step;
  }
  if (!best || unevenness < best->error() / 4) return std::nullopt;

  levels.erase(levels.begin(), levels.begin() + start);
  finish.grid.start_scale = 1;
  const Batch<Scalar> x = best->resample(draws / 8);
  const Batch<Scalar> points = run(matched, finish, {.seed = seed + 1, .start = x});
  // With less noise than this, a run would only copy the points.
  return Pilot<Scalar>{PointDenoiser<Scalar>(points), std::max(levels[0].ratio(), point_spacing(points) / 4)};
}

}  // namespace chardiff::detail
