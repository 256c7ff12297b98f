#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "chardiff/condition/observation.hpp"
#include "chardiff/core/decompose.hpp"

namespace chardiff::detail {

/// x0 given x, taken as a Gaussian with Tweedie's moments: the model's estimate as its mean, and
/// C = (sigma^2 / alpha) times its Jacobian as the covariance (Boys et al. 2024, Rozet et al. 2024).
/// The observation then has mean A clean and covariance S = A C A^T + noise^2 I. Needs alpha > 0.
template <class Scalar>
struct TweedieMoments {
  const Model<Scalar>& model;
  const Observation<Scalar>& observation;
  ConstView<Scalar> x;
  ConstView<Scalar> clean;
  Query query;

  /// E[x0 | x, y] - clean = C A^T S^-1 (y - A clean), by conjugate gradients: one model call for each
  /// iteration. Each row stops by itself, so it does not depend on the others.
  [[nodiscard]] Batch<Scalar> correction(int iterations) const {
    Batch<Scalar> residual = observation.residual(clean, query.first);
    Batch<Scalar> result = Batch<Scalar>::Zero(x.rows(), x.cols());
    const Column enough = tolerance * tolerance * dots(residual, residual);
    auto live = (enough > 0).eval();
    std::vector<Direction> past;
    for (Index k = 0; k < std::min<Index>(iterations, residual.cols()) && live.any(); ++k) {
      // Rounding soon undoes the usual short recurrence, so each direction is made conjugate to all others.
      Batch<Scalar> along = residual;
      for (const Direction& old : past) add(along, -dots(along, old.image) * old.compliance, old.along);
      const Column length = dots(along, along).sqrt();
      live = live && length > 0;
      along = live.select(1 / length, 0).template cast<Scalar>().matrix().asDiagonal() * along;
      const Batch<Scalar> shift = covariance(along);
      Batch<Scalar> image = observed(shift, along);

      // A true covariance is symmetric and positive, and a network's Jacobian only nearly so. Once its error
      // shows against the curvature, further steps would amplify it without bound.
      const Column curvature = dots(along, image);
      Column asymmetry = Column::Zero(x.rows());
      for (const Direction& old : past) asymmetry += dots(old.along, image).square() * old.compliance;
      live = live && asymmetry < most_asymmetry * most_asymmetry * curvature;

      const Column compliance = live.select(1 / curvature, 0);
      const Column step = dots(residual, along) * compliance;
      add(result, step, shift);
      add(residual, -step, image);
      live = live && dots(residual, residual) > enough;
      past.push_back({std::move(along), std::move(image), compliance});
    }
    return result;
  }

  struct Evidence {
    double log_density;  // Of y, less a constant.
    double log_volume;   // Half the log determinant of S.
  };

  /// How well each row explains y. Forms S, with one model call for each measurement.
  [[nodiscard]] std::vector<Evidence> evidence() const {
    const Index size = observation.measurements();
    Batch<Scalar> all(x.rows(), size * size);
    for (Index j = 0; j < size; ++j) {
      Batch<Scalar> unit = Batch<Scalar>::Zero(x.rows(), size);
      unit.col(j).setOnes();
      all.middleCols(j * size, size) = observed(covariance(unit), unit);
    }
    const Batch<Scalar> residual = observation.residual(clean, query.first);
    std::vector<Evidence> result(x.rows());
    for_parts(x.rows(), 64, [&](Index first, Index count) {
      for (Index i = first; i < first + count; ++i) {
        result[i] = weigh(ConstView<Scalar>(&all(i, 0), size, size), &residual(i, 0));
      }
    });
    return result;
  }

 private:
  using Column = Eigen::Array<Wide<Scalar>, Eigen::Dynamic, 1>;
  static constexpr double tolerance = 1e-3;
  static constexpr double most_asymmetry = 0.2;

  struct Direction {
    Batch<Scalar> along;
    Batch<Scalar> image;  // S along.
    Column compliance;    // 1 / (along . image), or 0 for a row that has stopped.
  };

  /// The floor keeps S invertible, in float, for an exact observation. It vanishes with sigma.
  [[nodiscard]] double noise_variance() const {
    const double floor = 1e-3 * observation.gain() * query.sigma / std::hypot(query.alpha, query.sigma);
    return observation.noise() * observation.noise() + floor * floor;
  }

  /// C A^T z.
  [[nodiscard]] Batch<Scalar> covariance(const Batch<Scalar>& z) const {
    return static_cast<Scalar>(query.sigma * query.ratio()) *
           model.pullback(x, query, clean, observation.adjoint(z));
  }

  /// S z, given C A^T z.
  [[nodiscard]] Batch<Scalar> observed(const Batch<Scalar>& shift, const Batch<Scalar>& z) const {
    return observation.apply(shift) + static_cast<Scalar>(noise_variance()) * z;
  }

  /// Conditions on one measurement after another.
  [[nodiscard]] Evidence weigh(ConstView<Scalar> matrix, const Scalar* residual) const {
    const Index size = matrix.rows();
    Batch<double> rows(size, size + 1);
    for (Index i = 0; i < size; ++i) {
      for (Index j = i; j < size; ++j) rows(i, j) = (double{matrix(i, j)} + matrix(j, i)) / 2;
      rows(i, size) = residual[i];
    }
    eliminate(rows, noise_variance());
    Evidence total{0, 0};
    for (Index j = 0; j < size; ++j) {
      total.log_volume += std::log(rows(j, j)) / 2;
      total.log_density -= (rows(j, size) * rows(j, size) / rows(j, j) + std::log(rows(j, j))) / 2;
    }
    return total;
  }

  static Column dots(const Batch<Scalar>& a, const Batch<Scalar>& b) {
    return a.template cast<double>().cwiseProduct(b.template cast<double>()).rowwise().sum();
  }

  static void add(Batch<Scalar>& to, const Column& weights, const Batch<Scalar>& rows) {
    for (Index i = 0; i < to.rows(); ++i) to.row(i) += static_cast<Scalar>(weights[i]) * rows.row(i);
  }
};

/// Rows that are conditioned at a time. It bounds the memory of the past directions, or of S.
inline Index moment_rows(Index width) { return std::max<Index>(1, (Index{1} << 18) / width); }

/// The model whose estimate of x0 is conditioned on the observation through those moments.
template <class Scalar>
Model<Scalar> moment_matched(const Model<Scalar>& model, const Observation<Scalar>& observation,
                             int iterations) {
  const ModelOptions options =
      conditioned(model.options(), text(observation.name(), ", iterations ", iterations));
  return model.wrapped(options, [=](ConstView<Scalar> x, const Query& query, Estimate<Scalar>& out) {
    model.denoise(x, query, out);
    out.unclipped.resize(0, 0);
    if (query.alpha == 0) return;  // The Jacobian is 0 there, and says nothing of the covariance.
    for_tiles(
        x.rows(), moment_rows(std::max(x.cols(), observation.measurements())), [&](Index first, Index size) {
          View<Scalar> clean = View<Scalar>(out.clean).slice(first, size);
          const Query part{query, query.first + first, query.evaluations};
          clean += TweedieMoments<Scalar>{model, observation, x.slice(first, size), clean, part}.correction(
              iterations);
        });
  });
}

}  // namespace chardiff::detail
