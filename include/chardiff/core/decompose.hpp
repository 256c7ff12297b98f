#pragma once

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "chardiff/core/lines.hpp"
#include "chardiff/core/parallel.hpp"

namespace chardiff::detail {

/// Double, spelled so that code using it is compiled only when a template on Scalar is used.
template <class Scalar>
using Wide = std::common_type_t<Scalar, double>;

template <class Scalar>
using WideRow = Eigen::Array<Wide<Scalar>, 1, Eigen::Dynamic>;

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
    // Eigen's solver is run in its two stages, because its own way of joining them takes seconds to compile.
    const Scalar scale =
        std::max(largest(symmetric.data(), symmetric.size()), std::numeric_limits<Scalar>::min());
    const Eigen::Tridiagonalization<Matrix<Scalar>> reduced(symmetric / scale);
    Eigen::SelfAdjointEigenSolver<Matrix<Scalar>> solver;
    solver.computeFromTridiagonal(reduced.diagonal(), reduced.subDiagonal(),
                                  with_axes ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
    require(solver.info() == Eigen::Success, "a covariance matrix could not be decomposed");
    const Index size = symmetric.rows();
    values.resize(size);
    for (Index k = 0; k < size; ++k) values[k] = scale * solver.eigenvalues()[size - 1 - k];
    if (!with_axes) return;

    axes.resize(size, size);
    const Vector<Scalar> gains = reduced.householderCoefficients();
    for_parts(size, size < 64 ? 64 : 16, [&](Index first, Index count) {
      for (Index k = first; k < first + count; ++k)
        std::copy_n(&solver.eigenvectors()(0, size - 1 - k), size, &axes(0, k));
      for (Index j = size - 2; j >= 0; --j) {
        // Reflection j is along (0, ..., 0, 1, tail), with the 1 at j + 1.
        const Index length = size - j - 2;
        const Scalar* tail = &reduced.packedMatrix()(j + 1, j) + 1;
        for (Index k = first; k < first + count; ++k) {
          Scalar* axis = &axes(j + 1, k);
          const Scalar along = gains[j] * (*axis + dot(tail, axis + 1, length));
          *axis -= along;
          add_multiple(axis + 1, -along, tail, length);
        }
      }
    });
  }
};

/// Makes the rows orthonormal, in order, by Gram-Schmidt applied twice. Rows of normal noise become a
/// uniformly random rotation. A row that depends on those before it becomes zero.
template <class Scalar>
void orthonormalise(View<Scalar> rows) {
  const Index size = rows.cols();
  for (Index i = 0; i < rows.rows(); ++i) {
    Scalar* row = &rows(i, 0);
    const Scalar length = std::sqrt(dot(row, row, size));
    for (Index k = 0; k < 2 * i; ++k)
      add_multiple(row, -dot(row, &rows(k % i, 0), size), &rows(k % i, 0), size);
    const Scalar left = std::sqrt(dot(row, row, size));
    const Scalar factor = left > 8 * std::numeric_limits<Scalar>::epsilon() * length ? 1 / left : 0;
    for (Index j = 0; j < size; ++j) row[j] *= factor;
  }
}

/// Gaussian elimination on the rows [S | R], of which only the upper triangle of the symmetric S is read.
/// With S as a covariance, row j ends up holding what the rows before it leave unexplained. Pivots are held
/// at `floor` or above.
inline void eliminate(View<double> rows, double floor) {
  for (Index j = 0; j < rows.rows(); ++j) {
    rows(j, j) = std::max(rows(j, j), floor);
    for (Index i = j + 1; i < rows.rows(); ++i)
      add_multiple(&rows(i, i), -rows(j, i) / rows(j, j), &rows(j, i), rows.cols() - i);
  }
}

/// A matrix W with W^T W the inverse of a Gram matrix, whose diagonal is first raised by the share `ridge`.
/// A direction in which the Gram matrix is zero gets zeros.
inline Batch<double> whitener(const Batch<double>& gram, double ridge) {
  const Index size = gram.rows();
  Batch<double> rows = Batch<double>::Zero(size, 2 * size);
  for (Index j = 0; j < size; ++j) {
    std::copy_n(&gram(j, 0), size, &rows(j, 0));
    rows(j, j) = gram(j, j) > 0 ? gram(j, j) * (1 + ridge) : 1;
    rows(j, size + j) = gram(j, j) > 0 ? 1 : 0;
  }
  eliminate(rows, std::numeric_limits<double>::min());
  Batch<double> result = Batch<double>::Zero(size, size);
  for (Index j = 0; j < size; ++j) {
    const double pivot = std::max({rows(j, j), ridge * gram(j, j), std::numeric_limits<double>::min()});
    add_multiple(&result(j, 0), 1 / std::sqrt(pivot), &rows(j, size), size);
  }
  return result;
}

}  // namespace chardiff::detail
