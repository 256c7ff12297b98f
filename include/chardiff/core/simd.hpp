#pragma once

#include <algorithm>
#include <array>
#include <type_traits>
#include <vector>
#include <xsimd/xsimd.hpp>

#include "chardiff/core/batch.hpp"

namespace chardiff::detail {

/// The widest vector register that the compiler's flags allow.
template <class Scalar>
using Pack = xsimd::batch<Scalar>;

template <class Scalar>
constexpr Index lanes = static_cast<Index>(Pack<Scalar>::size);

/// Storage on cache-line boundaries, so that no load straddles two lines.
template <class Scalar>
using Aligned = std::vector<Scalar, xsimd::aligned_allocator<Scalar, 64>>;

/// An aligned scratch matrix, filled with zeros, whose leading rows can be viewed.
template <class Scalar>
class Scratch {
 public:
  Scratch(Index rows, Index columns) : columns_(columns), values_(rows * columns) {}
  View<Scalar> top(Index rows) { return {values_.data(), rows, columns_}; }
  auto* at(this auto& self, Index row, Index column = 0) {
    return self.values_.data() + row * self.columns_ + column;
  }

 private:
  Index columns_;
  Aligned<Scalar> values_;
};

template <class Scalar>
[[gnu::always_inline]] inline Pack<Scalar> load(const Scalar* from) {
  return Pack<Scalar>::load_unaligned(from);
}

template <class Scalar>
[[gnu::always_inline]] inline void store(Scalar* to, const Pack<Scalar>& values) {
  values.store_unaligned(to);
}

/// a * b + c, rounded alike wherever it is called. For AVX-512, xsimd 8 leaves fusing to the compiler, and
/// GCC declines it in some loops, so that a row of a product would depend on its place in the batch.
template <class Scalar>
[[gnu::always_inline]] inline Pack<Scalar> multiply_add(const Pack<Scalar>& a, const Pack<Scalar>& b,
                                                        const Pack<Scalar>& c) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<Scalar, float>) {
    return _mm512_fmadd_ps(a, b, c);
  } else {
    return _mm512_fmadd_pd(a, b, c);
  }
#else
  return xsimd::fma(a, b, c);
#endif
}

/// Calls `work(inputs, outputs)` on each register of a stretch of some lines, and stores the outputs back. A
/// last, partial register is filled up with zeros.
template <class Scalar, std::size_t Inputs, std::size_t Outputs, class Work>
[[gnu::flatten]] void for_packs(const std::array<const Scalar*, Inputs>& from,
                                const std::array<Scalar*, Outputs>& to, Index first, Index size,
                                const Work& work) {
  for (Index at = first; at < first + size; at += lanes<Scalar>) {
    const Index count = std::min(lanes<Scalar>, first + size - at);
    const auto read = [&](const Scalar* line) {
      if (count == lanes<Scalar>) return load(line + at);
      std::array<Scalar, lanes<Scalar>> part{};
      std::copy_n(line + at, count, part.begin());
      return load(part.data());
    };
    std::array<Pack<Scalar>, Inputs> inputs;
    std::array<Pack<Scalar>, Outputs> outputs;
#pragma GCC unroll 4
    for (std::size_t k = 0; k < Inputs; ++k) inputs[k] = read(from[k]);
#pragma GCC unroll 4
    for (std::size_t k = 0; k < Outputs; ++k) outputs[k] = read(to[k]);
    work(inputs, outputs);
#pragma GCC unroll 4
    for (std::size_t k = 0; k < Outputs; ++k) {
      std::array<Scalar, lanes<Scalar>> part;
      store(count == lanes<Scalar> ? to[k] + at : part.data(), outputs[k]);
      if (count < lanes<Scalar>) std::copy_n(part.begin(), count, to[k] + at);
    }
  }
}

/// Adds the lanes of `values` to as many running totals.
template <class Scalar>
void add_lanes(double* totals, const Pack<Scalar>& values) {
  std::array<Scalar, lanes<Scalar>> parts;
  store(parts.data(), values);
  for (Index i = 0; i < lanes<Scalar>; ++i) totals[i] += parts[i];
}

/// exp(i angle), lane by lane.
template <class Scalar>
struct Wave {
  Pack<Scalar> cos;
  Pack<Scalar> sin;
};

/// The complex product.
template <class Scalar>
[[gnu::always_inline]] inline Wave<Scalar> times(const Wave<Scalar>& a, const Wave<Scalar>& b) {
  return {xsimd::fms(a.cos, b.cos, a.sin * b.sin), xsimd::fma(a.cos, b.sin, a.sin * b.cos)};
}

template <class Scalar, class... Rest>
[[gnu::always_inline]] inline Pack<Scalar> polynomial(const Pack<Scalar>& x, double highest, Rest... rest) {
  Pack<Scalar> value(static_cast<Scalar>(highest));
  ((value = xsimd::fma(value, x, Pack<Scalar>(static_cast<Scalar>(rest)))), ...);
  return value;
}

/// The wave at an angle given in whole turns, to a few units in the last place. In turns, reducing the
/// angle is one exact subtraction. Chebyshev fits of the half angle's sine and cosine, each times the root of
/// 2, then need no branch on the quadrant.
template <class Scalar>
[[gnu::always_inline]] inline Wave<Scalar> wave(const Pack<Scalar>& turns) {
  const Pack<Scalar> t = turns - xsimd::nearbyint(turns);
  const Pack<Scalar> q = t * t;
  Wave<Scalar> half;
  if constexpr (std::is_same_v<Scalar, float>) {
    half = {polynomial<float>(q, 0.310677863, -1.88355282, 5.73945958, -6.97885091, 1.4142135),
            t * polynomial<float>(q, 0.109822044, -0.846110414, 3.60635403, -7.30824568, 4.44288292)};
  } else {
    half = {polynomial<double>(q, 5.8683701872855545e-6, -0.00014787943797119496, 0.002728804649905714,
                               -0.03649645205452199, 0.33280776877099187, -1.8883467170302539,
                               5.7398857349463539, -6.9788641996388759, 1.414213562373095),
            t * polynomial<double>(q, -2.9887462423412311e-5, 0.00065900515764026029, -0.010423269190210157,
                                   0.11617181591508293, -0.84748802411375434, 3.6064765714488154,
                                   -7.3082494999951782, 4.4428829381583657)};
  }
  return {xsimd::fnma(half.sin, half.sin, Pack<Scalar>(Scalar(1))), half.sin * half.cos};
}

/// The wave's sine alone, to a millionth in float.
template <class Scalar>
[[gnu::always_inline]] inline Pack<Scalar> sine(const Pack<Scalar>& turns) {
  if constexpr (std::is_same_v<Scalar, float>) {
    const Pack<float> t = turns - xsimd::nearbyint(turns);
    return t * polynomial<float>(t * t, -12.2688106, 41.2037128, -76.5796809, 81.5961381, -41.3414194,
                                 6.28318279);
  } else {
    return wave<Scalar>(turns).sin;
  }
}

/// Radians in one turn.
inline constexpr double turn = 6.283185307179586476925;

}  // namespace chardiff::detail
