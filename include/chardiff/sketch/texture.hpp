#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "chardiff/core/distances.hpp"
#include "chardiff/frame/axes.hpp"
#include "chardiff/frame/patches.hpp"

namespace chardiff::detail {

/// How local texture is measured. Images are sorted into regions by their leading principal coordinates, and
/// in each region the responses of small filters are pooled over all positions, in bins. Pooling gives so
/// many observations that bins resolve what a few radii of a ChF cannot, such as a flat background.
template <class Scalar>
class TextureBins {
 public:
  static constexpr Index bins = 512;
  /// The side and the dilation of each bank of filters, in the order in which they are applied.
  static constexpr std::array<std::array<Index, 2>, 4> patches{{{3, 2}, {3, 1}, {2, 1}, {1, 1}}};

  struct Parts {
    Batch<Scalar> axes;     ///< The principal axes that tell regions apart.
    Batch<Scalar> centres;  ///< Each region's centre along them.
    /// For each bank, a row for each filter: the response in the middle of the first bin, and the bins'
    /// width.
    std::vector<Batch<Scalar>> ranges{};
  };

  TextureBins(const Layout& layout, Parts parts)
      : parts_(std::move(parts)), axes_(parts_.axes), banks_(make_banks(layout)) {
    require_size(parts_.axes, axes_.slices(), layout.dimension(), "the regions' axes");
    require_size(parts_.centres, std::max<Index>(1, regions()), axes_.slices(), "the regions' centres");
    require(parts_.ranges.size() == banks_.size(), "texture needs ", banks_.size(), " banks of filters");
    for (std::size_t b = 0; b < banks_.size(); ++b) {
      require_size(parts_.ranges[b], banks_[b].filters(), 2, "the filters' ranges");
      require(parts_.ranges[b].col(1).minCoeff() > 0, "a bin's width must be positive");
    }
  }

  /// Whether samples of this layout have enough positions to pool, and few enough channels to filter.
  static bool suits(const Layout& layout) { return layout.pixels() >= 64 && layout.channels <= 16; }

  /// Ranges that hold these samples' responses, with a margin.
  static std::vector<Batch<Scalar>> ranges_of(const Layout& layout, ConstView<Scalar> x) {
    std::vector<Batch<Scalar>> ranges;
    for (const PatchFilters<Scalar>& bank : make_banks(layout)) {
      using Column = Eigen::Array<Scalar, Eigen::Dynamic, 1>;
      Column low = Column::Constant(bank.filters(), std::numeric_limits<Scalar>::max());
      Column high = -low;
      auto work = bank.work();
      for (Index i = 0; i < x.rows(); ++i) {
        bank.project(x.row(i).data(), work);
        bank.for_runs([&](Index first, Index size) {
          low = low.min(work.responses.middleCols(first, size).rowwise().minCoeff().array());
          high = high.max(work.responses.middleCols(first, size).rowwise().maxCoeff().array());
        });
      }
      const Column extent = (high - low).max(Scalar(1e-4) * x.cwiseAbs().maxCoeff() + Scalar(1e-20));
      Batch<Scalar>& range = ranges.emplace_back(bank.filters(), 2);
      range.col(0) = low - Scalar(0.15) * extent;
      range.col(1) = Scalar(1.3) / (bins - 1) * extent;
    }
    return ranges;
  }

  [[nodiscard]] const Parts& parts() const { return parts_; }
  [[nodiscard]] const std::vector<PatchFilters<Scalar>>& banks() const { return banks_; }
  [[nodiscard]] Index regions() const { return parts_.centres.rows(); }

  /// A table with a row for each region and filter of a bank, and a column for each bin.
  [[nodiscard]] Batch<double> empty_table(std::size_t bank) const {
    return Batch<double>::Zero(regions() * banks_[bank].filters(), bins);
  }

  [[nodiscard]] std::vector<Index> regions_of(ConstView<Scalar> x) const {
    return nearest<Scalar>(slices_of(axes_, x), parts_.centres);
  }

  /// Fills `work.responses` with each response's place among the bins, from 0 to just under the last bin.
  void locate(std::size_t bank, const Scalar* sample, typename PatchFilters<Scalar>::Work& work) const {
    banks_[bank].project(sample, work);
    const Batch<Scalar>& range = parts_.ranges[bank];
    for (Index f = 0; f < range.rows(); ++f) {
      using Values = Pack<Scalar>;
      const Values low(range(f, 0));
      const Values density(1 / range(f, 1));
      const Values zero(Scalar(0));
      Scalar* places = &work.responses(f, 0);
      for (Index at = 0, size = work.responses.cols(); at < size; at += lanes<Scalar>) {
        const Values place = (load(places + at) - low) * density;
        // A comparison turns NaN into a number too, so that a place is always a valid index.
        store(places + at,
              xsimd::min(xsimd::select(place > zero, place, zero), Values(Scalar(bins - 1.001))));
      }
    }
  }

  /// Adds to a table the responses of the rows that `members` lists for each region.
  void count(std::size_t bank, ConstView<Scalar> x, const std::vector<std::vector<Index>>& members,
             Batch<double>& table) const {
    const PatchFilters<Scalar>& filters = banks_[bank];
    for_parts(regions(), 1, [&](Index region, Index /*one*/) {
      if (members[region].empty()) return;
      auto work = filters.work();
      const Index rows = filters.filters();
      const Index columns = work.responses.cols();
      Aligned<xsimd::as_integer_t<Scalar>> nearest(rows * columns);
      std::vector<std::uint64_t> counts(rows * bins);
      for (const Index row : members[region]) {
        locate(bank, x.row(row).data(), work);
        const Scalar* places = work.responses.data();
        auto* const found = nearest.data();
        for (Index at = 0; at < rows * columns; at += lanes<Scalar>)
          store(found + at, xsimd::to_int(load(places + at) + Scalar(0.5)));
        filters.for_runs([=, counts = counts.data()](Index first, Index size) {
          for (Index f = 0; f < rows; ++f) {
#pragma GCC unroll 4
            for (Index at = first; at < first + size; ++at) ++counts[f * bins + found[f * columns + at]];
          }
        });
      }
      for (Index i = 0; i < rows * bins; ++i)
        table.data()[region * rows * bins + i] += static_cast<double>(counts[i]);
    });
  }

 private:
  static std::vector<PatchFilters<Scalar>> make_banks(const Layout& layout) {
    require(suits(layout), "texture is not measured on ", layout.channels, " channels of ", layout.pixels(),
            " pixels");
    std::vector<PatchFilters<Scalar>> banks;
    banks.reserve(patches.size());
    for (const auto& [side, dilation] : patches) banks.emplace_back(layout, side, dilation);
    return banks;
  }

  Parts parts_;
  AxesFrame<Scalar> axes_;
  std::vector<PatchFilters<Scalar>> banks_;
};

/// One table for each bank of a TextureBins: counts in a sketch, and moves in a calibration.
template <class Scalar>
struct TextureTables {
  std::shared_ptr<const TextureBins<Scalar>> bins;
  std::vector<Batch<Scalar>> tables;
};

}  // namespace chardiff::detail
