#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "chardiff/band/bands.hpp"
#include "chardiff/band/table.hpp"

namespace chardiff::detail {

/// The pixels that gates read: the estimate of x0, the estimate of the noise, and the first one's last
/// change.
template <class Scalar>
using GateInputs = std::array<const Scalar*, 3>;

/// A row's gates in one channel, a vector register at a time.
template <class Scalar>
class GateKernel {
 public:
  using Values = Pack<Scalar>;
  using Inputs = std::array<Values, 3>;
  using All = std::array<Values, Gates::count>;

  /// In standard deviations. The bulk of the data then spans most of (-1, 1), and outliers stay inside it.
  static constexpr double width = 1.5;

  static double squashed(double deviations) { return deviations / std::hypot(width, deviations); }

  GateKernel(const Gates& gates, const BandLayout& layout, Index channel)
      : centre_(layout.centres[channel]),
        spread_(layout.spreads[channel]),
        inverse_(1 / layout.spreads[channel]),
        middle_((gates.high + gates.low) / 2),
        stretch_(2 / (gates.high - gates.low)),
        knee_(gates.knee) {
    std::copy(gates.weights.begin(), gates.weights.end(), weights_.begin());
  }

  /// The three things that are gated.
  [[nodiscard, gnu::always_inline]] Inputs carriers(const Inputs& in) const {
    return {Values(spread_), Values(spread_) * in[1], in[2]};
  }

  /// The gates. With `Slopes`, also the derivative of each in the one input that it reads.
  template <bool Slopes = false>
  [[gnu::always_inline]] All gates(const Inputs& in, All* slopes = nullptr) const {
    const Values one(Scalar(1));
    const Values square(static_cast<Scalar>(width * width));
    const Values u = (in[0] - Values(centre_)) * Values(inverse_);
    const Values root = one / xsimd::sqrt(xsimd::fma(u, u, square));
    const Values free = (u * root - Values(middle_)) * Values(stretch_);
    const Values t = xsimd::min(one, xsimd::max(-one, free));
    const Values change = in[2] * Values(inverse_);
    const Values rest = one / xsimd::fma(change, change, Values(knee_));
    const Values moving = change * change * rest;
    All all{one, t};
#pragma GCC unroll 8
    for (Index k = 2; k < Gates::degrees; ++k) all[k] = xsimd::fms(t + t, all[k - 1], all[k - 2]);
    all[Gates::degrees] = moving;
    all[Gates::degrees + 1] = moving * moving;
    if constexpr (Slopes) {
      All& d = *slopes;
      d[0] = Values(Scalar(0));
      d[1] = xsimd::select(t == free, square * root * root * root * Values(stretch_ * inverse_), d[0]);
#pragma GCC unroll 8
      for (Index k = 2; k < Gates::degrees; ++k)
        d[k] = xsimd::fma(d[1] + d[1], all[k - 1], xsimd::fms(t + t, d[k - 1], d[k - 2]));
      d[Gates::degrees] = (change + change) * rest * (one - moving) * Values(inverse_);
      d[Gates::degrees + 1] = (moving + moving) * d[Gates::degrees];
    }
    return all;
  }

  /// The sum of the gates from `From` to before `To`, under the weights of one carrier.
  template <Index From = 0, Index To = Gates::count>
  [[nodiscard, gnu::always_inline]] Values weighed(const All& all, Index carrier) const {
    Values sum(Scalar(0));
#pragma GCC unroll 10
    for (Index k = From; k < To; ++k)
      sum = xsimd::fma(Values(weights_[carrier * Gates::count + k]), all[k], sum);
    return sum;
  }

  /// The same over all carriers.
  template <Index From = 0, Index To = Gates::count>
  [[nodiscard, gnu::always_inline]] Values total(const All& all, const Inputs& in) const {
    const Inputs carried = carriers(in);
    return carried[0] * weighed<From, To>(all, 0) + carried[1] * weighed<From, To>(all, 1) +
           carried[2] * weighed<From, To>(all, 2);
  }

 private:
  Scalar centre_, spread_, inverse_, middle_, stretch_, knee_;
  std::array<Scalar, Gates::features> weights_{};
};

/// Calls `work(kernel, first, size)` on stretches of a sample, none of which spans two channels.
template <class Scalar, class Work>
void for_channels(const Gates& gates, const BandLayout& layout, const Work& work) {
  const Index pixels = layout.volume.pixels();
  for_values(layout.volume.dimension(), 1, [&](Index from, Index length) {
    for (Index at = from, size = 0; at < from + length; at += size) {
      size = std::min(from + length - at, pixels - at % pixels);
      work(GateKernel<Scalar>(gates, layout, at / pixels), at, size);
    }
  });
}

/// out += what the gates make of one sample.
template <class Scalar>
void add_gated(const Gates& gates, const BandLayout& layout, const GateInputs<Scalar>& in, Scalar* out) {
  if (gates.weights.empty()) return;
  for_channels<Scalar>(gates, layout, [&](const GateKernel<Scalar>& kernel, Index first, Index size) {
    for_packs(in, std::array{out}, first, size,
              [&](const auto& values, auto& sums) { sums[0] += kernel.total(kernel.gates(values), values); });
  });
}

}  // namespace chardiff::detail
