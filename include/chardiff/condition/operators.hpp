#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <vector>

#include "chardiff/condition/values.hpp"
#include "chardiff/core/layout.hpp"
#include "chardiff/core/product.hpp"

namespace chardiff {

/// A linear map A from a sample of `shape()` to `measurements()` numbers. `apply` is A and `adjoint` its
/// transpose, row by row. `name()` tells it from every other operator.
template <class Operator, class Scalar>
concept LinearOperator = requires(const Operator& map, ConstView<Scalar> rows) {
  { map.shape() } -> std::convertible_to<Shape>;
  { map.measurements() } -> std::convertible_to<Index>;
  { map.name() } -> std::convertible_to<std::string>;
  { map.apply(rows) } -> std::convertible_to<Batch<Scalar>>;
  { map.adjoint(rows) } -> std::convertible_to<Batch<Scalar>>;
};

namespace detail {

/// The sizes and the name of one of the library's own operators.
class OperatorBase {
 public:
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] Index measurements() const { return measurements_; }
  [[nodiscard]] const std::string& name() const { return name_; }

 protected:
  OperatorBase(Shape shape, Index measurements, const std::string& name)
      : shape_(std::move(shape)), measurements_(measurements), name_(text(name, " on ", shape_)) {}

  void require_samples(const auto& x) const {
    require_size(x, x.rows(), shape_.dimension(), "the operator's input");
  }
  void require_measurements(const auto& y) const {
    require_size(y, y.rows(), measurements_, "the adjoint's input");
  }

  static Layout planes(const Shape& shape, const char* what) {
    const std::optional<Layout> layout = Layout::of(shape);
    if (!layout) fail(what, " needs images or signals, but the samples have shape ", shape);
    return *layout;
  }

 private:
  Shape shape_;
  Index measurements_;
  std::string name_;
};

}  // namespace detail

/// Any matrix, with one row for each measurement.
template <class Scalar>
class Dense : public detail::OperatorBase {
  using Packed = detail::PackedMatrix<Scalar>;

 public:
  explicit Dense(ConstView<Scalar> matrix)
      : OperatorBase({matrix.cols()}, matrix.rows(), "matrix " + detail::hash_values(matrix)),
        forward_(std::make_shared<Packed>(matrix.transpose())),
        backward_(std::make_shared<Packed>(matrix)) {
    require(matrix.size() > 0, "the operator's matrix is empty");
    require_finite(matrix, "the operator's matrix");
  }

  [[nodiscard]] Batch<Scalar> apply(ConstView<Scalar> x) const {
    require_samples(x);
    return detail::product(x, *forward_);
  }

  [[nodiscard]] Batch<Scalar> adjoint(ConstView<Scalar> y) const {
    require_measurements(y);
    return detail::product(y, *backward_);
  }

 private:
  std::shared_ptr<const Packed> forward_, backward_;
};

/// Inpainting: measures the coordinates that are kept, in order.
template <class Scalar>
class Mask : public detail::OperatorBase {
 public:
  /// `keep` holds 0 or 1 for each coordinate, or for each pixel of one channel.
  Mask(const Shape& shape, ConstView<Scalar> keep) : Mask(kept(shape, keep), shape) {}

  [[nodiscard]] Batch<Scalar> apply(ConstView<Scalar> x) const {
    require_samples(x);
    return x(Eigen::indexing::all, kept_);
  }

  [[nodiscard]] Batch<Scalar> adjoint(ConstView<Scalar> y) const {
    require_measurements(y);
    Batch<Scalar> x = Batch<Scalar>::Zero(y.rows(), shape().dimension());
    x(Eigen::indexing::all, kept_) = y;
    return x;
  }

 private:
  Mask(std::vector<Index> kept, const Shape& shape)
      : OperatorBase(shape, std::ssize(kept),
                     "mask " + Fingerprint().add(bytes_of(kept.data(), kept.size())).hex()),
        kept_(std::move(kept)) {}

  static std::vector<Index> kept(const Shape& shape, ConstView<Scalar> keep) {
    const Index dimension = shape.dimension();
    const std::optional<Layout> layout = Layout::of(shape);
    const bool in_lines =
        !layout || std::min(keep.rows(), keep.cols()) == 1 || keep.cols() % layout->width == 0;
    require(in_lines && (keep.size() == dimension || (layout && keep.size() == layout->pixels())),
            "the mask has shape (", keep.rows(), ", ", keep.cols(), "), but the samples have shape ", shape);
    std::vector<Index> positions;
    for (Index j = 0; j < dimension; ++j) {
      const Scalar value = keep.data()[j % keep.size()];
      require(value == 0 || value == 1, "a mask holds only 0 and 1, but its entry ", j, " is ", value);
      if (value == 1) positions.push_back(j);
    }
    require(!positions.empty(), "the mask keeps nothing");
    return positions;
  }

  std::vector<Index> kept_;
};

/// Super-resolution: measures the mean of each square of `factor` x `factor` pixels, or of each run of
/// `factor` values of a signal.
template <class Scalar>
class Downsample : public detail::OperatorBase {
 public:
  Downsample(const Shape& shape, Index factor) : Downsample(shape, planes(shape, "downsampling"), factor) {}

  [[nodiscard]] Batch<Scalar> apply(ConstView<Scalar> x) const {
    require_samples(x);
    Batch<Scalar> y = Batch<Scalar>::Zero(x.rows(), measurements());
    for (Index i = 0; i < x.rows(); ++i) {
      for (Index j = 0; j < x.cols(); ++j) y(i, cell_[j]) += x(i, j);
    }
    return y * weight();
  }

  [[nodiscard]] Batch<Scalar> adjoint(ConstView<Scalar> y) const {
    require_measurements(y);
    return weight() * y(Eigen::indexing::all, cell_);
  }

 private:
  Downsample(const Shape& shape, const Layout& layout, Index factor)
      : OperatorBase(shape, cells(shape, layout, factor), text("downsample ", factor)) {
    const Index lines = layout.height == 1 ? 1 : factor;
    for (Index j = 0; j < layout.dimension(); ++j) {
      cell_.push_back(j / layout.width / lines * (layout.width / factor) + j % layout.width / factor);
    }
  }

  static Index cells(const Shape& shape, const Layout& layout, Index factor) {
    require(factor >= 1 && layout.width % factor == 0 && (layout.height == 1 || layout.height % factor == 0),
            "samples of shape ", shape, " cannot be downsampled by ", factor);
    return layout.dimension() / factor / (layout.height == 1 ? 1 : factor);
  }

  [[nodiscard]] Scalar weight() const {
    return static_cast<Scalar>(measurements()) / static_cast<Scalar>(cell_.size());
  }

  std::vector<Index> cell_;  // The measurement that each coordinate goes into.
};

}  // namespace chardiff
