#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <cstring>
#include <functional>
#include <vector>

#include "chardiff/core/tuning.hpp"
#include "chardiff/sketch/texture.hpp"

namespace chardiff::detail {

/// Replaces each place by the table's value there, read between entries. `size` is a number of whole packs.
template <class Scalar>
void look_up(const Scalar* table, Scalar* places, Index size) {
  // Three short loops, so that none waits for a store of another width. The entries on either side of a place
  // are fetched as one complex number, which a vector load splits again.
  constexpr Index chunk = 256;
  alignas(64) std::array<xsimd::as_integer_t<Scalar>, chunk> bins;
  alignas(64) std::array<Scalar, 2 * chunk> pairs;
  for (Index first = 0; first < size; first += chunk) {
    const Index count = std::min(chunk, size - first);
    Scalar* const own = places + first;
    for (Index i = 0; i < count; i += lanes<Scalar>) store(&bins[i], xsimd::to_int(load(own + i)));
#pragma GCC unroll 8
    for (Index i = 0; i < count; ++i) std::memcpy(&pairs[2 * i], table + bins[i], 2 * sizeof(Scalar));
    for (Index i = 0; i < count; i += lanes<Scalar>) {
      const auto pair = load(reinterpret_cast<const std::complex<Scalar>*>(&pairs[2 * i]));
      const Pack<Scalar> place = load(own + i);
      store(own + i, xsimd::fma(place - xsimd::trunc(place), pair.imag() - pair.real(), pair.real()));
    }
  }
}

/// Moves each response of one bank, in one sample, by its region's table.
template <class Scalar>
void move_responses(const TextureBins<Scalar>& bins, std::size_t bank, const Batch<Scalar>& moves,
                    Index region, Scalar* sample, typename PatchFilters<Scalar>::Work& work) {
  const PatchFilters<Scalar>& filters = bins.banks()[bank];
  bins.locate(bank, sample, work);
  for (Index f = 0; f < filters.filters(); ++f)
    look_up(&moves(region * filters.filters() + f, 0), &work.responses(f, 0), work.responses.cols());
  filters.lift(work, sample);
}

/// Applies the banks of a sweep from `first_bank` on, given each sample's region.
template <class Scalar>
void apply_banks(const TextureTables<Scalar>& map, std::size_t first_bank, const std::vector<Index>& regions,
                 View<Scalar> x) {
  for_parts(x.rows(), 32, [&](Index first, Index size) {
    for (std::size_t bank = first_bank; bank < map.tables.size(); ++bank) {
      auto work = map.bins->banks()[bank].work();
      for (Index i = first; i < first + size; ++i)
        move_responses(*map.bins, bank, map.tables[bank], regions[i], x.row(i).data(), work);
    }
  });
}

/// For each bin of the histogram `have`, how many bins away the same quantile of `want` lies.
inline Row quantile_moves(const Row& have, const Row& want) {
  Row moves(have.size());
  Index bin = 0;
  Index last = want.size() - 1;
  while (bin < last && want[bin] == 0) ++bin;
  while (last > bin && want[last] == 0) --last;
  const double scale = want.sum() / have.sum();
  double below = 0;
  double seen = 0;
  for (Index i = 0; i < have.size(); ++i) {
    const double rank = scale * (seen + have[i] / 2);
    seen += have[i];
    while (bin < last && below + want[bin] <= rank) below += want[bin++];
    moves[i] = static_cast<double>(bin - i) - 0.5 + std::min(1.0, (rank - below) / want[bin]);
  }
  // Beyond the batch's extremes there is nothing to match, so rarer values move as those extremes do.
  Index lowest = 0;
  Index highest = have.size() - 1;
  while (have[lowest] == 0) ++lowest;
  while (have[highest] == 0) --highest;
  moves.head(lowest).setConstant(moves[lowest]);
  moves.tail(have.size() - 1 - highest).setConstant(moves[highest]);
  return moves;
}

/// Fits increasing maps that take the pooled responses of a batch of clean samples to the data's.
template <class Scalar>
class TextureFit {
 public:
  /// `first` is the index of x's first row in the whole batch.
  TextureFit(View<Scalar> x, const TextureTables<Scalar>& data, Index first, const Team& team)
      : x_(x),
        data_(data),
        bins_(*data.bins),
        team_(team),
        regions_(bins_.regions_of(x)),
        sizes_(2 * bins_.regions()) {
    // Two halves of the batch show its sampling error. Antithetic pairs stay together.
    halves_.fill(std::vector<std::vector<Index>>(bins_.regions()));
    for (Index i = 0; i < x.rows(); ++i) {
      halves_[(first + i) / 2 % 2][regions_[i]].push_back(i);
      ++sizes_[2 * regions_[i] + (first + i) / 2 % 2];
    }
    team.sum(sizes_);
  }

  /// Whether most filters differ from the data's by well over the sampling error of the batch and the data.
  /// This one test decides for all the maps: shrinking each by its own error measured worse.
  [[nodiscard]] bool differs(Index data_count) const {
    Row signal = Row::Zero(bins_.banks()[0].filters());
    Row noise = signal;
    for_histograms(0, [&](Index row, const Row& have, const Row& half, const Row& want) {
      signal[row % signal.size()] += (have * quantile_moves(have, want).square()).sum();
      noise[row % signal.size()] += (have * quantile_moves(have, half).square()).sum();
    });
    noise *= 1 + team_.total(static_cast<double>(x_.rows())) / static_cast<double>(data_count);
    const double by_chance = 1.5 + 1.5 / std::sqrt(static_cast<double>(bins_.regions()));
    return 2 * (signal > by_chance * noise).count() > signal.size();
  }

  /// Fits and applies each bank in turn. A sample's region is decided once, before any bank moves it.
  TextureTables<Scalar> match(const std::function<void()>& tick) {
    TextureTables<Scalar> map{data_.bins, {}};
    for (std::size_t bank = 0; bank < data_.tables.size(); ++bank) {
      const Batch<Scalar>& range = bins_.parts().ranges[bank];
      if (tick) tick();
      const double overshoot = TextureBins<Scalar>::patches[bank][0] == 1 ? 1 : tuning::overshoot;
      Batch<Scalar>& moves = map.tables.emplace_back(bins_.empty_table(bank).template cast<Scalar>());
      for_histograms(bank, [&](Index row, const Row& have, const Row& /*half*/, const Row& want) {
        moves.row(row) =
            (overshoot * range(row % range.rows(), 1) * quantile_moves(have, want)).template cast<Scalar>();
      });
      apply_banks(map, bank, regions_, x_);
    }
    return map;
  }

 private:
  /// Calls `visit(row, the batch's histogram, half the batch's, the data's)` for each region and filter.
  template <class Visit>
  void for_histograms(std::size_t bank, const Visit& visit) const {
    std::array counts{bins_.empty_table(bank), bins_.empty_table(bank)};
    for (const int half : {0, 1}) {
      bins_.count(bank, x_, halves_[half], counts[half]);
      team_.sum(values_of(counts[half]));
    }
    for (Index row = 0; row < counts[0].rows(); ++row) {
      const Index region = row / bins_.banks()[bank].filters();
      const Row want = data_.tables[bank].row(row).template cast<double>();
      if (std::min(sizes_[2 * region], sizes_[2 * region + 1]) < 4 || want.sum() == 0) continue;
      visit(row, counts[0].row(row) + counts[1].row(row), counts[0].row(row), want);
    }
  }

  View<Scalar> x_;
  const TextureTables<Scalar>& data_;
  const TextureBins<Scalar>& bins_;
  const Team& team_;
  std::vector<Index> regions_;
  std::vector<double> sizes_;
  std::array<std::vector<std::vector<Index>>, 2> halves_;
};

}  // namespace chardiff::detail
