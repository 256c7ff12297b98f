#pragma once

#include <cstdint>
#include <utility>

#include "chardiff/core/decompose.hpp"
#include "chardiff/core/noise.hpp"
#include "chardiff/core/product.hpp"
#include "chardiff/frame/frame.hpp"

namespace chardiff {

/// Slices along given orthonormal axes, one in each row, at a cost of axes x d for each sample.
template <class Scalar>
class AxesFrame : public Frame<Scalar> {
 public:
  static constexpr const char* kind = "axes";

  explicit AxesFrame(Batch<Scalar> axes) : axes_(std::move(axes)), forward_(axes_.transpose()), back_(axes_) {
    require(axes_.size() > 0, "a frame needs at least one axis");
  }

  [[nodiscard]] Index dimension() const override { return axes_.cols(); }
  [[nodiscard]] Index slices() const override { return axes_.rows(); }
  void project(ConstView<Scalar> x, View<Scalar> y) const override { forward_.multiply(x, y); }
  void lift(View<Scalar> y, View<Scalar> x) const override { back_.multiply(y, x, true); }
  [[nodiscard]] FrameRecord<Scalar> record() const override { return {kind, axes_}; }

 private:
  Batch<Scalar> axes_;
  detail::PackedMatrix<Scalar> forward_;
  detail::PackedMatrix<Scalar> back_;
};

/// `count` uniformly random orthonormal axes: a random rotation if there are as many as dimensions.
template <class Scalar>
Batch<Scalar> random_axes(Index count, Index dimension, const Noise& noise) {
  require(count >= 1 && count <= dimension, "there is no room for ", count, " axes in ", dimension,
          " dimensions");
  Batch<double> axes = noise.batch<double>(count, dimension);
  detail::orthonormalise<double>(axes);
  return axes.cast<Scalar>();
}

}  // namespace chardiff
