#pragma once

#include <cmath>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>

#include "chardiff/condition/operators.hpp"
#include "chardiff/core/noise.hpp"

namespace chardiff {

/// An observation as people keep it, turned into rows of measurements. One may come without a batch axis, and
/// a mask's as the whole damaged sample.
template <class Scalar, LinearOperator<Scalar> Operator>
Batch<Scalar> as_measurements(const Operator& map, Batch<Scalar> y) {
  constexpr bool masks = std::is_same_v<Operator, Mask<Scalar>>;
  const Index dimension = map.shape().dimension();
  const bool flat = y.cols() == 1 || !std::is_same_v<Operator, Dense<Scalar>>;
  if (flat && (y.size() == map.measurements() || (masks && y.size() == dimension))) y.resize(1, y.size());
  return masks && y.cols() == dimension ? map.apply(y) : y;
}

/// y = A x + noise. It holds copies of the operator and of y, which its own copies share.
template <class Scalar>
class Observation {
 public:
  /// `y` has one row for all samples, or one for each. `noise` is a standard deviation, and may be 0.
  template <LinearOperator<Scalar> Operator>
  Observation(const Operator& map, ConstView<Scalar> y, double noise)
      : shape_(map.shape()), y_(std::make_shared<Batch<Scalar>>(detail::without_repeats(y))), noise_(noise) {
    require(y.rows() > 0 && y.cols() == map.measurements(), "the observation has shape (", y.rows(), ", ",
            y.cols(), "), but the operator has shape (", map.measurements(), ", ", shape_.dimension(), ")");
    require_finite(y, "the observation");
    require(noise >= 0 && std::isfinite(noise * noise),
            "the observation noise must be finite and not negative, got ", noise);
    const auto shared = std::make_shared<const Operator>(map);
    apply_ = [shared](ConstView<Scalar> rows) { return shared->apply(rows); };
    adjoint_ = [shared](ConstView<Scalar> rows) { return shared->adjoint(rows); };
    name_ = text("observation ", detail::hash_values(*y_), " of ", map.name(), " with noise ", noise);
    const Batch<Scalar> probes = Noise{}.batch<Scalar>(8, y.cols());
    gain_ = adjoint(probes).template cast<double>().norm() / probes.template cast<double>().norm();
    require(gain_ > 0 && std::isfinite(gain_), "the operator is zero or not finite");
  }

  [[nodiscard]] Index measurements() const { return y_->cols(); }
  /// The rows of y, or 1 if they are all the same.
  [[nodiscard]] Index count() const { return y_->rows(); }
  [[nodiscard]] double noise() const { return noise_; }
  /// Roughly the length of a row of A.
  [[nodiscard]] double gain() const { return gain_; }
  [[nodiscard]] const std::string& name() const { return name_; }

  [[nodiscard]] Batch<Scalar> apply(ConstView<Scalar> x) const {
    return checked(apply_(x), x.rows(), measurements(), "the operator's output");
  }

  [[nodiscard]] Batch<Scalar> adjoint(ConstView<Scalar> y) const {
    return checked(adjoint_(y), y.rows(), shape_.dimension(), "the adjoint's output");
  }

  /// y - A x for the samples from `first` on.
  [[nodiscard]] Batch<Scalar> residual(ConstView<Scalar> x, Index first = 0) const {
    Batch<Scalar> result = apply(x);
    const std::string what = "the observation";
    for (Index i = x.rows() - 1; i >= 0; --i) {
      result.row(i) = detail::row_for(*y_, first + i, false, what) - result.row(i);
    }
    return result;
  }

  /// Fails unless the operator takes this model's samples, as they are or flattened.
  void require_fits(const Model<Scalar>& model) const {
    const Shape& shape = model.options().shape;
    require(shape.admits(shape_), "the operator has shape (", measurements(), ", ", shape_.dimension(),
            ") and takes samples of shape ", shape_, ", but the model's have shape ", shape);
  }

 private:
  static Batch<Scalar> checked(Batch<Scalar> result, Index rows, Index columns, const char* what) {
    require_size(result, rows, columns, what);
    return result;
  }

  Shape shape_;
  std::shared_ptr<const Batch<Scalar>> y_;
  double noise_;
  double gain_ = 0;
  std::string name_;
  std::function<Batch<Scalar>(ConstView<Scalar>)> apply_, adjoint_;
};

}  // namespace chardiff
