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

  /// The first axis is the channels. Any between it and the last two are the frames.
  static Volume of(const Shape& shape) {
    const Index dimension = shape.dimension();
    const Index width = shape.size() > 1 ? shape.back() : 1;
    const Index height = shape.size() > 2 ? shape[shape.size() - 2] : 1;
    return {shape[0], dimension / (shape[0] * height * width), height, width};
  }
};

}  // namespace chardiff
