#pragma once

#include <array>
#include <numeric>
#include <vector>

#include "chardiff/band/layout.hpp"
#include "chardiff/band/transform.hpp"

namespace chardiff::detail {

/// The orthonormal transform of a BandLayout. Coefficients come out sorted by band, so that each band is one
/// run of memory.
template <class Scalar>
class Bands {
 public:
  explicit Bands(const BandLayout& layout)
      : layout_(layout),
        transform_(layout.volume, layout.channel_axes),
        forward_(layout.coarse_axes.transpose()),
        back_(layout.coarse_axes),
        starts_(layout.bands() + 1),
        order_(dimension()),
        mean_(dimension()) {
    const std::vector<std::uint32_t> band = layout.band_of_each();
    for (const std::uint32_t entry : band) ++starts_[entry + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    std::vector<Index> next = starts_;
    for (Index j = 0; j < dimension(); ++j) order_[next[band[j]]++] = j;

    for (Index j = 0; j < dimension(); ++j) mean_[j] = layout.centres[j / layout.volume.pixels()];
    TransformRoom<Scalar> room(dimension());
    Scalar* values = transform_.project(mean_.data(), room);
    // A constant has one coefficient. A fit would give huge weights to the others' rounding.
    for (Index j = 0; j < dimension(); ++j) values[j] *= j % layout.volume.pixels() == 0 ? 1 : 0;
    for (std::size_t k = 0; k < layout.coarse.size(); ++k) values[layout.coarse[k]] = layout.coarse_mean[k];
    sort(values, mean_.data());
  }

  /// For a `tile` of vectors side by side. Their whole transform becomes a turn of the channels.
  Bands(const Bands& one, Index tile)
      : layout_{{one.dimension(), 1, 1, tile}, one.layout_.centres, one.layout_.spreads, one.matrix()},
        transform_(layout_.volume, layout_.channel_axes),
        starts_(one.starts_),
        mean_(dimension()),
        whole_{layout_.channel_axes.template cast<Scalar>(),
               layout_.channel_axes.transpose().template cast<Scalar>()} {
    for (Index& start : starts_) start *= tile;
    for (Index j = 0; j < dimension(); ++j) mean_[j] = one.mean_[j / tile];
  }

  [[nodiscard]] const BandLayout& layout() const { return layout_; }
  [[nodiscard]] Index dimension() const { return layout_.volume.dimension(); }
  [[nodiscard]] Index count() const { return std::ssize(starts_) - 1; }
  [[nodiscard]] Index first(Index band) const { return starts_[band]; }
  [[nodiscard]] Index size(Index band) const { return starts_[band + 1] - starts_[band]; }
  /// The coefficients of the samples' mean, as far as the layout knows it.
  [[nodiscard]] const Scalar* mean() const { return mean_.data(); }

  void project(const Scalar* x, Scalar* coefficients, TransformRoom<Scalar>& room) const {
    if (order_.empty()) return turn_tile(whole_.first, x, coefficients, false);
    Scalar* values = transform_.project(x, room);
    turn_coarse(forward_, values);
    sort(values, coefficients);
  }

  /// x += the sample with these coefficients.
  void lift(const Scalar* coefficients, Scalar* x, TransformRoom<Scalar>& room) const {
    if (order_.empty()) return turn_tile(whole_.second, coefficients, x, true);
    Scalar* values = room.pair().first;
    for_values(dimension(), 1, [&](Index from, Index length) {
      for (Index j = from; j < from + length; ++j) values[order_[j]] = coefficients[j];
    });
    turn_coarse(back_, values);
    transform_.lift(room, x);
  }

  /// Calls `work(band, first, size)` on stretches that cover the coefficients.
  template <class Work>
  void for_stretches(const Work& work) const {
    for_values(dimension(), 1, [&](Index from, Index length) {
      for (Index band = 0; band < count(); ++band) {
        const Index begin = std::max(from, starts_[band]);
        const Index end = std::min(from + length, starts_[band + 1]);
        if (begin < end) work(band, begin, end - begin);
      }
    });
  }

 private:
  /// The transform of a vector, with a row for each coefficient.
  [[nodiscard]] Batch<float> matrix() const {
    Batch<float> rows(dimension(), dimension());
    TransformRoom<Scalar> room(dimension());
    for (Index j = 0; j < dimension(); ++j) {
      std::vector<Scalar> unit(dimension());
      unit[j] = 1;
      project(unit.data(), room.spare(), room);
      for (Index k = 0; k < dimension(); ++k) rows(k, j) = static_cast<float>(room.spare()[k]);
    }
    return rows;
  }

  void turn_tile(const Batch<Scalar>& matrix, const Scalar* from, Scalar* to, bool add) const {
    const Index tile = layout_.volume.width;
    PackedMatrix<Scalar>::multiply_rows(matrix, from, tile, tile, to, tile, add);
  }

  void sort(const Scalar* values, Scalar* sorted) const {
    for_values(dimension(), 1, [&](Index from, Index length) {
      for (Index j = from; j < from + length; ++j) sorted[j] = values[order_[j]];
    });
  }

  void turn_coarse(const PackedMatrix<Scalar>& matrix, Scalar* values) const {
    std::array<Scalar, BandLayout::max_axes> from;
    std::array<Scalar, BandLayout::max_axes> to;
    for (Index k = 0; k < matrix.rows(); ++k) from[k] = values[layout_.coarse[k]];
    matrix.multiply({from.data(), 1, BandLayout::max_axes}, {to.data(), 1, BandLayout::max_axes});
    for (Index k = 0; k < matrix.rows(); ++k) values[layout_.coarse[k]] = to[k];
  }

  BandLayout layout_;
  VolumeTransform<Scalar> transform_;
  PackedMatrix<Scalar> forward_;
  PackedMatrix<Scalar> back_;
  std::vector<Index> starts_;
  std::vector<std::uint32_t> order_;
  std::vector<Scalar> mean_;
  std::pair<Batch<Scalar>, Batch<Scalar>> whole_;  // For a tile: forward and back.
};

}  // namespace chardiff::detail
