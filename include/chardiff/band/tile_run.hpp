#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "chardiff/band/run.hpp"

namespace chardiff::detail {

/// A TableRun for short vectors, which alone would not fill a register. It lays a tile of them side by side,
/// so that each coordinate is a channel and each sample a pixel, and steps that as one sample.
template <class Scalar>
class TileRun final : public FittedRun<Scalar> {
 public:
  static constexpr Index tile = 32;

  static bool suits(const Volume& volume) {
    return volume.pixels() == 1 && volume.channels <= BandLayout::max_axes;
  }

  TileRun(const FittedTable& table, Index samples)
      : table_(table),
        bands_(table.bands->in<Scalar>(tile)),
        tiles_(divide_up(samples, tile)),
        terms_(bands_, table.terms, tiles_),
        rooms_(tiles_, bands_.dimension()),
        lines_(2 * tiles_, bands_.dimension()),
        unusual_(tiles_ * tile),
        samples_(samples) {}

  void start(View<Scalar> x) override {
    rooms_.each(tiles_, [&](Index t, TransformRoom<Scalar>& room) {
      terms_.begin(t, laid(x.data(), t, 0), room);
      terms_.combine(t, table_.rows[0], table_.levels[0], &lines_(2 * t, 0), room);
      put_back(x, t, 0);
    });
  }

  void step(View<Scalar> x, const Scalar* clean, const Move& move) override {
    const FittedRow& row = table_.rows[move.step + 1];
    rooms_.each(tiles_, [&](Index t, TransformRoom<Scalar>& room) {
      terms_.absorb(t, laid(x.data(), t, 0), laid(clean, t, 1), move, room);
      std::uint8_t* unusual = &unusual_[t * tile];
      if (table_.watched()) {
        const auto [a, b, c, d, e] = terms_.template signs_by_pixel<tile>(t);
        for (Index j = 0; j < count(t); ++j) unusual[j] |= row.unusual({a[j], b[j], c[j], d[j], e[j]});
      }
      terms_.combine(t, row, move.to, &lines_(2 * t, 0), room);
      if (std::any_of(unusual, unusual + tile, [](std::uint8_t bits) { return bits != 0; }))
        terms_.combine(t, row, move.to, &lines_(2 * t + 1, 0), room, true);
      put_back(x, t, 1);
    });
  }

  [[nodiscard]] Index strays() const override { return count_strays(unusual_); }

 private:
  [[nodiscard]] Index count(Index t) const { return std::min(tile, samples_ - t * tile); }

  /// A tile of these rows, in one of its two lines. A last tile is filled up with zeros.
  const Scalar* laid(const Scalar* rows, Index t, Index line) {
    const Index size = lines_.cols() / tile;
    Scalar* to = &lines_(2 * t + line, 0);
    if (count(t) < tile) std::fill_n(to, lines_.cols(), 0);
    for (Index j = 0; j < count(t); ++j) {
      for (Index c = 0; c < size; ++c) to[c * tile + j] = rows[(t * tile + j) * size + c];
    }
    return to;
  }

  /// From the first line, or for an unusual sample from the `tied` one.
  void put_back(View<Scalar> x, Index t, Index tied) const {
    for (Index j = 0; j < count(t); ++j) {
      const Scalar* from = &lines_(2 * t + (unusual_[t * tile + j] != 0 ? tied : 0), j);
      for (Index c = 0; c < x.cols(); ++c) x(t * tile + j, c) = from[c * tile];
    }
  }

  const FittedTable& table_;
  const Bands<Scalar>& bands_;
  Index tiles_;
  Terms<Scalar> terms_;
  Rooms<Scalar> rooms_;
  Batch<Scalar> lines_;
  std::vector<std::uint8_t> unusual_;
  Index samples_;
};

template <class Scalar>
std::unique_ptr<FittedRun<Scalar>> make_fitted_run(const FittedTable& table, Index samples) {
  if (TileRun<Scalar>::suits(table.bands->layout().volume))
    return std::make_unique<TileRun<Scalar>>(table, samples);
  return std::make_unique<TableRun<Scalar>>(table, samples);
}

}  // namespace chardiff::detail
