#pragma once

#include <array>
#include <cmath>

#include "chardiff/core/layout.hpp"
#include "chardiff/core/product.hpp"
#include "chardiff/frame/frame.hpp"

namespace chardiff {

namespace detail {

/// The orthonormal cosine transform (DCT-II) of length n, with one frequency in each row, or its inverse.
template <class Scalar>
Batch<Scalar> cosine_matrix(Index n, bool inverse = false) {
  const auto length = static_cast<double>(n);
  Batch<Scalar> matrix(n, n);
  for (Index k = 0; k < n; ++k) {
    for (Index i = 0; i < n; ++i) {
      (inverse ? matrix(i, k) : matrix(k, i)) =
          static_cast<Scalar>(std::sqrt((k == 0 ? 1 : 2) / length) *
                              std::cos(turn * static_cast<double>(k * (2 * i + 1)) / (4 * length)));
    }
  }
  return matrix;
}

}  // namespace detail

/// The orthonormal cosine transform of each channel of an image or a signal, as two matrix products. It costs
/// d (height + width), and up to `max_side` that is still several times faster than an FFT.
template <class Scalar>
class CosineFrame : public Frame<Scalar> {
 public:
  static constexpr const char* kind = "cosine";
  static constexpr Index max_side = 128;

  explicit CosineFrame(const Layout& layout) : layout_(layout), forward_(layout, false), back_(layout, true) {
    require(std::max(layout.height, layout.width) <= max_side, "a CosineFrame's sides are at most ", max_side,
            "; make_frame takes any");
  }

  [[nodiscard]] Index dimension() const override { return layout_.dimension(); }
  [[nodiscard]] Index slices() const override { return layout_.dimension(); }
  void project(ConstView<Scalar> x, View<Scalar> y) const override { transform(forward_, x, y, false); }
  void lift(View<Scalar> y, View<Scalar> x) const override { transform(back_, y, x, true); }
  [[nodiscard]] FrameRecord<Scalar> record() const override { return {kind}; }

 private:
  /// A plane becomes left * plane * right.
  struct Sides {
    Batch<Scalar> left;
    detail::PackedMatrix<Scalar> right;

    Sides(const Layout& layout, bool inverse)
        : left(detail::cosine_matrix<Scalar>(layout.height, inverse)),
          right(detail::cosine_matrix<Scalar>(layout.width, !inverse)) {}
  };

  void transform(const Sides& sides, ConstView<Scalar> from, View<Scalar> to, bool add) const {
    const auto [channels, height, width] = layout_;
    const Index stride = detail::round_up(width, detail::lanes<Scalar>);
    alignas(64) std::array<Scalar, max_side * max_side> half;
    for (Index at = 0; at < from.size(); at += height * width) {
      sides.right.multiply({from.data() + at, height, width}, {half.data(), height, stride});
      detail::PackedMatrix<Scalar>::multiply_rows(sides.left, half.data(), stride, width, to.data() + at,
                                                  width, add);
    }
  }

  Layout layout_;
  Sides forward_;
  Sides back_;
};

}  // namespace chardiff
