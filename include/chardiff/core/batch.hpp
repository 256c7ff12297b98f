#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <concepts>
#include <initializer_list>
#include <ostream>
#include <type_traits>
#include <vector>

#include "chardiff/core/error.hpp"

namespace chardiff {

using Index = Eigen::Index;

/// One sample in each row, so that NumPy, PyTorch and ONNX buffers have the same layout.
template <class Scalar>
using Batch = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// A Batch, a view, or a run of their rows.
template <class Matrix>
concept Rows = requires(const Matrix& matrix) {
  matrix.data();
  matrix.outerStride();
  requires(Matrix::IsRowMajor != 0);
};

/// Rows in memory that someone else owns. Assigning to a view writes through it.
template <class Matrix>
struct BasicView : Eigen::Map<Matrix> {
  using Base = Eigen::Map<Matrix>;
  using Pointer = typename Base::PointerArgType;
  using Base::operator=;

  BasicView() : Base(nullptr, 0, 0) {}
  BasicView(Pointer data, Index rows, Index columns) : Base(data, rows, columns) {}

  template <class Source>
    requires Rows<std::remove_cvref_t<Source>> &&
             std::convertible_to<decltype(std::declval<Source&>().data()), Pointer>
  BasicView(Source&& source)  // NOLINT(bugprone-forwarding-reference-overload): copies are views too
      : Base(source.data(), source.rows(), source.cols()) {
    require(source.innerStride() == 1 && (source.rows() < 2 || source.outerStride() == source.cols()),
            "the rows of a batch must be contiguous in memory");
  }

  /// `count` rows from `first` on.
  [[nodiscard]] BasicView slice(Index first, Index count) const {
    return {const_cast<Pointer>(this->data()) + first * this->cols(), count, this->cols()};
  }
};

template <class Scalar>
using View = BasicView<Batch<Scalar>>;

template <class Scalar>
using ConstView = BasicView<const Batch<Scalar>>;

/// Names a type without taking part in deduction, so that a Batch converts to a view.
template <class Type>
using Given = std::type_identity_t<Type>;

/// The shape of one sample: (d) for a vector, (channels, length) for a signal, (channels, height, width)
/// for an image.
struct Shape : std::vector<Index> {
  using std::vector<Index>::vector;

  static constexpr Index max_dimension = Index{1} << 28;

  /// The number of coordinates. Fails on an empty or absurd shape.
  [[nodiscard]] Index dimension() const {
    require(!empty(), "the shape of a sample is missing");
    Index product = 1;
    for (const Index side : *this) {
      require(side > 0 && side <= max_dimension / product, "a sample cannot have the shape ", *this,
              ": it needs between 1 and ", max_dimension, " coordinates");
      product *= side;
    }
    return product;
  }

  /// Whether samples of the other shape can stand for these: the shapes agree but for axes of length 1, or
  /// one is the other flattened.
  [[nodiscard]] bool admits(Shape other) const {
    if (dimension() != other.dimension()) return false;
    Shape mine = *this;
    std::erase(mine, 1);
    std::erase(other, 1);
    return mine.size() < 2 || other.size() < 2 || mine == other;
  }

  friend std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
    stream << '(';
    for (std::size_t i = 0; i < shape.size(); ++i) stream << (i > 0 ? ", " : "") << shape[i];
    return stream << ')';
  }
};

/// Whether two batches have the same size and values.
template <class Scalar>
bool same_values(const Batch<Scalar>& a, const Batch<Scalar>& b) {
  return a.rows() == b.rows() && a.cols() == b.cols() && std::equal(a.data(), a.data() + a.size(), b.data());
}

/// Fails unless `matrix` has this size, naming both shapes.
template <class Matrix>
void require_size(const Matrix& matrix, Index rows, Index columns, const char* what) {
  require(matrix.rows() == rows && matrix.cols() == columns, what, " has shape (", matrix.rows(), ", ",
          matrix.cols(), "), expected (", rows, ", ", columns, ")");
}

}  // namespace chardiff
