#pragma once

#include "chardiff/frame/frame.hpp"

namespace chardiff {

/// Each coordinate, or pixel, is a slice.
template <class Scalar>
class CoordinateFrame : public Frame<Scalar> {
 public:
  static constexpr const char* kind = "coordinates";

  explicit CoordinateFrame(const Shape& shape) : dimension_(shape.dimension()) {}

  [[nodiscard]] Index dimension() const override { return dimension_; }
  [[nodiscard]] Index slices() const override { return dimension_; }
  void project(ConstView<Scalar> x, View<Scalar> y) const override { y = x; }
  void lift(View<Scalar> y, View<Scalar> x) const override { x += y; }
  [[nodiscard]] FrameRecord<Scalar> record() const override { return {kind}; }

 private:
  Index dimension_;
};

}  // namespace chardiff
