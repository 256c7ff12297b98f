#pragma once

#include <optional>

#include "chardiff/core/batch.hpp"

namespace chardiff {

/// A sample as planes of pixels. A signal has height 1.
struct Layout {
  Index channels = 1;
  Index height = 1;
  Index width = 1;

  [[nodiscard]] Index pixels() const { return height * width; }
  [[nodiscard]] Index dimension() const { return channels * pixels(); }

  /// Nothing for a plain vector. Two axes are (channels, length) if the first is at most 4, and otherwise a
  /// grey image. With more axes the last two are the plane.
  static std::optional<Layout> of(const Shape& shape) {
    const Index dimension = shape.dimension();
    if (shape.size() == 1) return std::nullopt;
    const Index height = shape.size() == 2 && shape[0] <= 4 ? 1 : shape[shape.size() - 2];
    return Layout{dimension / (height * shape.back()), height, shape.back()};
  }
};

}  // namespace chardiff
