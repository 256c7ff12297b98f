#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "chardiff/core/parallel.hpp"
#include "chardiff/core/simd.hpp"

namespace chardiff {

/// What noise is drawn for. One seed gives independent noise for each purpose.
enum class Purpose : std::uint32_t {
  sampling,
  frequencies,
  radii,
  frames,
  choice,
  calibration,
  validation,
  path
};

namespace detail {

using Words = Pack<std::uint32_t>;

/// Threefry-4x32-20 (Salmon et al. 2011) on one counter in each lane. It needs only additions, shifts and
/// exclusive ors, which every vector instruction set has at full width.
template <std::size_t Ways>
[[gnu::always_inline]] inline void threefry(std::array<std::array<Words, 4>, Ways>& states,
                                            const std::array<std::uint32_t, 4>& key) {
  constexpr int rotations[8][2] = {{10, 26}, {11, 21}, {13, 27}, {23, 5},
                                   {6, 20},  {17, 11}, {25, 10}, {18, 20}};
  const std::uint32_t keys[5] = {key[0], key[1], key[2], key[3],
                                 0x1BD11BDAU ^ key[0] ^ key[1] ^ key[2] ^ key[3]};
#pragma GCC unroll 21
  for (std::uint32_t round = 0; round <= 20; ++round) {
#pragma GCC unroll 4
    for (auto& x : states) {
#pragma GCC unroll 4
      for (std::uint32_t i = 0; i < 4; ++i) {
        if (round % 4 == 0) x[i] = x[i] + Words(keys[(round / 4 + i) % 5] + (i == 3 ? round / 4 : 0));
      }
#pragma GCC unroll 2
      for (std::size_t half = 0; half < 2; ++half) {
        if (round == 20) break;
        const int by = rotations[round % 8][half];
        Words& other = x[(half + round) % 2 == 0 ? 1 : 3];
        x[2 * half] = x[2 * half] + other;
        other = ((other << by) | (other >> (32 - by))) ^ x[2 * half];
      }
    }
  }
}

/// The logarithm of positive, normal floats. xsimd 8's own does not compile for AVX-512 without optimisation.
[[gnu::always_inline]] inline Pack<float> logarithm(const Pack<float>& x) {
  using Floats = Pack<float>;
  // x = 2^k m, with m between the roots of 1/2 and of 2. Then log m = 2 atanh((m - 1) / (m + 1)).
  constexpr std::uint32_t root_of_half = 0x3F3504F3;
  const Words bits = std::bit_cast<Words>(x) + Words(0x3F800000 - root_of_half);
  const Floats k = xsimd::to_float(std::bit_cast<Pack<std::int32_t>>(bits >> 23)) - Floats(127.0F);
  const auto m = std::bit_cast<Floats>((bits & Words(0x007FFFFF)) + Words(root_of_half));
  const Floats s = (m - Floats(1.0F)) / (m + Floats(1.0F));
  return xsimd::fma(k, Floats(0.693147181F),
                    s * polynomial<float>(s * s, 2 / 9.0, 2 / 7.0, 2 / 5.0, 2 / 3.0, 2.0));
}

/// Two independent unit normals from two random words (Box and Muller). The tails reach 6.6.
[[gnu::always_inline]] inline void normal_pair(const Words& radial, const Words& angular, float* first,
                                               float* second) {
  using Floats = Pack<float>;
  const auto uniform = [](const Words& bits) {
    return xsimd::fma(xsimd::to_float(std::bit_cast<Pack<std::int32_t>>(bits >> 1)), Floats(0x1p-31F),
                      Floats(0x1p-32F));
  };
  const Floats radius = xsimd::sqrt(Floats(-2.0F) * logarithm(uniform(radial)));
  const Wave<float> direction = wave<float>(uniform(angular));
  store(first, radius * direction.cos);
  store(second, radius * direction.sin);
}

}  // namespace detail

/// Counter-based unit normal noise. A value is a function of the seed, the draw and its position alone, so
/// sample k is the same at any batch size, thread count or machine count, and in float and double.
struct Noise {
  std::uint64_t seed = 0;
  Purpose purpose = Purpose::sampling;
  std::uint32_t draw = 0;  ///< In a run, 0 is the start and the solver's draws follow.

  [[nodiscard]] Noise at(std::uint32_t other_draw) const { return {seed, purpose, other_draw}; }

  /// Fails unless samples of this dimension can be counted from this index.
  static void require_index(Index first_sample, Index dimension) {
    const Index most = (Index{1} << 62) / std::max<Index>(1, dimension);
    require(first_sample >= 0 && first_sample <= most, "first must be between 0 and ", most, ", got ",
            first_sample);
  }

  /// Values `first` to `first + count` of this draw, on this thread.
  template <class Scalar>
  void values(Index first, Index count, Scalar* out) const {
    alignas(64) std::array<float, block> normals;
    for (Index at = first; at < first + count;) {
      generate(static_cast<std::uint64_t>(at / block), normals.data());
      const Index size = std::min(block - at % block, first + count - at);
      std::copy_n(normals.data() + at % block, size, out + (at - first));
      at += size;
    }
  }

  /// Fills the rows of `out` with the noise of samples `first_sample` and on.
  template <class Scalar>
  void fill(View<Scalar> out, Index first_sample = 0) const {
    require_index(first_sample, out.cols());
    detail::for_parts(out.size(), 32 * block, [&](Index first, Index size) {
      values(first_sample * out.cols() + first, size, out.data() + first);
    });
  }

  template <class Scalar>
  [[nodiscard]] Batch<Scalar> batch(Index rows, Index columns, Index first_sample = 0) const {
    Batch<Scalar> out(rows, columns);
    fill(View<Scalar>(out), first_sample);
    return out;
  }

  /// A unit normal value turned into a uniform one in (0, 1).
  static double uniform(double normal) { return 0.5 * std::erfc(-normal / std::sqrt(2.0)); }

  /// The inverse of `uniform`.
  static double normal(double share) {
    // Newton's method on the logarithm of the nearer tail, which is concave, so it converges from anywhere.
    const double tail = std::min(share, 1 - share);
    double z = -std::sqrt(-2 * std::log(2 * tail));
    for (int i = 0; i < 4; ++i) {
      const double mass = uniform(z);
      z -= std::log(mass / tail) * mass * std::sqrt(detail::turn) * std::exp(z * z / 2);
    }
    return share < 0.5 ? z : -z;
  }

 private:
  // A block's layout is fixed, whatever the width of the registers: word w of counter c is value 64 w + c.
  static constexpr Index counters = 64;
  static constexpr Index block = 4 * counters;

  void generate(std::uint64_t index, float* out) const {
    using detail::Words;
    constexpr std::size_t ways = 2;  // Independent chains, to hide the latency of each round.
    constexpr std::size_t width = Words::size;
    static constexpr auto positions = [] {
      std::array<std::uint32_t, counters> all{};
      for (std::uint32_t i = 0; i < counters; ++i) all[i] = i;
      return all;
    }();
    const auto low = [](std::uint64_t value) { return static_cast<std::uint32_t>(value); };
    for (std::size_t first = 0; first < counters; first += ways * width) {
      std::array<std::array<Words, 4>, ways> states;
      for (std::size_t way = 0; way < ways; ++way) {
        states[way] = {detail::load(&positions[first + way * width]), Words(low(index)),
                       Words(low(index >> 32)), Words(draw)};
      }
      detail::threefry(states, {low(seed), low(seed >> 32), static_cast<std::uint32_t>(purpose), 0});
#pragma GCC unroll 2
      for (std::size_t way = 0; way < ways; ++way) {
        float* to = out + first + way * width;
        detail::normal_pair(states[way][0], states[way][1], to, to + counters);
        detail::normal_pair(states[way][2], states[way][3], to + 2 * counters, to + 3 * counters);
      }
    }
  }
};

}  // namespace chardiff
