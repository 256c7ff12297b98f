#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "chardiff/core/lines.hpp"
#include "chardiff/core/parallel.hpp"
#include "chardiff/core/volume.hpp"

namespace chardiff::detail {

/// The 3 x 3 patches of a volume, across all its channels.
///
/// It works on *planes*: the volume with its channels last. Each row of a patch is then one run of memory,
/// and a patch is known by the *place* of its first pixel. So a kernel can read the patches where they lie.
template <class Scalar>
class PatchGrid {
 public:
  using Planes = Eigen::Array<Scalar, Eigen::Dynamic, 1>;

  /// With more channels than this, each is a sample of patches by itself: the cost grows as their square.
  static constexpr Index max_channels = 64;

  explicit PatchGrid(const Volume& volume)
      : volume_(volume),
        channels_(volume.channels <= max_channels ? volume.channels : 1),
        down_(std::min<Index>(3, volume.height)),
        across_(std::min<Index>(3, volume.width)),
        whole_(lines() * volume.width - (down_ - 1) * volume.width - (across_ - 1)) {
    for (Index line = 0; line + down_ <= lines(); ++line) {
      if (line % volume.height + down_ <= volume.height)
        std::fill_n(&whole_[line * volume.width], volume.width - across_ + 1, 1);
    }
  }

  [[nodiscard]] Index channels() const { return channels_; }
  [[nodiscard]] Index length() const { return down_ * run(); }
  [[nodiscard]] Index count() const {
    return lines() / volume_.height * (volume_.height - down_ + 1) * (volume_.width - across_ + 1);
  }

  /// A patch is `runs` runs of `run` values, which start `jump` apart.
  [[nodiscard]] Index runs() const { return down_; }
  [[nodiscard]] Index run() const { return across_ * channels_; }
  [[nodiscard]] Index jump() const { return volume_.width * channels_; }

  [[nodiscard]] Index places() const { return std::ssize(whole_); }
  /// Whether the patch at a place stays inside its plane. No other counts.
  [[nodiscard]] bool whole(Index place) const { return whole_[place] != 0; }

  /// A sample's planes, less its channels' centres.
  [[nodiscard]] Planes arrange(const Scalar* x, const std::vector<double>& centres) const {
    Planes planes(volume_.dimension());
    for_stretches([&](Index channel, Index pixel, Index at, Index size) {
      const auto centre = static_cast<Scalar>(centres[channel]);
      for (Index k = 0; k < size; ++k) planes[at + k * channels_] = x[pixel + k] - centre;
    });
    return planes;
  }

  /// x += the adjoint of `arrange`.
  void add_arranged(const Planes& planes, Scalar* x) const {
    for_stretches([&](Index /*channel*/, Index pixel, Index at, Index size) {
      for (Index k = 0; k < size; ++k) x[pixel + k] += planes[at + k * channels_];
    });
  }

  /// One patch in each row.
  [[nodiscard]] Batch<Scalar> gather(const Planes& planes) const {
    Batch<Scalar> patches(count(), length());
    Scalar* to = patches.data();
    for (Index place = 0; place < places(); ++place) {
      for (Index row = 0; whole(place) && row < down_; ++row, to += run())
        std::copy_n(&planes[place * channels_ + row * jump()], run(), to);
    }
    return patches;
  }

  /// Whether planes of half the size would still hold a whole patch.
  [[nodiscard]] bool can_halve() const {
    const auto can = [](Index side) { return side == 1 || side >= 6; };
    return can(volume_.height) && can(volume_.width) && volume_.plane() > 1;
  }

  [[nodiscard]] PatchGrid halved() const {
    return PatchGrid({volume_.channels, volume_.frames, half(volume_.height), half(volume_.width)});
  }

  /// The planes of the halved grid: the mean of each square of four.
  [[nodiscard]] Planes halve(const Planes& planes) const {
    Planes small(lines() / volume_.height * half(volume_.height) * half(volume_.width) * channels_);
    for_squares([&](Index to, Index from, Index right, Index below) {
      small[to] =
          (planes[from] + planes[from + right] + planes[from + below] + planes[from + right + below]) / 4;
    });
    return small;
  }

  /// planes += the adjoint of `halve`.
  void add_halved(const Planes& small, Planes& planes) const {
    for_squares([&](Index to, Index from, Index right, Index below) {
      const Scalar share = small[to] / 4;
      planes[from] += share;
      planes[from + right] += share;
      planes[from + below] += share;
      planes[from + right + below] += share;
    });
  }

 private:
  static Index half(Index side) { return std::max<Index>(1, side / 2); }

  [[nodiscard]] Index lines() const { return volume_.dimension() / jump(); }

  /// Calls `visit(channel, pixel, place in the planes, size)` on stretches of pixels that stay in cache.
  template <class Visit>
  void for_stretches(const Visit& visit) const {
    const Index pixels = volume_.pixels();
    for_parts(pixels, divide_up(1 << 15, volume_.channels), [&](Index part, Index length) {
      for_tiles(length, divide_up(4096, channels_), [&](Index first, Index size) {
        for (Index channel = 0; channel < volume_.channels; ++channel) {
          const Index pixel = channel * pixels + part + first;
          visit(channel, pixel, channels_ == 1 ? pixel : (part + first) * channels_ + channel, size);
        }
      });
    });
  }

  /// Calls `visit(value of the halved planes, its first of four, the step right, the step down)`.
  template <class Visit>
  void for_squares(const Visit& visit) const {
    const Index height = half(volume_.height);
    const Index width = half(volume_.width);
    const Index right = volume_.width > 1 ? channels_ : 0;
    const Index below = volume_.height > 1 ? jump() : 0;
    for_parts(lines() / volume_.height * height, divide_up(1 << 14, jump()), [&](Index first, Index size) {
      for (Index line = first; line < first + size; ++line) {
        const Index from = (line / height * volume_.height + 2 * (line % height)) * jump();
        for (Index column = 0; column < width; ++column) {
          for (Index k = 0; k < channels_; ++k)
            visit((line * width + column) * channels_ + k, from + 2 * column * channels_ + k, right, below);
        }
      }
    });
  }

  Volume volume_;
  Index channels_;
  Index down_;
  Index across_;
  std::vector<std::uint8_t> whole_;
};

}  // namespace chardiff::detail
