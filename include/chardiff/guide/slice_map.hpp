#pragma once

#include <array>
#include <utility>

#include "chardiff/chf/sliced.hpp"

namespace chardiff::detail {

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
    Batch<double> c = coefficients_.template cast<double>();
    for (Index j = 0; j < c.cols(); ++j) expand(&c(0, j), c.cols());
    for (Index row = 0; row < rows; ++row) layout_.spread(table_.at(row), [&](Index j) { return c(row, j); });
  }

  [[nodiscard]] const FramePointer<Scalar>& frame() const { return frame_; }
  [[nodiscard]] const Batch<Scalar>& coefficients() const { return coefficients_; }

  void apply(View<Scalar> x) const {
    require_size(x, x.rows(), frame_->dimension(), "the batch");
    const Index grain = rows_worth_a_thread(x.cols(), layout_.tile);
    for_parts(x.rows(), part_length(x.rows(), grain), [&](Index part, Index length) {
      Aligned<Scalar> y = layout_.buffer(std::min(length, layout_.tile));
      Aligned<Scalar> moves(y.size());
      for_tiles(length, layout_.tile, [&](Index first, Index size) {
        const View<Scalar> tile = x.slice(part + first, size);
        frame_->project(tile, {y.data(), size, layout_.slices});
        // The last register of a line hangs over into the next, so it goes first and is then overwritten.
        for (Index column = layout_.padded; (column -= lanes<Scalar>) >= 0;) {
          move_column(y.data(), divide_up(size, layout_.fold), column, moves.data());
        }
        frame_->lift({moves.data(), size, layout_.slices}, tile);
      });
    });
  }

 private:
  /// Rewrites one slice's harmonics as cos P(cos) + sin Q(cos), which takes half the work to evaluate. The
  /// coefficients of P and Q take the places of the a_k and the b_k.
  static void expand(double* column, Index stride) {
    // cos kx and (sin kx) / sin x are Chebyshev polynomials in cos x, of the first and the second kind.
    static constexpr double first[harmonics][harmonics + 1] = {{0, 1},
                                                               {-1, 0, 2},
                                                               {0, -3, 0, 4},
                                                               {1, 0, -8, 0, 8},
                                                               {0, 5, 0, -20, 0, 16},
                                                               {-1, 0, 18, 0, -48, 0, 32}};
    static constexpr double second[harmonics][harmonics] = {
        {1}, {0, 2}, {-1, 0, 4}, {0, -4, 0, 8}, {1, 0, -12, 0, 16}, {0, 6, 0, -32, 0, 32}};
    for (Index k = 0; k < harmonics; ++k) {
      const double a = std::exchange(column[(waves + 2 * k) * stride], 0);
      const double b = std::exchange(column[(waves + 2 * k + 1) * stride], 0);
      column[offset * stride] += a * first[k][0];
      for (Index power = 0; power <= k; ++power) {
        column[(waves + 2 * power) * stride] += a * first[k][power + 1];
        column[(waves + 2 * power + 1) * stride] += b * second[k][power];
      }
    }
  }

  void move_column(const Scalar* y, Index lines, Index column, Scalar* moves) const {
    std::array<Pack<Scalar>, rows> c;
    for (Index row = 0; row < rows; ++row) c[row] = load(table_.at(row, column));
    const Index line = layout_.line;
    for (Index at = column; at < lines * line; at += line) {
      const auto t = load(y + at) - c[centre];
      const auto e = wave<Scalar>(t * c[rate]);
      auto even = c[rows - 2];
      auto odd = c[rows - 1];
#pragma GCC unroll 8
      for (Index k = rows - 4; k >= waves; k -= 2) {
        even = xsimd::fma(even, e.cos, c[k]);
        odd = xsimd::fma(odd, e.cos, c[k + 1]);
      }
      store(moves + at, xsimd::fma(even, e.cos, xsimd::fma(odd, e.sin, xsimd::fma(t, c[gain], c[offset]))));
    }
  }

  FramePointer<Scalar> frame_;
  Batch<Scalar> coefficients_;
  SliceLayout<Scalar> layout_;
  Scratch<Scalar> table_;
};

}  // namespace chardiff::detail
