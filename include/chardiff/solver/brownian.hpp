#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "chardiff/core/level.hpp"
#include "chardiff/core/lines.hpp"
#include "chardiff/core/noise.hpp"

namespace chardiff::detail {

/// A stretch of one Brownian path over lambda, which the seed alone decides. Runs on different grids cut the
/// same path in different places, and so converge to the same sample.
///
/// The path is Levy's: a line, plus a tent of random height on each half, each quarter, and so on. Only the
/// tents that hold an end of the stretch add to its increment.
class BrownianStretch {
 public:
  BrownianStretch() = default;

  /// The `index`-th of `count` equal parts of a step. The state forgets noise within about one unit of
  /// lambda, so of a longer step only the last unit counts.
  BrownianStretch(const Move& move, int index, int count) {
    const double end = std::min(move.to.lambda(), reach);
    const double start = std::max(move.from.lambda(), end - 1);
    from_ = position(std::lerp(start, end, 1.0 * index / count));
    to_ = position(std::lerp(start, end, (index + 1.0) / count));
  }

  /// Whether it is too short for the path to resolve.
  [[nodiscard]] bool empty() const { return to_ <= from_; }

  /// Values `first` and on of the path's increment, scaled to unit variance. `room` is as long as `out`.
  template <class Scalar>
  void increment(std::uint64_t seed, Index first, Line<Scalar> out, Scalar* room) const {
    const double length = to_ - from_;
    out.setZero();
    const auto add = [&](std::uint32_t tent, double weight) {
      if (weight == 0) return;
      Noise{seed, Purpose::path, tent}.values(first, out.size(), room);
      add_multiple(out.data(), weight / std::sqrt(length), room, out.size());
    };
    add(0, length / std::sqrt(1 << depth));
    for (int level = 0; level < depth; ++level) {
      const std::uint32_t width = 1U << (depth - level);
      const auto tent = [&](std::uint32_t at) { return (1U << level) + at / width; };
      const auto height = [&](std::uint32_t at) {
        return std::min(at % width, width - at % width) / std::sqrt(width);
      };
      const bool shared = tent(from_) == tent(to_);
      add(tent(to_), height(to_) - (shared ? height(from_) : 0));
      add(tent(from_), shared ? 0 : -height(from_));
    }
  }

 private:
  static constexpr int depth = 18;
  static constexpr double reach = 12;  // The path covers lambda from -reach to reach.

  static std::uint32_t position(double lambda) {
    return static_cast<std::uint32_t>(
        std::lround(std::clamp(0.5 + lambda / (2 * reach), 0.0, 1.0) * (1 << depth)));
  }

  std::uint32_t from_ = 0;
  std::uint32_t to_ = 0;
};

}  // namespace chardiff::detail
