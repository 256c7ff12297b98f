#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "chardiff/core/parallel.hpp"
#include "chardiff/core/simd.hpp"

namespace chardiff::detail {

/// A matrix one register wide, whose columns are all sorted at once. A bitonic network (Batcher 1968) makes
/// the same comparisons whatever the values, so every lane takes part in each, and there is no branch to
/// miss.
template <class Scalar>
class SortedColumns {
 public:
  /// Room for this many rows.
  explicit SortedColumns(Index rows)
      : rows_(rows), padded_(round_up(rows, run)), values_(padded_, lanes<Scalar>) {
    std::fill(values_.at(rows), values_.at(padded_), std::numeric_limits<Scalar>::infinity());
  }

  /// Fill this, with no NaN, and call `sort`.
  View<Scalar> values() { return values_.top(rows_); }

  void sort() { sort(0, static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(padded_)))); }

 private:
  static constexpr Index run = 16;  // Rows that are handled in registers.

  [[gnu::always_inline]] static void order(Pack<Scalar>& low, Pack<Scalar>& high) {
    const Pack<Scalar> least = xsimd::min(low, high);
    high = xsimd::max(high, low);
    low = least;
  }

  /// Among `Count` rows, `step` apart, orders each pair whose positions differ by a mask, for each in turn.
  template <int Count, int... Masks>
  void order_few(Index first, Index step = 1) {
    Scalar* const rows = values_.at(first);
    std::array<Pack<Scalar>, Count> packs;
#pragma GCC unroll 16
    for (int i = 0; i < Count; ++i) packs[i] = load(rows + i * step * lanes<Scalar>);
#pragma GCC unroll 10
    for (const int mask : {Masks...}) {
#pragma GCC unroll 16
      for (int i = 0; i < Count; ++i) {
        if (i < (i ^ mask)) order(packs[i], packs[i ^ mask]);
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < Count; ++i) store(rows + i * step * lanes<Scalar>, packs[i]);
  }

  /// Orders the rows from `high` on with those from `low` on, taken `step` apart. Rows past the end count as
  /// infinite, and so stay where they are.
  void order_rows(Index low, Index step, Index high, Index count) {
    Scalar* const rows = values_.at(0);
    for (const Index end = std::min(high + count, padded_); high < end; ++high, low += step) {
      Pack<Scalar> a = load(rows + low * lanes<Scalar>);
      Pack<Scalar> b = load(rows + high * lanes<Scalar>);
      order(a, b);
      store(rows + low * lanes<Scalar>, a);
      store(rows + high * lanes<Scalar>, b);
    }
  }

  /// Sorts `size` rows, a power of two.
  void sort(Index first, Index size) {
    if (first >= padded_) return;
    if (size == run) return order_few<run, 1, 3, 1, 7, 2, 1, 15, 4, 2, 1>(first);
    const Index half = size / 2;
    sort(first, half);
    if (first + half >= padded_) return;
    sort(first + half, half);
    order_rows(first + half - 1, -1, first + half, half);
    merge(first, half);
    merge(first + half, half);
  }

  /// Sorts rows whose columns rise and then fall, or fall and then rise.
  void merge(Index first, Index size) {
    if (first >= padded_) return;
    if (size == run) return order_few<run, 8, 4, 2, 1>(first);
    if (size >= 8 * run && first + size <= padded_) {
      // Three halvings in one pass over memory.
      for (Index i = 0; i < size / 8; ++i) order_few<8, 4, 2, 1>(first + i, size / 8);
      for (Index part = 0; part < 8; ++part) merge(first + part * size / 8, size / 8);
      return;
    }
    const Index half = size / 2;
    order_rows(first, 1, first + half, half);
    merge(first, half);
    merge(first + half, half);
  }

  Index rows_;
  Index padded_;
  Scratch<Scalar> values_;
};

}  // namespace chardiff::detail
