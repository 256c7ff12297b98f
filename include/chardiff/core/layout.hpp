#pragma once

#include <optional>

#include "chardiff/core/volume.hpp"

namespace chardiff {

/// A sample as planes of pixels. A signal has height 1.
struct Layout {
  Index channels = 1;
  Index height = 1;
  Index width = 1;

  [[nodiscard]] Index pixels() const { return height * width; }
  [[nodiscard]] Index dimension() const { return channels * pixels(); }

  /// The planes of its Volume. Nothing for a plain vector.
  static std::optional<Layout> of(const Shape& shape) {
    const auto [channels, frames, height, width] = Volume::of(shape);
    return shape.size() == 1 ? std::nullopt : std::optional(Layout{channels * frames, height, width});
  }
};

}  // namespace chardiff
