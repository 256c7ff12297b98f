#pragma once

#include <array>
#include <utility>

#include "chardiff/chf/sliced.hpp"

namespace chardiff {

/// A smooth increasing map of each slice of a frame: a fixed function of one sample. With t = y - centre,
/// a slice y moves by offset + gain t + sum over k = 1..6 of (a_k cos + b_k sin)(2 pi k rate t).
template <class Scalar>
class SliceMap {
 public:
  static constexpr Index harmonics = 6;
  /// The rows of the coefficients. Those from `waves` on are a_1, b_1, a_2, b_2 and so on.
  enum : Index { centre, rate, offset, gain, waves, rows = waves + 2 * harmonics };

  /// `coefficients` has a column for each slice.
  SliceMap(FramePointer<Scalar> frame, Batch<Scalar> coefficients)
      : frame_(std::move(frame)),
        coefficients_(std::move(coefficients)),
        layout_{frame_->slices()},
        table_(rows, layout_.padded) {
    require_size(coefficients_, rows, frame_->slices(), "a map's coefficients");
    for (Index row = 0; row < rows; ++row)
      layout_.spread(table_.at(row), [&](Index j) { return coefficients_(row, j); });
  }

  [[nodiscard]] const FramePointer<Scalar>& frame() const { return frame_; }
  [[nodiscard]] const Batch<Scalar>& coefficients() const { return coefficients_; }

  void apply(View<Scalar> x) const {
    require_size(x, x.rows(), frame_->dimension(), "the batch");
    detail::for_parts(x.rows(), detail::part_length(x.rows(), layout_.tile), [&](Index part, Index length) {
      detail::Aligned<Scalar> y = layout_.buffer(std::min(length, layout_.tile));
      detail::Aligned<Scalar> moves(y.size());
      detail::for_tiles(length, layout_.tile, [&](Index first, Index size) {
        const View<Scalar> tile = x.slice(part + first, size);
        frame_->project(tile, {y.data(), size, layout_.slices});
        // The last register of a line hangs over into the next, so it goes first and is then overwritten.
        for (Index column = layout_.padded; (column -= detail::lanes<Scalar>) >= 0;) {
          move_column(y.data(), detail::divide_up(size, layout_.fold), column, moves.data());
        }
        frame_->lift({moves.data(), size, layout_.slices}, tile);
      });
    });
  }

 private:
  void move_column(const Scalar* y, Index lines, Index column, Scalar* moves) const {
    std::array<detail::Pack<Scalar>, rows> c;
    for (Index row = 0; row < rows; ++row) c[row] = detail::load(table_.at(row, column));
    for (Index at = column; at < lines * layout_.line; at += layout_.line) {
      const auto t = detail::load(y + at) - c[centre];
      const auto e = detail::wave<Scalar>(t * c[rate]);
      // Horner's rule in the conjugate wave, whose real part is the sum.
      auto real = c[rows - 2];
      auto imaginary = c[rows - 1];
#pragma GCC unroll 8
      for (Index k = rows - 4; k >= waves; k -= 2) {
        const auto next = xsimd::fma(real, e.cos, xsimd::fma(imaginary, e.sin, c[k]));
        imaginary = xsimd::fma(imaginary, e.cos, xsimd::fnma(real, e.sin, c[k + 1]));
        real = next;
      }
      detail::store(moves + at,
                    xsimd::fma(real, e.cos, xsimd::fma(imaginary, e.sin, xsimd::fma(t, c[gain], c[offset]))));
    }
  }

  FramePointer<Scalar> frame_;
  Batch<Scalar> coefficients_;
  detail::SliceLayout<Scalar> layout_;
  detail::Scratch<Scalar> table_;
};

}  // namespace chardiff
