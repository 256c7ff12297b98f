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

/// A set's mean, and an R with R^T R = its covariance. The singular values of R1 R2^T sum to the trace of
/// (C1 C2)^(1/2). If the samples are few, R is those less their mean, and is not stored.
template <class Scalar>
class Root {
 public:
  using Real = Wide<Scalar>;
  Row mean;

  explicit Root(ConstView<Scalar> x) : mean(column_means(x)), x_(x), count_(static_cast<double>(x.rows())) {
    if (x.rows() > x.cols()) square_ = root_of<Real>(count_ / (count_ - 1) * covariance_about(x, mean));
  }

  [[nodiscard]] Index rows() const { return std::min(x_.rows(), x_.cols()); }

  [[nodiscard]] Batch<Real> columns(Index first, Index size) const {
    if (square_.size() > 0) return square_.middleCols(first, size);
    return (x_.middleCols(first, size).template cast<Real>().array().rowwise() - mean.segment(first, size)) /
           std::sqrt(count_ - 1);
  }

  [[nodiscard]] double trace() const {
    double total = 0;
    for_tiles(x_.cols(), 1024, [&](Index first, Index size) { total += columns(first, size).squaredNorm(); });
    return total;
  }

 private:
  ConstView<Scalar> x_;
  double count_;
  Batch<Real> square_;
};

}  // namespace detail

/// The squared Frechet distance between Gaussians fitted to two sets of features: with Inception features,
/// the FID. It costs the cube of the number of features, or of samples if there are fewer of those.
template <Rows A, Rows B>
double frechet_distance(const A& a, const B& b) {
  using Scalar = typename A::Scalar;
  using Real = detail::Wide<Scalar>;
  detail::require_comparable<Scalar>(a, b, 2);
  const detail::Root<Scalar> first(a);
  const detail::Root<Scalar> second(b);
  Batch<Real> cross =
      a.cols() > detail::wide_dimension
          ? detail::blockwise_product<Real>(
                first.rows(), a.cols(), second.rows(),
                [&](Index from, Index size) { return first.columns(from, size); },
                [&](Index from, Index size) { return Batch<Real>(second.columns(from, size).transpose()); })
          : detail::product(first.columns(0, a.cols()),
                            detail::PackedMatrix<Real>(second.columns(0, a.cols()).transpose()));
  if (cross.cols() > cross.rows()) cross.transposeInPlace();
  const detail::Matrix<Real> gram =
      static_cast<double>(cross.rows()) * detail::mean_outer_product<Real>(cross, cross);
  const double shared = detail::Spectrum<Real>(gram, false).values.cwiseMax(0).cwiseSqrt().sum();
  return std::max(0.0,
                  (first.mean - second.mean).square().sum() + first.trace() + second.trace() - 2 * shared);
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
