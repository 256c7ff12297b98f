#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "chardiff/core/moments.hpp"
#include "chardiff/frame/frame.hpp"

namespace chardiff::detail {

/// How the slices of consecutive samples fall into vector registers. The slices lie end to end, sample after
/// sample. If a register holds several samples' slices, `fold` samples make one line; otherwise one does.
template <class Scalar>
struct SliceLayout {
  static constexpr Index max_lines = 192;

  Index slices;
  Index fold = std::max<Index>(1, lanes<Scalar> / slices);
  Index line = fold * slices;
  Index padded = round_up(line, lanes<Scalar>);
  /// Samples at a time: few enough to stay in cache, and enough to repay loading each slice's numbers.
  Index tile = fold * std::clamp<Index>(16384 / line / 48 * 48, 48, max_lines);

  /// Repeats each slice's value along a line. Lanes past its end get zeros.
  template <class Value>
  void spread(Scalar* to, const Value& value) const {
    for (Index j = 0; j < padded; ++j) to[j] = j < line ? static_cast<Scalar>(value(j % slices)) : 0;
  }

  /// Room for the slices of `rows` samples, and for a register that hangs over their end.
  [[nodiscard]] Aligned<Scalar> buffer(Index rows) const {
    return Aligned<Scalar>(round_up(rows, fold) * slices + lanes<Scalar>);
  }
};

/// For each slice, z = (y - centre) scale + shift.
struct Standardisation {
  Row centre;
  Row scale;
  Row shift;
};

/// Sums over samples of functions of a frame's standardised slices: the sliced ChF kernel. It takes one
/// projection for each sample, and gets most radii from their neighbours by Chebyshev's recurrence.
template <class Scalar>
class SliceSums {
 public:
  /// Sums of z^power exp(i k spacing z) for `Waves::radii` consecutive k after `after`. The recurrence's
  /// error grows as the square of its length, which is why a run is short.
  struct Waves {
    static constexpr int radii = 6;
    int power;
    int after;
  };

  /// Rows of the result: z, z^2, z^3 and z^4, then a real and an imaginary row for each radius of each Waves.
  static constexpr Index moments = 4;

  SliceSums(const Frame<Scalar>& frame, const Standardisation& standard, std::vector<Waves> waves = {},
            double spacing = 0)
      : frame_(frame),
        layout_{frame.slices()},
        waves_(std::move(waves)),
        spacing_(static_cast<Scalar>(spacing / turn)),
        table_(3, layout_.padded) {
    // Subtracting the centre first is exact for nearby numbers; what rounding it loses goes in the shift.
    const Row lost = standard.centre.cast<Scalar>().template cast<double>() - standard.centre;
    layout_.spread(table_.at(0), [&](Index j) { return standard.centre[j]; });
    layout_.spread(table_.at(1), [&](Index j) { return standard.scale[j]; });
    layout_.spread(table_.at(2), [&](Index j) { return standard.shift[j] + lost[j] * standard.scale[j]; });
    totals_.setZero(moments + 2 * Waves::radii * static_cast<Index>(waves_.size()), frame.slices());
  }

  void add(ConstView<Scalar> x) {
    const Index width = totals_.rows() * layout_.padded;
    const std::vector<double> sums =
        sum_parts(x.rows(), rows_worth_a_thread(x.cols(), layout_.tile), width,
                  [&](Index part, Index length, double* to) {
                    Aligned<Scalar> y = layout_.buffer(std::min(length, layout_.tile));
                    for_tiles(length, layout_.tile, [&](Index first, Index rows) {
                      frame_.project(x.slice(part + first, rows), {y.data(), rows, layout_.slices});
                      for (Index column = 0; column < layout_.line; column += lanes<Scalar>)
                        add_column(y.data(), rows, column, to);
                    });
                  });
    // A column's totals are together in memory, so that adding a tile to them touches few cache lines.
    for (Index j = 0; j < layout_.line; ++j) {
      const double* column = &sums[j / lanes<Scalar> * lanes<Scalar> * totals_.rows() + j % lanes<Scalar>];
      for (Index row = 0; row < totals_.rows(); ++row)
        totals_(row, j % layout_.slices) += column[row * lanes<Scalar>];
    }
    count_ += x.rows();
  }

  /// The means over the samples of all ranks, one slice in each column.
  [[nodiscard]] Batch<double> means(const Team& team = {}) const {
    Batch<double> all = totals_;
    average(values_of(all), count_, team);
    return all;
  }

 private:
  using Values = Pack<Scalar>;

  void add_column(const Scalar* y, Index rows, Index column, double* totals) {
    const Index lines = divide_up(rows, layout_.fold);
    std::array<Values, SliceLayout<Scalar>::max_lines> z;
    const Values centre = load(table_.at(0, column));
    const Values scale = load(table_.at(1, column));
    const Values shift = load(table_.at(2, column));
    for (Index i = 0; i < lines; ++i)
      z[i] = xsimd::fma(load(y + i * layout_.line + column) - centre, scale, shift);
    // The last line may hold fewer samples than it has room for.
    std::array<Scalar, lanes<Scalar>> present;
    for (Index j = 0; j < lanes<Scalar>; ++j)
      present[j] = (lines - 1) * layout_.line + j < rows * layout_.slices ? 1 : 0;
    const Values last = load(present.data());
    z[lines - 1] = xsimd::select(last > Values(Scalar(0)), z[lines - 1], Values(Scalar(0)));

    double* to = totals + column * totals_.rows();
    const auto flush = [&](const auto& sums) {
      for (const Values& sum : sums) add_lanes<Scalar>(std::exchange(to, to + lanes<Scalar>), sum);
    };
    flush(power_sums(z.data(), lines));
    if (waves_.empty()) return;
    std::array<Wave<Scalar>, SliceLayout<Scalar>::max_lines> steps;
    for (Index i = 0; i < lines; ++i) steps[i] = wave<Scalar>(z[i] * spacing_);
    for (const Waves& waves : waves_) flush(wave_sums(z.data(), steps.data(), lines, last, waves));
  }

  static std::array<Values, moments> power_sums(const Values* z, Index lines) {
    const Values zero(Scalar(0));
    std::array<Values, moments> sums{zero, zero, zero, zero};
    for (Index i = 0; i < lines; ++i) {
      const Values square = z[i] * z[i];
      sums = {sums[0] + z[i], sums[1] + square, xsimd::fma(square, z[i], sums[2]),
              xsimd::fma(square, square, sums[3])};
    }
    return sums;
  }

  [[nodiscard]] auto wave_sums(const Values* z, const Wave<Scalar>* steps, Index lines, const Values& last,
                               const Waves waves) const {
    const Values zero(Scalar(0));
    const Values rate(spacing_ * static_cast<Scalar>(waves.after));
    std::array<Values, 2 * Waves::radii> sums;
    sums.fill(zero);
    for (Index i = 0; i < lines; ++i) {
      Values weight = i + 1 < lines ? Values(Scalar(1)) : last;
      for (int p = 0; p < waves.power; ++p) weight *= z[i];
      Wave<Scalar> before{weight, zero};
      Wave<Scalar> e{weight * steps[i].cos, weight * steps[i].sin};
      if (waves.after > 0) {
        const Wave<Scalar> start = wave<Scalar>(z[i] * rate);
        before = {weight * start.cos, weight * start.sin};
        e = times(e, start);
      }
      const Values twice = steps[i].cos + steps[i].cos;
#pragma GCC unroll 6
      for (int k = 0; k < Waves::radii; ++k) {
        sums[2 * k] += e.cos;
        sums[2 * k + 1] += e.sin;
        const Wave<Scalar> next{xsimd::fms(twice, e.cos, before.cos), xsimd::fms(twice, e.sin, before.sin)};
        before = e;
        e = next;
      }
    }
    return sums;
  }

  const Frame<Scalar>& frame_;
  SliceLayout<Scalar> layout_;
  std::vector<Waves> waves_;
  Scalar spacing_;
  Scratch<Scalar> table_;
  Batch<double> totals_;
  Index count_ = 0;
};

}  // namespace chardiff::detail
