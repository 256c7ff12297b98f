#pragma once

#include <memory>
#include <vector>

#include "chardiff/sketch/clusters.hpp"
#include "chardiff/sketch/texture.hpp"

namespace chardiff::detail {

/// Counts the data's filter responses, in one pass. Each sweep has regions of its own, so that where one
/// sweep's regions meet, another's do not.
template <class Scalar>
class TextureSketcher {
 public:
  /// `y` holds samples' coordinates in the clusters' span, and `few` some whole samples.
  TextureSketcher(const Layout& layout, const Clusters<Scalar>& clusters, ConstView<Scalar> y,
                  ConstView<Scalar> few) {
    const Index leading = std::min(Clusters<Scalar>::leading, y.cols());
    // A small sketch goes with a small calibration, and neither can fill many regions.
    // Their tables take 190 KB for each channel, and one axis alone tells none apart.
    const Index regions = std::clamp<Index>(y.rows() / tuning::region_rows, 1,
                                            leading > 1 ? std::min<Index>(32, 80 / layout.channels) : 1);
    typename TextureBins<Scalar>::Parts parts{clusters.parts().span.topRows(leading),
                                              {},
                                              TextureBins<Scalar>::ranges_of(layout, thinned(few, 512))};
    const Batch<Scalar> origin = product(clusters.parts().mean, PackedMatrix<Scalar>(parts.axes.transpose()));
    for (Index sweep = 0; sweep < (regions > 1 ? tuning::sweeps : 1); ++sweep) {
      parts.centres =
          cell_centres(y.slice(7 * sweep, y.rows() - 7 * sweep), leading, regions).rowwise() + origin.row(0);
      const auto& bins = *sweeps_.emplace_back(std::make_shared<const TextureBins<Scalar>>(layout, parts));
      auto& tables = counts_.emplace_back();
      while (tables.size() < bins.banks().size()) tables.push_back(bins.empty_table(tables.size()));
    }
  }

  void add(ConstView<Scalar> x) {
    for (std::size_t sweep = 0; sweep < sweeps_.size(); ++sweep) {
      const TextureBins<Scalar>& bins = *sweeps_[sweep];
      const auto rows = members(bins.regions_of(x), bins.regions());
      for (std::size_t bank = 0; bank < bins.banks().size(); ++bank)
        bins.count(bank, x, rows, counts_[sweep][bank]);
    }
  }

  std::vector<TextureTables<Scalar>> finish(const Team& team) {
    std::vector<TextureTables<Scalar>> all;
    for (std::size_t sweep = 0; sweep < sweeps_.size(); ++sweep) {
      all.push_back({sweeps_[sweep], {}});
      for (Batch<double>& table : counts_[sweep]) {
        team.sum(values_of(table));
        all.back().tables.push_back(table.cast<Scalar>());
      }
    }
    return all;
  }

 private:
  std::vector<std::shared_ptr<const TextureBins<Scalar>>> sweeps_;
  std::vector<std::vector<Batch<double>>> counts_;
};

}  // namespace chardiff::detail
