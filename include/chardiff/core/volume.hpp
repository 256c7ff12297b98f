#pragma once

#include "chardiff/core/batch.hpp"

namespace chardiff {

/// A sample as channels of frames of planes. An image has one frame, a signal also has height 1, and a plain
/// vector is all channels.
struct Volume {
  Index channels = 1;
  Index frames = 1;
  Index height = 1;
  Index width = 1;

  bool operator==(const Volume&) const = default;

  [[nodiscard]] Index plane() const { return height * width; }
  /// The values in one channel.
  [[nodiscard]] Index pixels() const { return frames * plane(); }
  [[nodiscard]] Index dimension() const { return channels * pixels(); }

  /// Two axes are a signal's channels and length if the first is at most 4, and otherwise a grey image. Of
  /// more, the first is the channels, the last two are the plane, and any between are the frames.
  static Volume of(const Shape& shape) {
    const Index dimension = shape.dimension();
    if (shape.size() == 1) return {dimension};
    if (shape.size() == 2)
      return shape[0] <= 4 ? Volume{shape[0], 1, 1, shape[1]} : Volume{1, 1, shape[0], shape[1]};
    const Index height = shape[shape.size() - 2];
    return {shape[0], dimension / (shape[0] * height * shape.back()), height, shape.back()};
  }
};

}  // namespace chardiff
