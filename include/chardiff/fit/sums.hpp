#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "chardiff/band/terms.hpp"
#include "chardiff/core/moments.hpp"

// The sums of products that regression and gradients need, of one sample at a time.
namespace chardiff::detail {

/// totals += for each band, the product of each of `lines` with `other`. The bands' totals are `stride`
/// apart.
template <class Scalar>
void add_band_products(const Bands<Scalar>& bands, std::span<const Scalar* const> lines, const Scalar* other,
                       double* totals, Index stride) {
  for (Index band = 0; band < bands.count(); ++band) {
    for_tiles(bands.size(band), 2048, [&](Index from, Index size) {
      const Index at = bands.first(band) + from;
      for (Index k = 0; k < std::ssize(lines); ++k)
        totals[band * stride + k] += dot(lines[k] + at, other + at, size);
    });
  }
}

/// Calls `visit(features, first, size)` on tiles of a sample, with one of the gates' features in each row.
/// Only every `stride`-th tile is visited, counting from `phase`.
template <class Scalar, class Visit>
void for_gate_features(const Gates& gates, const BandLayout& layout, const GateInputs<Scalar>& in,
                       const Visit& visit, Index stride = 1, Index phase = 0) {
  constexpr Index tile = 256;
  const Index pixels = layout.volume.pixels();
  const Index dimension = layout.volume.dimension();
  Scratch<Scalar> features(Gates::features, tile + lanes<Scalar>);
  for (Index first = phase % stride * tile; first < dimension; first += stride * tile) {
    const Index end = std::min(dimension, first + tile);
    for (Index at = first, size = 0; at < end; at += size) {
      size = std::min(end - at, pixels - at % pixels);
      const GateKernel<Scalar> kernel(gates, layout, at / pixels);
      Index column = at - first;
      for_packs(in, std::array<Scalar*, 0>{}, at, size, [&](const auto& values, auto& /*none*/) {
        const auto all = kernel.gates(values);
        const auto carriers = kernel.carriers(values);
#pragma GCC unroll 30
        for (Index k = 0; k < Gates::features; ++k)
          store(features.at(k, column), carriers[k / Gates::count] * all[k % Gates::count]);
        column += lanes<Scalar>;
      });
    }
    visit(features, first, end - first);
  }
}

}  // namespace chardiff::detail
