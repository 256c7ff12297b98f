#pragma once

#include <Eigen/Eigenvalues>
#include <type_traits>

#include "chardiff/core/batch.hpp"

namespace chardiff::detail {

/// Double, spelled so that code using it is compiled only when a template on Scalar is used.
template <class Scalar>
using Wide = std::common_type_t<Scalar, double>;

template <class Scalar>
using Matrix = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>;

template <class Scalar>
using Vector = Eigen::Matrix<Scalar, Eigen::Dynamic, 1>;

/// The eigenvalues of a symmetric matrix, largest first, and its eigenvectors as columns.
template <class Scalar>
struct Spectrum {
  Vector<Scalar> values;
  Matrix<Scalar> axes;

  explicit Spectrum(const Matrix<Scalar>& symmetric, bool with_axes = true) {
    const Eigen::SelfAdjointEigenSolver<Matrix<Scalar>> solver(
        symmetric, with_axes ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
    require(solver.info() == Eigen::Success, "a covariance matrix could not be decomposed");
    values = solver.eigenvalues().reverse();
    if (with_axes) axes = solver.eigenvectors().rowwise().reverse();
  }

  /// The matrix to a power, with eigenvalues held at `floor` or above.
  [[nodiscard]] Matrix<Scalar> power(Scalar exponent, Scalar floor) const {
    const Matrix<Scalar> scaled = axes * values.array().max(floor).pow(exponent).matrix().asDiagonal();
    return scaled * Matrix<Scalar>(axes.transpose());
  }
};

/// Makes the rows orthonormal, in order, by Gram-Schmidt applied twice. Rows of normal noise become a
/// uniformly random rotation. A row that depends on those before it becomes zero.
template <class Scalar>
void orthonormalise(View<Scalar> rows) {
  for (Index i = 0; i < rows.rows(); ++i) {
    const Scalar length = rows.row(i).norm();
    for (Index k = 0; k < 2 * i; ++k) rows.row(i) -= rows.row(i).dot(rows.row(k % i)) * rows.row(k % i);
    const Scalar left = rows.row(i).norm();
    rows.row(i) *= left > 8 * Eigen::NumTraits<Scalar>::epsilon() * length ? 1 / left : 0;
  }
}

}  // namespace chardiff::detail
