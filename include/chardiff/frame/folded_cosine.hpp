#pragma once

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "chardiff/frame/cosine.hpp"

namespace chardiff::detail {

/// The same frame as CosineFrame, in down to three eighths of the products. Even frequencies are symmetric
/// about the middle of a side and odd ones antisymmetric, so each needs only half of it, folded over.
template <class Scalar>
class FoldedCosineFrame : public Frame<Scalar> {
 public:
  /// On shorter sides, folding costs what it saves.
  static constexpr Index least_side = 48;
  static constexpr Index max_side = 256;  ///< Up to here it is faster than an FFT.
  static bool folds(Index side) { return side >= least_side && side % 2 == 0; }

  explicit FoldedCosineFrame(const Layout& layout)
      : layout_(layout),
        stride_(round_up(layout.width, 16) + 16),
        down_(layout.height),
        across_(layout.width) {}

  [[nodiscard]] Index dimension() const override { return layout_.dimension(); }
  [[nodiscard]] Index slices() const override { return layout_.dimension(); }
  [[nodiscard]] FrameRecord<Scalar> record() const override { return {CosineFrame<Scalar>::kind}; }

  void project(ConstView<Scalar> x, View<Scalar> y) const override {
    const auto [channels, height, width] = layout_;
    const auto [a, b] = rooms();
    for (Index at = 0; at < x.size(); at += height * width) {
      for (Index i = 0; i < height; ++i) std::copy_n(x.data() + at + i * width, width, &a[i * stride_]);
      for (const Index length : down_.folded) fold_rows(a, length);
      for (const Index length : across_.folded) fold_columns(a, length);
      multiply_across(a, &Part::forward_right, b);
      for (const Part& part : down_.parts) {
        PackedMatrix<Scalar>::multiply_rows(part.forward, &b[part.at * stride_], stride_, padded(),
                                            &a[part.first * stride_], part.step * stride_);
      }
      for (Index i = 0; i < height; ++i) {
        for (Index j = 0; j < width; ++j)
          y.data()[at + i * width + across_.frequency[j]] = a[i * stride_ + j];
      }
    }
  }

  void lift(View<Scalar> y, View<Scalar> x) const override {
    const auto [channels, height, width] = layout_;
    const auto [a, b] = rooms();
    for (Index at = 0; at < x.size(); at += height * width) {
      for (Index i = 0; i < height; ++i) {
        for (Index j = 0; j < width; ++j)
          a[i * stride_ + j] = y.data()[at + i * width + across_.frequency[j]];
      }
      multiply_across(a, &Part::back_right, b);
      for (const Part& part : down_.parts) {
        PackedMatrix<Scalar>::multiply_rows(part.back, &b[part.first * stride_], part.step * stride_,
                                            padded(), &a[part.at * stride_], stride_);
      }
      for (const Index length : across_.folded | std::views::reverse) fold_columns(a, length);
      for (const Index length : down_.folded | std::views::reverse) fold_rows(a, length);
      for (Index i = 0; i < height; ++i) add_multiple(x.data() + at + i * width, 1, &a[i * stride_], width);
    }
  }

 private:
  /// Two planes, which each thread keeps.
  [[nodiscard]] std::pair<Scalar*, Scalar*> rooms() const {
    thread_local Aligned<Scalar> values;
    const Index plane = layout_.height * stride_;
    if (std::ssize(values) < 2 * plane) values.resize(2 * plane);
    return {values.data(), values.data() + plane};
  }

  /// The folded values from `at` on give the frequencies `first`, `first + step`, and so on.
  struct Part {
    Index at, first, step;
    Batch<Scalar> forward, back;
    PackedMatrix<Scalar> forward_right, back_right;
  };

  struct Side {
    std::vector<Index> folded;     // The lengths that are folded, in turn.
    std::vector<Part> parts;       // In order of place.
    std::vector<Index> frequency;  // At each place.

    explicit Side(Index size) : frequency(size) {
      const Batch<Scalar> whole = cosine_matrix<Scalar>(size);
      const auto add = [&](Index at, Index count, Index first, Index step) {
        Batch<Scalar> matrix(count, count);
        for (Index k = 0; k < count; ++k) {
          frequency[at + k] = first + k * step;
          for (Index i = 0; i < count; ++i)
            matrix(k, i) = whole(first + k * step, at > 0 ? count - 1 - i : i);
        }
        const Batch<Scalar> back = matrix.transpose();
        parts.insert(parts.begin(), Part{at, first, step, matrix, back, PackedMatrix<Scalar>(back),
                                         PackedMatrix<Scalar>(matrix)});
      };
      Index length = size;
      for (; folds(length); length /= 2) {
        folded.push_back(length);
        add(length / 2, length / 2, size / length, 2 * size / length);
      }
      add(0, length, 0, size / length);
    }
  };

  [[nodiscard]] Index padded() const { return round_up(layout_.width, lanes<Scalar>); }

  /// Sums go to the first half and differences to the second. This is its own transpose.
  static void fold(Scalar& low, Scalar& high) {
    const Scalar sum = low + high;
    high = low - high;
    low = sum;
  }

  void fold_rows(Scalar* plane, Index length) const {
    for (Index i = 0; i < length / 2; ++i) {
      for_lanes(layout_.width, [low = &plane[i * stride_], high = &plane[(length - 1 - i) * stride_]](
                                   Index j) { fold(low[j], high[j]); });
    }
  }

  void fold_columns(Scalar* plane, Index length) const {
    for (Index i = 0; i < layout_.height; ++i) {
      for_lanes(length / 2, [low = &plane[i * stride_], high = &plane[i * stride_ + length - 1]](Index j) {
        fold(low[j], high[-j]);
      });
    }
  }

  void multiply_across(const Scalar* from, PackedMatrix<Scalar> Part::* matrix, Scalar* to) const {
    for (const Part& part : across_.parts)
      (part.*matrix)
          .multiply({&from[part.at], layout_.height, stride_}, {&to[part.at], layout_.height, stride_});
    for (Index i = 0; i < layout_.height; ++i)
      std::fill_n(&to[i * stride_ + layout_.width], padded() - layout_.width, 0);
  }

  Layout layout_;
  Index stride_;  // A product writes whole registers, and so a little past its columns.
  Side down_;
  Side across_;
};

}  // namespace chardiff::detail
