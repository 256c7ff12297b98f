#pragma once

#include <complex>
#include <span>
#include <vector>

#include "chardiff/core/finite.hpp"
#include "chardiff/core/product.hpp"

namespace chardiff::detail {

/// The plane waves exp(i u.x) of a fixed set of frequencies. Work goes a tile of samples and a block of
/// frequencies at a time, so the samples x frequencies phases never exist in memory.
///
/// A visitor sees one vector of frequencies at a time: `at(k)` is called with the index of the first, and
/// returns the function to call for each sample. That function gets the phases, in turns, of each of the
/// `Inputs` batches. Frequencies past the last are zero.
template <class Scalar>
class Waves {
 public:
  static constexpr Index block = 64;
  template <std::size_t Count>
  using Packs = std::array<Pack<Scalar>, Count>;
  template <std::size_t Count>
  using Views = std::array<ConstView<Scalar>, Count>;

  /// `u` holds one frequency in each row. Gradients need `liftable`.
  template <class Matrix>
  Waves(const Matrix& u, bool liftable) : count_(u.rows()) {
    for_tiles(count_, block, [&](Index first, Index size) {
      phases_.emplace_back(u.cols(), size, [&](Index j, Index k) { return u(first + k, j) / turn; });
      if (liftable) lifts_.emplace_back(size, u.cols(), [&](Index k, Index j) { return u(first + k, j); });
    });
  }

  /// The count of frequencies, padded to whole blocks.
  [[nodiscard]] Index padded() const { return round_up(count_, block); }

  /// Sums, over the samples, the `Terms` packs that the visitor returns. Term t of frequency k is at
  /// `t * padded() + k`.
  template <std::size_t Terms, std::size_t Inputs, class Visitor>
  [[nodiscard]] std::vector<double> sum(const Views<Inputs>& x, const Visitor& at) const {
    const auto work = [&](Index part, Index length, double* totals) {
      walk(x, part, length, [&](Scratch<Scalar>& phases, Index /*first*/, Index rows, Index offset) {
        for_tiles(std::min(block, count_ - offset), lanes<Scalar>, [&](Index column, Index /*size*/) {
          const auto terms = at(offset + column);
          Packs<Terms> sums;
          sums.fill(Pack<Scalar>(Scalar(0)));
          for (Index i = 0; i < rows; ++i) {
            const Packs<Terms> values = terms(read<Inputs>(phases, i, column));
#pragma GCC unroll 8
            for (std::size_t t = 0; t < Terms; ++t) sums[t] += values[t];
          }
          for (std::size_t t = 0; t < Terms; ++t)
            add_lanes<Scalar>(totals + t * padded() + offset + column, sums[t]);
        });
      });
    };
    return sum_parts(x[0].rows(), grain(x[0].cols()), Terms * padded(), work);
  }

  /// For each sample and each pack c that the visitor returns, the sum over the frequencies of c(u) u.
  template <std::size_t Inputs, class Visitor>
  [[nodiscard]] std::array<Batch<Scalar>, Inputs> lift(const Views<Inputs>& x, const Visitor& at) const {
    std::array<Batch<Scalar>, Inputs> results;
    for (auto& result : results) result.resize(x[0].rows(), x[0].cols());
    for_parts(x[0].rows(), part_length(x[0].rows(), grain(x[0].cols())), [&](Index part, Index length) {
      std::vector<Scratch<Scalar>> sums(Inputs, {tile_rows, round_up(x[0].cols(), lanes<Scalar>)});
      walk(x, part, length, [&](Scratch<Scalar>& phases, Index first, Index rows, Index offset) {
        for_tiles(std::min(block, count_ - offset), lanes<Scalar>, [&](Index column, Index /*size*/) {
          const auto weights = at(offset + column);
          for (Index i = 0; i < rows; ++i) {
            const Packs<Inputs> values = weights(read<Inputs>(phases, i, column));
            for (std::size_t t = 0; t < Inputs; ++t) store(phases.at(t * tile_rows + i, column), values[t]);
          }
        });
        for (std::size_t t = 0; t < Inputs; ++t) {
          lifts_[offset / block].multiply({phases.at(t * tile_rows), rows, block}, sums[t].top(rows),
                                          offset > 0);
          if (offset + block >= count_)
            results[t].middleRows(first, rows) = sums[t].top(rows).leftCols(x[0].cols());
        }
      });
    });
    return results;
  }

 private:
  /// The fewest samples that are worth waking a thread for.
  [[nodiscard]] Index grain(Index dimension) const {
    return round_up(1 + (Index{1} << 20) / (padded() * (dimension + 16)), tile_rows);
  }

  template <std::size_t Inputs, class Work>
  void walk(const Views<Inputs>& x, Index part, Index length, const Work& work) const {
    Scratch<Scalar> phases(Inputs * tile_rows, block);
    for_tiles(length, tile_rows, [&](Index first, Index rows) {
      for (Index offset = 0; offset < count_; offset += block) {
        for (std::size_t t = 0; t < Inputs; ++t) {
          phases_[offset / block].multiply(x[t].slice(part + first, rows),
                                           {phases.at(t * tile_rows), rows, block});
        }
        work(phases, part + first, rows, offset);
      }
    });
  }

  template <std::size_t Inputs>
  static Packs<Inputs> read(Scratch<Scalar>& phases, Index row, Index column) {
    Packs<Inputs> values;
    for (std::size_t t = 0; t < Inputs; ++t) values[t] = load(phases.at(t * tile_rows + row, column));
    return values;
  }

  Index count_;
  std::vector<PackedMatrix<Scalar>> phases_;
  std::vector<PackedMatrix<Scalar>> lifts_;
};

/// One number for each frequency, padded with zeros so that visitors can load whole packs.
template <class Scalar>
class PerFrequency {
 public:
  template <class Value>
  PerFrequency(Index count, const Value& value) : values_(round_up(count, Waves<Scalar>::block)) {
    for (Index k = 0; k < count; ++k) values_[k] = static_cast<Scalar>(value(k));
  }
  Pack<Scalar> operator[](Index k) const { return load(&values_[k]); }

 private:
  Aligned<Scalar> values_;
};

/// Fails unless the frequencies are finite and fit samples of this dimension.
template <class Scalar>
void require_frequencies(ConstView<Scalar> u, Index dimension) {
  require(u.rows() > 0 && u.cols() > 0, "at least one frequency is needed");
  require(u.cols() == dimension, "the samples have ", dimension, " coordinates, but the frequencies have ",
          u.cols());
  require_finite(u, "a frequency");
}

}  // namespace chardiff::detail
