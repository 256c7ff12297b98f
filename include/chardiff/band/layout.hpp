#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "chardiff/core/volume.hpp"

namespace chardiff::detail {

/// How a sample is split into bands: groups of orthonormal directions of about the same variance.
///
/// Each channel goes through a cosine transform along every axis, and the channels are turned to their
/// principal axes. A *cell* is one such axis times one ring of frequencies. The few *coarse* coefficients of
/// most variance may then be turned to principal axes of their own. Each cell and each of those is in one
/// band.
struct BandLayout {
  Volume volume{};
  std::vector<double> centres{};  ///< Each channel's mean.
  std::vector<double> spreads{};  ///< Each channel's standard deviation.
  Batch<float> channel_axes{};    ///< One in each row. Empty leaves the channels as they are.
  std::vector<Index> cell_bands{};
  std::vector<Index> coarse{};  ///< Positions among the coefficients.
  Batch<float> coarse_axes{};   ///< One in each row.
  std::vector<Index> coarse_bands{};
  std::vector<double> coarse_mean{};  ///< The samples' mean along each of those axes.

  /// The most directions that are turned together. The matrix then takes 64 KB, and turning all gained
  /// nothing.
  static constexpr Index max_axes = 128;

  [[nodiscard]] Index bands() const {
    Index last = 0;
    for (const auto* list : {&cell_bands, &coarse_bands}) {
      for (const Index band : *list) last = std::max(last, band);
    }
    return last + 1;
  }

  [[nodiscard]] Index cells() const { return volume.channels * frame_rings() * plane_rings(); }

  /// The cell of each coefficient. Rings are half an octave wide in a plane, and an octave across frames.
  [[nodiscard]] std::vector<std::uint32_t> cell_of_each() const {
    std::vector<std::uint32_t> all(volume.dimension());
    for (Index at = 0; at < volume.plane(); ++at) all[at] = plane_ring(at / volume.width, at % volume.width);
    for (Index plane = 1; plane < volume.channels * volume.frames; ++plane) {
      const Index first =
          (plane / volume.frames * frame_rings() + octave(plane % volume.frames)) * plane_rings();
      for (Index at = 0; at < volume.plane(); ++at) all[plane * volume.plane() + at] = first + all[at];
    }
    return all;
  }

  /// The band of each coefficient, with the coarse axes in the places of the coarse coefficients.
  [[nodiscard]] std::vector<std::uint32_t> band_of_each() const {
    std::vector<std::uint32_t> band = cell_of_each();
    for (std::uint32_t& entry : band) entry = cell_bands[entry];
    for (std::size_t k = 0; k < coarse.size(); ++k) band[coarse[k]] = coarse_bands[k];
    return band;
  }

  /// For samples with other sides, if it has no coarse axes. A ring counts cycles across the whole sample,
  /// and any that is finer than those known joins the last of them.
  [[nodiscard]] BandLayout resized(const Volume& sides) const {
    BandLayout other{sides, centres, spreads, channel_axes};
    for (Index cell = 0; cell < other.cells(); ++cell) {
      const Index plane = std::min(cell % other.plane_rings(), plane_rings() - 1);
      const Index frame = std::min(cell / other.plane_rings() % other.frame_rings(), frame_rings() - 1);
      const Index channel = cell / other.plane_rings() / other.frame_rings();
      other.cell_bands.push_back(cell_bands[(channel * frame_rings() + frame) * plane_rings() + plane]);
    }
    return other;
  }

  /// Fails unless the parts fit each other.
  void check() const {
    const Index channels = volume.channels;
    const Index count = std::ssize(coarse);
    require(std::ssize(centres) == channels && std::ssize(spreads) == channels &&
                *std::ranges::min_element(spreads) > 0,
            "the bands need a centre and a positive spread for each of ", channels, " channels");
    if (channel_axes.size() > 0) require_size(channel_axes, channels, channels, "the channels' axes");
    require(count <= max_axes && std::ssize(coarse_bands) == count && std::ssize(coarse_mean) == count,
            "the bands need up to ", max_axes, " coarse coefficients, each with a band and a mean");
    require_size(coarse_axes, count, count, "the coarse axes");
    require(std::ranges::all_of(coarse, [&](Index at) { return at < volume.dimension(); }),
            "a coarse coefficient is outside the sample");
    require(std::ssize(cell_bands) == cells(), "the bands need ", cells(), " cells, got ", cell_bands.size());
  }

  bool operator==(const BandLayout& other) const {
    return volume == other.volume && centres == other.centres && spreads == other.spreads &&
           same_values(channel_axes, other.channel_axes) && cell_bands == other.cell_bands &&
           coarse == other.coarse && same_values(coarse_axes, other.coarse_axes) &&
           coarse_bands == other.coarse_bands && coarse_mean == other.coarse_mean;
  }

 private:
  // Whole numbers throughout, so that a file means the same on every machine.
  static Index octave(Index value) { return std::bit_width(static_cast<std::uint64_t>(value)); }

  [[nodiscard]] Index plane_ring(Index row, Index column) const {
    const Index side = std::max(volume.height, volume.width);
    const Index down = row * side / volume.height;
    const Index across = column * side / volume.width;
    return octave(down * down + across * across);
  }

  [[nodiscard]] Index plane_rings() const { return plane_ring(volume.height - 1, volume.width - 1) + 1; }
  [[nodiscard]] Index frame_rings() const { return octave(volume.frames - 1) + 1; }
};

}  // namespace chardiff::detail
