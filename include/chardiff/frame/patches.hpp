#pragma once

#include <cmath>
#include <vector>

#include "chardiff/core/layout.hpp"
#include "chardiff/core/product.hpp"

namespace chardiff {

/// The cosine transform of every small patch of an image, across its channels too: a bank of filters at
/// every shift. With a side of 1 the filters are the channels themselves. It works on one sample at a time,
/// whose responses have a row for each filter and a column for each position.
template <class Scalar>
class PatchFilters {
 public:
  /// Patches have `side` taps along each axis, `dilation` apart, or one along an axis that is too short.
  PatchFilters(const Layout& layout, Index side, Index dilation) : layout_(layout) {
    const auto taps = [&](Index length) { return length > (side - 1) * dilation ? side : 1; };
    const Index down = taps(layout.height);
    const Index across = taps(layout.width);
    for (Index tap = 0; tap < down * across; ++tap)
      offsets_.push_back(dilation * (tap / across * layout.width + tap % across));
    rows_ = layout.height - dilation * (down - 1);
    columns_ = layout.width - dilation * (across - 1);
    filters_ = Batch<Scalar>::NullaryExpr(down * across, down * across, [&](Index filter, Index tap) {
      return cosine(filter / across, tap / across, down) * cosine(filter % across, tap % across, across);
    });
    colours_ = Batch<Scalar>::NullaryExpr(layout.channels, layout.channels, [&](Index k, Index channel) {
      return side == 1 ? Scalar(k == channel) : cosine(k, channel, layout.channels);
    });
    Line cover = Line::Zero(layout.pixels());
    for (const Index offset : offsets_)
      for_runs([&](Index first, Index size) { cover.segment(offset + first, size) += 1; });
    shares_ = cover.max(1).inverse();
  }

  [[nodiscard]] Index filters() const { return layout_.channels * filters_.rows(); }

  /// Calls `visit(first, size)` on each run of columns of the responses whose patches lie inside the image.
  template <class Visit>
  void for_runs(const Visit& visit) const {
    for (Index row = 0; row < rows_; ++row) visit(row * layout_.width, columns_);
  }

  /// Room for one sample's work.
  struct Work {
    Batch<Scalar> planes;
    Batch<Scalar> responses;
  };

  [[nodiscard]] Work work() const {
    return {Batch<Scalar>::Zero(layout_.channels, layout_.pixels() + detail::lanes<Scalar>),
            Batch<Scalar>::Zero(filters(),
                                detail::round_up(layout_.pixels() - offsets_.back(), detail::lanes<Scalar>))};
  }

  /// Fills `work.responses`.
  void project(const Scalar* sample, Work& work) const {
    const ConstView<Scalar> channels(sample, layout_.channels, layout_.pixels());
    for (Index k = 0; k < layout_.channels; ++k) {
      auto plane = work.planes.row(k).head(layout_.pixels());
      plane.setZero();
      for (Index c = 0; c < layout_.channels; ++c) plane += colours_(k, c) * channels.row(c);
      for (Index f = 0; f < filters_.rows(); ++f) {
        combine(work.responses.cols(), &work.responses(k * filters_.rows() + f, 0), false, [&](Index tap) {
          return std::pair{filters_(f, tap), &work.planes(k, offsets_[tap])};
        });
      }
    }
  }

  /// Takes `work.responses` for moves of the responses, and moves each pixel by the mean of what the patches
  /// over it ask for.
  void lift(Work& work, Scalar* sample) const {
    for_runs([&](Index first, Index size) {
      const Index end =
          first + layout_.width < rows_ * layout_.width ? first + layout_.width : work.responses.cols();
      work.responses.middleCols(first + size, end - first - size).setZero();
    });
    work.planes.setZero();
    View<Scalar> channels(sample, layout_.channels, layout_.pixels());
    for (Index k = 0; k < layout_.channels; ++k) {
      for (Index tap = 0; tap < filters_.cols(); ++tap) {
        combine(work.responses.cols(), &work.planes(k, offsets_[tap]), true, [&](Index f) {
          return std::pair{filters_(f, tap), &work.responses(k * filters_.rows() + f, 0)};
        });
      }
      for (Index c = 0; c < layout_.channels; ++c) {
        channels.row(c).array() +=
            colours_(k, c) * shares_ * work.planes.row(k).head(layout_.pixels()).array();
      }
    }
  }

 private:
  using Line = Eigen::Array<Scalar, 1, Eigen::Dynamic>;

  /// An entry of the orthonormal cosine transform of length n.
  static Scalar cosine(Index k, Index i, Index n) {
    const auto length = static_cast<double>(n);
    return static_cast<Scalar>(std::sqrt((k == 0 ? 1 : 2) / length) *
                               std::cos(detail::turn * static_cast<double>(k * (2 * i + 1)) / (4 * length)));
  }

  /// out = (or +=) the weighted sum of one array for each tap. `term(i)` gives a weight and an array.
  template <class Term>
  void combine(Index length, Scalar* out, bool add, const Term& term) const {
    for (Index at = 0; at < length; at += detail::lanes<Scalar>) {
      detail::Pack<Scalar> sum = add ? detail::load(out + at) : detail::Pack<Scalar>(Scalar(0));
      for (Index i = 0; i < filters_.rows(); ++i) {
        const auto [weight, values] = term(i);
        sum = xsimd::fma(detail::Pack<Scalar>(weight), detail::load(values + at), sum);
      }
      detail::store(out + at, sum);
    }
  }

  Layout layout_;
  Index rows_ = 0;
  Index columns_ = 0;
  std::vector<Index> offsets_;
  Batch<Scalar> filters_;
  Batch<Scalar> colours_;
  Line shares_;
};

}  // namespace chardiff
