#pragma once

#include <array>

#include "chardiff/frame/cosine.hpp"

namespace chardiff::detail {

/// The cosine transform of every small patch of an image, across its channels too: a bank of filters at
/// every shift. With a side of 1 the filters are the channels themselves. It works on one sample at a time,
/// whose responses have a row for each filter and a column for each position.
template <class Scalar>
class PatchFilters {
 public:
  /// Patches have `side` taps (1 to 3) along each axis, `dilation` apart, or one along an axis that is too
  /// short.
  PatchFilters(const Layout& layout, Index side, Index dilation)
      : layout_(layout),
        down_(layout.height, side, dilation, layout.width),
        across_(layout.width, side, dilation, 1),
        colours_(side == 1 ? Batch<Scalar>::Identity(layout.channels, layout.channels)
                           : cosine_matrix<Scalar>(layout.channels)) {
    require(side >= 1 && side <= 3, "a patch has 1 to 3 taps along each axis, got ", side);
    Line cover = Line::Zero(layout.pixels());
    for (Index tap = 0; tap < down_.taps() * across_.taps(); ++tap) {
      const Index offset = tap / across_.taps() * down_.stride + tap % across_.taps() * across_.stride;
      for_runs([&](Index first, Index size) { cover.segment(offset + first, size) += 1; });
    }
    shares_ = cover.max(1).inverse();
  }

  [[nodiscard]] Index filters() const { return layout_.channels * down_.taps() * across_.taps(); }

  /// Calls `visit(first, size)` on each run of columns of the responses whose patches lie inside the image.
  template <class Visit>
  void for_runs(const Visit& visit) const {
    for (Index row = 0; row < down_.positions; ++row) visit(row * layout_.width, across_.positions);
  }

  /// Room for one sample's work.
  struct Work {
    Batch<Scalar> responses;
    Batch<Scalar> plane;  ///< One mix of the channels.
    Batch<Scalar> strip;  ///< That plane, filtered downwards.
  };

  [[nodiscard]] Work work() const {
    const Index columns = round_up(end(), lanes);
    const Index strip = columns + round_up(across_.reach(), lanes);
    return {Batch<Scalar>(filters(), columns), Batch<Scalar>::Zero(1, strip + down_.reach()),
            Batch<Scalar>(1, strip)};
  }

  /// Fills `work.responses`.
  void project(const Scalar* sample, Work& work) const {
    const ConstView<Scalar> channels(sample, layout_.channels, layout_.pixels());
    View<Scalar> plane(work.plane.data(), 1, layout_.pixels());
    View<Scalar> responses(work.responses);
    for (Index k = 0, filter = 0; k < layout_.channels; ++k) {
      plane = colours_(k, 0) * channels.slice(0, 1);
      for (Index c = 1; c < layout_.channels; ++c) plane += colours_(k, c) * channels.slice(c, 1);
      for (Index i = 0; i < down_.taps(); ++i) {
        down_.filter(i, plane.data(), work.strip);
        for (Index j = 0; j < across_.taps(); ++j)
          across_.filter(j, work.strip.data(), responses.slice(filter++, 1));
      }
    }
  }

  /// Takes `work.responses` for moves of the responses, and moves each pixel by the mean of what the patches
  /// over it ask for.
  void lift(Work& work, Scalar* sample) const {
    View<Scalar> responses(work.responses);
    for_runs([&](Index first, Index size) {
      const Index next = first + size < end() ? first + layout_.width : responses.cols();
      for (Index at = first + size; at < next; ++at) responses.col(at).setZero();
    });
    View<Scalar> channels(sample, layout_.channels, layout_.pixels());
    const ConstView<Scalar> plane(work.plane.data(), 1, layout_.pixels());
    for (Index k = 0; k < layout_.channels; ++k) {
      work.plane.setZero();
      for (Index i = 0; i < down_.taps(); ++i) {
        work.strip.setZero();
        across_.spread(0, responses.slice((k * down_.taps() + i) * across_.taps(), across_.taps()),
                       work.strip.data());
        down_.spread(i, work.strip, work.plane.data());
      }
      for (Index c = 0; c < layout_.channels; ++c)
        channels.slice(c, 1).array() += colours_(k, c) * shares_ * plane.array();
    }
  }

 private:
  using Line = Eigen::Array<Scalar, 1, Eigen::Dynamic>;
  static constexpr Index lanes = detail::lanes<Scalar>;

  /// The filters along one axis. A patch's are products of two such, and cost only their sum.
  struct Axis {
    Batch<Scalar> weights;  // A row for each filter, and a column for each tap.
    Index stride;           // From one tap to the next, in memory.
    Index positions;

    Axis(Index length, Index side, Index dilation, Index step)
        : weights(cosine_matrix<Scalar>(length > (side - 1) * dilation ? side : 1)),
          stride(dilation * step),
          positions(length - dilation * (taps() - 1)) {}

    [[nodiscard]] Index taps() const { return weights.rows(); }
    [[nodiscard]] Index reach() const { return stride * (taps() - 1); }

    /// out = one filter's responses to `in`.
    void filter(Index which, const Scalar* in, View<Scalar> out) const {
      combine({&weights(which, 0), 1}, {in, stride}, taps(), out, false);
    }

    /// The adjoint: adds to `out` what the rows of responses, to the filters from `first` on, ask for.
    void spread(Index first, ConstView<Scalar> responses, Scalar* out) const {
      for (Index tap = 0; tap < taps(); ++tap) {
        combine({&weights(first, tap), taps()}, {responses.data(), responses.cols()}, responses.rows(),
                {out + tap * stride, 1, responses.cols()}, true);
      }
    }
  };

  struct Strided {
    const Scalar* data;
    Index stride;
  };

  /// out = (or +=) the weighted sum of `terms` arrays.
  template <int Terms = 3>
  static void combine(Strided weights, Strided arrays, Index terms, View<Scalar> out, bool add) {
    if constexpr (Terms > 1) {
      if (terms < Terms) return combine<Terms - 1>(weights, arrays, terms, out, add);
    }
    std::array<Pack<Scalar>, Terms> packs;
    for (int i = 0; i < Terms; ++i) packs[i] = Pack<Scalar>(weights.data[i * weights.stride]);
    for (Scalar *to = out.data(), *last = to + out.size(); to < last; to += lanes, arrays.data += lanes) {
      Pack<Scalar> sum = add ? load(to) : Pack<Scalar>(Scalar(0));
#pragma GCC unroll 3
      for (int i = 0; i < Terms; ++i) sum = xsimd::fma(packs[i], load(arrays.data + i * arrays.stride), sum);
      store(to, sum);
    }
  }

  /// One past the last column of the responses whose patch lies inside the image.
  [[nodiscard]] Index end() const { return layout_.pixels() - down_.reach() - across_.reach(); }

  Layout layout_;
  Axis down_;
  Axis across_;
  Batch<Scalar> colours_;
  Line shares_;
};

}  // namespace chardiff::detail
