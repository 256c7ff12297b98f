#pragma once

#include <algorithm>
#include <string>

#include "chardiff/core/batch.hpp"

// How an array from outside is taken as samples, by the library, the command and Python alike.
namespace chardiff {

/// Turns the values of a uint8 array, which are taken for pixels, from [0, 255] to [-1, 1].
template <class Scalar>
void scale_pixels(View<Scalar> x) {
  x = x.array() / Scalar(127.5) - 1;
}

/// Whether a sample looks like (H, W, C): two long sides, then up to four channels.
inline bool looks_channels_last(const Shape& shape) {
  return shape.size() == 3 && std::min(shape[0], shape[1]) > 4 && shape[2] <= 4;
}

/// The shape as (C, H, W). One that looks like (H, W, C) is refused, unless C is 1 and so the order is moot.
inline Shape channels_first(const Shape& shape) {
  if (!looks_channels_last(shape)) return shape;
  require(shape[2] == 1, "the shape ", shape,
          " looks channels-last; give images as (N, C, H, W), with array.transpose(0, 3, 1, 2)");
  return {1, shape[0], shape[1]};
}

/// The likely cause, for the end of a message, if samples of one shape came where another was expected.
inline std::string likely_cause(const Shape& found, const Shape& expected) {
  if (expected.size() > 1 && Shape(expected.begin() + 1, expected.end()) == found)
    return "; each looks like a part of a sample, as when an iterable gives samples in place of batches";
  if (found.size() < 2) return {};
  Shape moved = found;
  std::rotate(moved.begin(), moved.end() - 1, moved.end());
  if (moved == expected) {
    std::string axes = text("0, ", found.size());
    for (std::size_t axis = 1; axis < found.size(); ++axis) axes += text(", ", axis);
    return text("; they look channels-last, so use array.transpose(", axes, ")");
  }
  return Shape(found.begin() + 1, found.end()) == expected ? "; each looks like a batch, so concatenate them"
                                                           : "";
}

namespace detail {

/// Copies one image from (H, W, C) to its `shape`, (C, H, W).
template <class From, class To>
void copy_channels_first(const From* from, const Shape& shape, To* to) {
  const Index pixels = shape[1] * shape[2];
  for (Index channel = 0; channel < shape[0]; ++channel) {
    for (Index k = 0; k < pixels; ++k) to[channel * pixels + k] = from[k * shape[0] + channel];
  }
}

}  // namespace detail
}  // namespace chardiff
