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

template <class Scalar>
[[gnu::always_inline]] inline Pack<Scalar> load(const Scalar* from) {
  return Pack<Scalar>::load_unaligned(from);
}

template <class Scalar>
[[gnu::always_inline]] inline void store(Scalar* to, const Pack<Scalar>& values) {
  values.store_unaligned(to);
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
/// angle is one exact subtraction, and a Chebyshev fit on [-1/2, 1/2] needs no branch on the quadrant.
template <class Scalar>
[[gnu::always_inline]] inline Wave<Scalar> wave(const Pack<Scalar>& turns) {
  const Pack<Scalar> t = turns - xsimd::nearbyint(turns);
  const Pack<Scalar> q = t * t;
  if constexpr (std::is_same_v<Scalar, float>) {
    return {
        polynomial<float>(q, 6.7122173, -26.0995924, 60.2027991, -85.4543808, 64.939342, -19.7392086, 1),
        t * polynomial<float>(q, -12.4688186, 41.3413654, -76.6141403, 81.5999136, -41.3415883, 6.28318491)};
  } else {
    return {polynomial<double>(q, -0.00029269071623573363, 0.0037621259897157074, -0.036376945864310146,
                               0.28200474588968731, -1.7143905479617195, 7.9035363573276157,
                               -26.426256782625915, 60.244641371853292, -85.456817206693353,
                               64.939394022668289, -19.739208802178717, 1),
            t * polynomial<double>(q, 0.0010156363080426268, -0.011964299447466884, 0.10420677657784852,
                                   -0.71811766124064651, 3.8199519658163406, -15.094642523739663,
                                   42.058693942058133, -76.705859752972741, 81.605249276073635,
                                   -41.341702240399751, 6.2831853071795865)};
  }
}

/// Radians in one turn.
inline constexpr double turn = 6.283185307179586476925;

}  // namespace chardiff::detail
