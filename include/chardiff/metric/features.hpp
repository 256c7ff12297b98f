#pragma once

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>

#include "chardiff/core/decompose.hpp"
#include "chardiff/core/distances.hpp"
#include "chardiff/metric/wasserstein.hpp"

namespace chardiff {

namespace detail {

/// An R with R^T R = covariance. Cholesky's is the cheapest, and the spectrum serves where that breaks down.
template <class Real>
Batch<Real> root_of(const Matrix<Real>& covariance) {
  const Eigen::LLT<Matrix<Real>> factors(covariance);
  if (factors.info() == Eigen::Success) return Matrix<Real>(factors.matrixU());
  const Spectrum<Real> spectrum(covariance);
  return spectrum.values.cwiseMax(0).cwiseSqrt().asDiagonal() * spectrum.axes.transpose();
}

}  // namespace detail

/// The squared Frechet distance between Gaussians fitted to two sets of features: with Inception features,
/// the FID. It costs the cube of the number of features, or of samples if there are fewer of those.
template <Rows A, Rows B>
double frechet_distance(const A& a, const B& b) {
  using Real = detail::Wide<typename A::Scalar>;
  using detail::PackedMatrix;
  detail::require_comparable<typename A::Scalar>(a, b, 2);
  // A root R has R^T R = covariance. The singular values of R1 R2^T then sum to the trace of (C1 C2)^(1/2).
  const auto fit = [](ConstView<typename A::Scalar> x) {
    const detail::Row mean = detail::column_means(x);
    const auto rows = static_cast<double>(x.rows());
    if (x.rows() <= x.cols())
      return std::pair{mean,
                       Batch<Real>((x.template cast<Real>().array().rowwise() - mean) / std::sqrt(rows - 1))};
    return std::pair{mean, detail::root_of<Real>(rows / (rows - 1) * detail::covariance_about(x, mean))};
  };
  const auto [first_mean, first] = fit(a);
  const auto [second_mean, second] = fit(b);
  Batch<Real> cross = detail::product(first, PackedMatrix<Real>(second.transpose()));
  if (cross.cols() > cross.rows()) cross.transposeInPlace();
  const detail::Matrix<Real> gram =
      static_cast<double>(cross.rows()) * detail::mean_outer_product<Real>(cross, cross);
  const double shared = detail::Spectrum<Real>(gram, false).values.cwiseMax(0).cwiseSqrt().sum();
  return std::max(0.0, (first_mean - second_mean).square().sum() + first.squaredNorm() +
                           second.squaredNorm() - 2 * shared);
}

namespace detail {

/// The share of `points` inside the ball that reaches from some row of `by` to its k-th nearest neighbour.
template <class Scalar>
double covered_share(ConstView<Scalar> points, ConstView<Scalar> by, Index neighbours) {
  Eigen::Array<Scalar, 1, Eigen::Dynamic> radii(by.rows());
  for_distances(by, by, [&](Index i, View<Scalar> squares) {
    std::partial_sort(squares.data(), squares.data() + neighbours + 1, squares.data() + squares.size());
    radii[i] = squares(0, neighbours);
  });
  Eigen::ArrayXd inside(points.rows());
  for_distances(points, by, [&](Index i, View<Scalar> squares) {
    inside[i] = (squares.row(0).array() - radii).minCoeff() <= 0;
  });
  return inside.mean();
}

}  // namespace detail

struct PrecisionRecall {
  double precision;  ///< The share of generated samples that lie among the real ones.
  double recall;     ///< The share of real samples that lie among the generated ones.
};

/// Precision and recall by nearest neighbours (Kynkaanniemi et al. 2019), in any features. The cost is the
/// product of the sets' sizes.
template <Rows A, Rows B>
PrecisionRecall precision_recall(const A& generated, const B& real, Index neighbours = 3) {
  using Scalar = typename A::Scalar;
  require(neighbours >= 1, "neighbours must be at least 1, got ", neighbours);
  detail::require_comparable<Scalar>(generated, real, neighbours + 1);
  return {detail::covered_share<Scalar>(generated, real, neighbours),
          detail::covered_share<Scalar>(real, generated, neighbours)};
}

}  // namespace chardiff
