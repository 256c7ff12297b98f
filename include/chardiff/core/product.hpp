#pragma once

#include <algorithm>
#include <array>

#include "chardiff/core/parallel.hpp"
#include "chardiff/core/simd.hpp"

namespace chardiff::detail {

/// The right-hand side of many products `tile * matrix`, laid out once for the vector registers.
///
/// The kernels multiply small tiles by one fixed matrix, which Eigen would pack again for every tile. Each
/// row of the result is also summed in one fixed order, so it does not depend on the rows beside it.
template <class Scalar>
class PackedMatrix {
 public:
  PackedMatrix() = default;

  /// Of zeros.
  PackedMatrix(Index rows, Index columns)
      : rows_(rows), columns_(columns), values_(rows * round_up(columns, lanes<Scalar>)) {}

  template <class Entry>
  PackedMatrix(Index rows, Index columns, const Entry& entry) : PackedMatrix(rows, columns) {
    fill(entry);
  }

  template <class Matrix>
  explicit PackedMatrix(const Matrix& matrix) : PackedMatrix(matrix.rows(), matrix.cols(), matrix) {}

  /// Takes the values `entry(row, column)`.
  template <class Entry>
  void fill(const Entry& entry) {
    for (Index first = 0; first < columns_; first += panel) {
      const Index size = std::min(panel, columns_ - first);
      Scalar* to = values_.data() + first * rows_;
      for (Index i = 0; i < rows_; ++i, to += round_up(size, lanes<Scalar>))
        for_lanes(size, [&](Index j) { to[j] = static_cast<Scalar>(entry(i, first + j)); });
    }
  }

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index columns() const { return columns_; }

  /// y = x * matrix, or y += x * matrix, on this thread. Any columns of x and y beyond the matrix's are
  /// padding, which is not read from x and may be written in y.
  void multiply(ConstView<Scalar> x, View<Scalar> y, bool add = false) const {
    for (Index first = 0; first < columns_; first += panel) {
      const Index packs = divide_up(std::min(panel, columns_ - first), lanes<Scalar>);
      const Index width = packs * lanes<Scalar>;
      for (Index from = 0; from < rows_; from += depth) {
        const Job job{x.data() + from,
                      values_.data() + first * rows_ + from * width,
                      y.data() + first,
                      x.cols(),
                      width,
                      y.cols(),
                      std::min(depth, rows_ - from),
                      std::min(width, y.cols() - first),
                      add || from > 0};
        run<panel_packs>(job, packs, x.rows());
      }
    }
  }

  /// y = x * matrix, where each row of x is `runs` equal runs of memory that start `jump` apart, and the rows
  /// start `stride` apart. They may overlap, as the patches of an image do.
  void multiply_runs(const Scalar* x, Index stride, Index runs, Index jump, View<Scalar> y) const {
    for_tiles(columns_, panel, [&](Index first, Index size) {
      const Index width = round_up(size, lanes<Scalar>);
      run<panel_packs>({x, values_.data() + first * rows_, y.data() + first, stride, width, y.cols(),
                        rows_ / runs, std::min(width, y.cols() - first), false, runs, jump},
                       width / lanes<Scalar>, y.rows());
    });
  }

  /// y = x * matrix with a right-hand side that is used once, and so is not worth packing: `columns` of rows
  /// that are `stride` apart. Up to a register past the end of each is read.
  static void multiply_rows(ConstView<Scalar> x, const Scalar* rows, Index stride, Index columns, Scalar* y,
                            Index y_stride, bool add = false) {
    for_tiles(columns, panel, [&](Index first, Index size) {
      run<panel_packs>({x.data(), rows + first, y + first, x.cols(), stride, y_stride, x.cols(), size, add},
                       divide_up(size, lanes<Scalar>), x.rows());
    });
  }

 private:
  // Six rows of sums, one panel row and one broadcast fill 32 registers with AVX-512, and 16 without.
  static constexpr int block_rows = 6;
  static constexpr int panel_packs = sizeof(Pack<Scalar>) >= 64 ? 4 : 2;
  static constexpr Index panel = panel_packs * lanes<Scalar>;
  static constexpr Index depth = 1024;  // Keeps a panel in the second-level cache.

  struct Job {
    const Scalar* x;
    const Scalar* matrix;
    Scalar* y;
    Index x_stride, matrix_stride, y_stride, length, room;
    bool add;
    Index runs = 1;  // Each of that length.
    Index jump = 0;
  };

  template <int Packs>
  static void run(const Job& job, Index packs, Index rows) {
    if constexpr (Packs > 1) {
      if (packs < Packs) return run<Packs - 1>(job, packs, rows);
    }
    Index row = 0;
    for (; row + block_rows <= rows; row += block_rows) block<block_rows, Packs>(job, row);
    for (; row + 2 <= rows; row += 2) block<2, Packs>(job, row);
    for (; row < rows; ++row) block<1, Packs>(job, row);
  }

  template <int Height, int Packs>
  static void block(const Job& job, Index row) {
    Pack<Scalar> sums[Height * Packs];
#pragma GCC unroll 24
    for (int i = 0; i < Height * Packs; ++i) sums[i] = Pack<Scalar>(Scalar(0));
    const Scalar* x = job.x + row * job.x_stride;
    const Scalar* matrix = job.matrix;
    for (Index left = job.runs; left > 0; --left, x += job.jump) {
      for (Index k = 0; k < job.length; ++k, matrix += job.matrix_stride) {
#pragma GCC unroll 24
        for (int i = 0; i < Height * Packs; ++i) {
          sums[i] = multiply_add(Pack<Scalar>(x[i / Packs * job.x_stride + k]),
                                 load(matrix + i % Packs * lanes<Scalar>), sums[i]);
        }
      }
    }
    const Index stride = job.y_stride;
    const bool add = job.add;
    Scalar* y = job.y + row * stride;
    if (job.room == Packs * lanes<Scalar>) {
#pragma GCC unroll 24
      for (int i = 0; i < Height * Packs; ++i) {
        Scalar* to = y + i / Packs * stride + i % Packs * lanes<Scalar>;
        store(to, add ? load(to) + sums[i] : sums[i]);
      }
      return;
    }
    std::array<Scalar, Height * Packs * lanes<Scalar>> spilled;
#pragma GCC unroll 24
    for (int i = 0; i < Height * Packs; ++i) store(&spilled[i * lanes<Scalar>], sums[i]);
    write_ragged(job, spilled.data(), Height, Packs * lanes<Scalar>, y);
  }

  [[gnu::noinline]] static void write_ragged(const Job& job, const Scalar* sums, Index rows, Index width,
                                             Scalar* y) {
    for (Index i = 0; i < rows; ++i, y += job.y_stride, sums += width) {
      if (job.add) {
        for_lanes(job.room, [=](Index j) { y[j] += sums[j]; });
      } else {
        for_lanes(job.room, [=](Index j) { y[j] = sums[j]; });
      }
    }
  }

  Index rows_ = 0;
  Index columns_ = 0;
  Aligned<Scalar> values_;
};

/// Rows that a kernel handles at a time: a multiple of the register block that keeps its work in cache.
inline constexpr Index tile_rows = 96;

/// x * matrix for a whole batch, in parallel.
template <class Scalar>
Batch<Scalar> product(Given<ConstView<Scalar>> x, const PackedMatrix<Scalar>& matrix) {
  Batch<Scalar> y(x.rows(), matrix.columns());
  for_parts(x.rows(), tile_rows, [&](Index first, Index size) {
    matrix.multiply(x.slice(first, size), View<Scalar>(y).slice(first, size));
  });
  return y;
}

}  // namespace chardiff::detail
