#pragma once

#include <array>

#include "chardiff/core/moments.hpp"
#include "chardiff/core/noise.hpp"
#include "chardiff/core/product.hpp"

// Samples so long that a few hundred directions as long as they are would outweigh the samples themselves.
namespace chardiff::detail {

inline constexpr Index wide_dimension = 4096;

/// The sum over blocks of columns of `rows(first, size)` times `matrix(first, size)`.
template <class Scalar, class Left, class Right>
Batch<Scalar> blockwise_product(Index count, Index inner, Index columns, const Left& rows,
                                const Right& matrix) {
  const std::vector<double> totals =
      sum_parts(inner, divide_up(inner, 4), count * columns, [&](Index part, Index length, double* to) {
        Batch<Scalar> block(count, columns);
        for_tiles(length, 1024, [&](Index first, Index size) {
          PackedMatrix<Scalar>(matrix(part + first, size))
              .multiply(Batch<Scalar>(rows(part + first, size)), block);
          for (Index k = 0; k < block.size(); ++k) to[k] += block.data()[k];
        });
      });
  return ConstView<double>(totals.data(), count, columns).template cast<Scalar>();
}

/// Both sets along the same random directions, of about unit length, which are never held whole. In so many
/// dimensions they are as good as orthogonal.
template <class Scalar>
std::array<Batch<Scalar>, 2> random_projections(ConstView<Scalar> a, ConstView<Scalar> b, Index count,
                                                std::uint64_t seed) {
  const Batch<Scalar> both =
      blockwise_product<Scalar>(
          a.rows() + b.rows(), a.cols(), count,
          [&](Index first, Index size) {
            Batch<Scalar> block(a.rows() + b.rows(), size);
            block << a.middleCols(first, size), b.middleCols(first, size);
            block.rowwise() -= a.row(0).segment(first, size);  // A large offset would drown the differences.
            return block;
          },
          [&](Index first, Index size) {
            return Noise{seed, Purpose::frames}.batch<Scalar>(size, count, first);
          }) /
      static_cast<Scalar>(std::sqrt(a.cols()));
  return {both.topRows(a.rows()), both.bottomRows(b.rows())};
}

}  // namespace chardiff::detail
