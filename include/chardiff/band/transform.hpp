#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "chardiff/core/product.hpp"
#include "chardiff/core/volume.hpp"
#include "chardiff/frame/catalogue.hpp"

namespace chardiff::detail {

/// Calls `work(first, size)` on parts of `count` items of `width` values each, in parallel if they are many.
/// Inside a loop over samples this stays on its thread, so one large sample is as busy as many small ones.
template <class Work>
void for_values(Index count, Index width, const Work& work) {
  for_parts(count, divide_up(Index{1} << 14, width), work);
}

/// Room to transform one sample.
template <class Scalar>
class TransformRoom {
 public:
  // A product reads whole registers, and so a little past the end.
  explicit TransformRoom(Index dimension) : lines_(3, round_up(dimension, 16) + 16) {}
  /// The transform's own two lines.
  std::pair<Scalar*, Scalar*> pair() { return {lines_.at(0), lines_.at(1)}; }
  /// One more, for its caller.
  Scalar* spare() { return lines_.at(2); }

 private:
  Scratch<Scalar> lines_;
};

/// Shares the samples of a batch among the threads, each with a room of its own.
template <class Scalar>
class Rooms {
 public:
  Rooms(Index samples, Index dimension)
      : rooms_(std::clamp<Index>(samples, 1, thread_count()), TransformRoom<Scalar>(dimension)) {}

  /// Calls `work(sample, room)`.
  template <class Work>
  void each(Index samples, const Work& work) {
    const Index part = std::max<Index>(1, divide_up(samples, std::ssize(rooms_)));
    for_parts(samples, part, [&](Index first, Index size) {
      for (Index i = first; i < first + size; ++i) work(i, rooms_[first / part]);
    });
  }

 private:
  std::vector<TransformRoom<Scalar>> rooms_;
};

/// The orthonormal cosine transform of a volume along every axis, with a rotation of its channels.
template <class Scalar>
class VolumeTransform {
 public:
  static constexpr Index max_frames = 4096;

  VolumeTransform(const Volume& volume, const Batch<float>& channel_axes)
      : volume_(volume),
        planes_(make_cosine_frame<Scalar>({1, volume.height, volume.width})),
        channels_{channel_axes.template cast<Scalar>(), channel_axes.transpose().template cast<Scalar>()} {
    require(volume.frames <= max_frames, "a sample can have at most ", max_frames, " frames, got ",
            volume.frames);
    if (volume.frames > 1)
      frames_ = {cosine_matrix<Scalar>(volume.frames), cosine_matrix<Scalar>(volume.frames, true)};
  }

  /// Returns the coefficients, which lie in the room.
  Scalar* project(const Scalar* x, TransformRoom<Scalar>& room) const {
    auto lines = room.pair();
    for_planes([&](Index at, Index count, Index size) {
      if (size == 1) return (void)std::copy_n(x + at, count, lines.first + at);
      planes_->project({x + at, count, size}, {lines.first + at, count, size});
    });
    turn(frames_.first, volume_.plane(), lines);
    turn(channels_.first, volume_.pixels(), lines);
    return lines.first;
  }

  /// Adds to x the sample whose coefficients are in the room's first line.
  void lift(TransformRoom<Scalar>& room, Scalar* x) const {
    auto lines = room.pair();
    turn(channels_.second, volume_.pixels(), lines);
    turn(frames_.second, volume_.plane(), lines);
    for_planes([&](Index at, Index count, Index size) {
      if (size == 1) return add_multiple(x + at, 1, lines.first + at, count);
      planes_->lift({lines.first + at, count, size}, {x + at, count, size});
    });
  }

 private:
  template <class Work>
  void for_planes(const Work& work) const {
    const Index size = volume_.plane();
    for_values(volume_.dimension() / size, size,
               [&](Index first, Index count) { work(first * size, count, size); });
  }

  /// Multiplies by a matrix along the axis whose entries are `stride` apart.
  void turn(const Batch<Scalar>& matrix, Index stride, std::pair<Scalar*, Scalar*>& lines) const {
    if (matrix.rows() < 2) return;
    for (Index at = 0; at < volume_.dimension(); at += matrix.rows() * stride) {
      for_parts(stride, round_up(divide_up(Index{1} << 14, matrix.rows()), 64), [&](Index first, Index size) {
        PackedMatrix<Scalar>::multiply_rows(matrix, lines.first + at + first, stride, size,
                                            lines.second + at + first, stride);
      });
    }
    std::swap(lines.first, lines.second);
  }

  Volume volume_;
  FramePointer<Scalar> planes_;
  std::pair<Batch<Scalar>, Batch<Scalar>> channels_;  // Forward and back.
  std::pair<Batch<Scalar>, Batch<Scalar>> frames_;
};

}  // namespace chardiff::detail
