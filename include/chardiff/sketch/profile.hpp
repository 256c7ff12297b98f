#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "chardiff/chf/frequencies.hpp"
#include "chardiff/chf/patches.hpp"
#include "chardiff/core/layout.hpp"
#include "chardiff/core/sort.hpp"
#include "chardiff/sketch/crowd.hpp"
#include "chardiff/sketch/source.hpp"

namespace chardiff::detail {

/// What samples are judged against: a set's quantiles along random directions, and the ChF of its patches (a
/// vector is its own patch). Nothing is fitted to these, and they hold no sample.
template <class Scalar>
struct Profile {
  static constexpr Index directions = 32;
  static constexpr Index most_quantiles = 256;

  Batch<Scalar> frequencies;    ///< One in each row.
  double scatter = 0;           ///< The variance of one sample's own ChF, at a typical one of those.
  std::array<double, 2> range;  ///< All but a hundredth of the values at each end.
  Index count = 0;              ///< The samples behind the rest.
  ChfValues chf{};
  /// A column for each direction: the mean of each of equally many samples, in order along it.
  Batch<double> quantiles{};

  /// The standard deviation of a typical coordinate.
  [[nodiscard]] double spread() const { return std::sqrt(column_variances<double>(quantiles).mean()); }

  /// About one over the number of directions that hold the variance, for samples of this dimension.
  [[nodiscard]] double concentration(Index dimension) const {
    const Row variances = column_variances<double>(quantiles) + 1e-300;
    return std::min(
        1.0, 1 / static_cast<double>(dimension) + (variances / variances.mean() - 1).square().mean() / 2);
  }

  /// The squared sliced W2 to a profile with as many quantiles.
  [[nodiscard]] double squared_w2(const Profile& other) const {
    return (quantiles - other.quantiles).squaredNorm() / static_cast<double>(quantiles.size());
  }

  /// What that is on average, between this many true samples and the truth.
  [[nodiscard]] double w2_chance(Index samples) const {
    const auto last = static_cast<double>(quantiles.rows() - 1);
    double total = 0;
    for (Index i = 0; i < quantiles.rows(); ++i) {
      // A quantile's rank is off by its binomial error, either way.
      const double share = (static_cast<double>(i) + 0.5) / (last + 1);
      for (const double side : {-1, 1}) {
        const double error =
            side * (last + 1) * std::sqrt(share * (1 - share) / static_cast<double>(samples));
        const double at = static_cast<double>(i) + error;
        const auto below = static_cast<Index>(std::clamp(at, 0.0, last - 1));
        for (Index j = 0; j < directions; ++j)
          total += std::pow(
              std::lerp(quantiles(below, j), quantiles(below + 1, j), at - static_cast<double>(below)) -
                  quantiles(i, j),
              2);
      }
    }
    return total / static_cast<double>(2 * quantiles.size());
  }

  /// The average ChF distance from this profile of this many true samples.
  [[nodiscard]] double chf_chance(Index samples) const {
    return scatter * (1 / static_cast<double>(samples) + 1 / static_cast<double>(count)) + 1e-12;
  }

  [[nodiscard]] double chf_distance(const Profile& other) const {
    return (chf - other.chf).squaredNorm() / static_cast<double>(chf.size());
  }
};

/// The patches that a profile of samples of this shape looks at.
inline Volume profile_volume(const Shape& shape) {
  const Layout layout = Layout::of(shape).value_or(Layout{shape.dimension()});
  return {layout.channels, 1, layout.height, layout.width};
}

/// All but a hundredth of the values at each end, and this share more.
template <class Scalar>
std::array<double, 2> value_range(ConstView<Scalar> x, double more = 0) {
  Batch<Scalar> values = thinned(ConstView<Scalar>(x.data(), x.size(), 1), 1 << 14);
  std::sort(values.data(), values.data() + values.size());
  const auto cut =
      static_cast<Index>(std::clamp(0.01 + more, 0.0, 0.25) * static_cast<double>(values.size()));
  return {values(cut, 0), values(values.size() - 1 - cut, 0)};
}

/// Makes a Profile from a stream of samples.
template <class Scalar>
class Profiler {
 public:
  /// For `count` samples, of which a few choose the frequencies.
  Profiler(const Shape& shape, ConstView<Scalar> few, Index count, std::uint64_t seed)
      : Profiler(shape, begun(profile_volume(shape), thinned(few, 256), seed), count) {
    quantiles_ = std::clamp<Index>(count / least_crowd, 2, Profile<Scalar>::most_quantiles);
  }

  /// For `count` samples that will be compared with a profile.
  Profiler(const Shape& shape, const Profile<Scalar>& like, Index count)
      : profile_{like.frequencies, like.scatter, like.range, count},
        grid_(profile_volume(shape)),
        centres_(profile_volume(shape).channels),
        directions_(unit_directions(shape.dimension()).transpose()),
        projections_(count, Profile<Scalar>::directions),
        quantiles_(like.quantiles.rows()),
        sums_(2 * like.frequencies.rows()) {}

  Profiler& add(ConstView<Scalar> x, Index first = 0) {
    projections_.add(x, first,
                     [&](const Batch<Scalar>& rows, View<Scalar> out) { directions_.multiply(rows, out); });
    const Index tile = divide_up(2048, grid_.count());
    const auto sums =
        sum_parts(x.rows(), tile, std::ssize(sums_), [&](Index part, Index length, double* totals) {
          for_tiles(length, tile, [&](Index from, Index size) {
            const ChfValues found = patch_sums(x.slice(part + from, size));
            add_multiple(totals, 1.0 / static_cast<double>(grid_.count()),
                         reinterpret_cast<const double*>(found.data()), 2 * found.size());
          });
        });
    add_multiple(sums_.data(), 1.0 / static_cast<double>(profile_.count), sums.data(), std::ssize(sums));
    return *this;
  }

  Profile<Scalar> finish(const Team& team = {}) {
    team.sum(sums_);
    profile_.chf = Eigen::Map<const ChfValues>(reinterpret_cast<const std::complex<double>*>(sums_.data()),
                                               profile_.frequencies.rows());
    const Batch<Scalar> y = projections_.finish(team);
    profile_.quantiles.setZero(quantiles_, y.cols());
    for_parts(y.cols(), lanes<Scalar>, [&](Index first, Index size) {
      SortedColumns<Scalar> columns(y.rows());
      columns.values().leftCols(size) = y.middleCols(first, size);
      columns.sort();
      // Each sample is `quantiles_` units long and each quantile y.rows(), and they overlap by whole units.
      for (Index at = 0, units = 0; at < y.rows() * quantiles_; at += units) {
        units = std::min(quantiles_ - at % quantiles_, y.rows() - at % y.rows());
        const double share = static_cast<double>(units) / static_cast<double>(y.rows());
        const Scalar* values = &columns.values()(at / quantiles_, 0);
        for (Index j = 0; j < size; ++j) profile_.quantiles(at / y.rows(), first + j) += share * values[j];
      }
    });
    return std::move(profile_);
  }

 private:
  /// Small samples have too few patches to fill a kernel, so theirs are gathered together.
  [[nodiscard]] ChfValues patch_sums(ConstView<Scalar> x) const {
    if (x.rows() == 1)
      return PatchWaves<Scalar>(grid_, profile_.frequencies).sums(grid_.arrange(x.data(), centres_));
    Batch<Scalar> patches(x.rows() * grid_.count(), grid_.length());
    for (Index i = 0; i < x.rows(); ++i)
      patches.middleRows(i * grid_.count(), grid_.count()) =
          grid_.gather(grid_.arrange(&x.coeffRef(i, 0), centres_));
    return wave_sums<Scalar>(patches, profile_.frequencies);
  }

  static Batch<Scalar> unit_directions(Index dimension) {
    Batch<Scalar> rows = make_frequencies<Scalar>(
        dimension, {.count = Profile<Scalar>::directions, .design = Design::orthogonal});
    for (auto row : rows.rowwise()) row.normalize();
    return rows;
  }

  static Profile<Scalar> begun(const Volume& volume, ConstView<Scalar> few, std::uint64_t seed) {
    const PatchChf<Scalar> patches(few, volume, std::vector<double>(volume.channels));
    const auto frequencies = patches.draw(128, {seed, Purpose::validation});
    Batch<double> each(few.rows(), 2 * frequencies[0].rows());
    for_parts(few.rows(), 8, [&](Index first, Index size) {
      for (Index i = first; i < first + size; ++i)
        std::copy_n(reinterpret_cast<const double*>(patches.finest(&few.coeffRef(i, 0), frequencies).data()),
                    each.cols(), &each(i, 0));
    });
    return {frequencies[0], 2 * column_variances<double>(each).mean(), value_range(few)};
  }

  Profile<Scalar> profile_;
  PatchGrid<Scalar> grid_;
  std::vector<double> centres_;  // Zeros.
  PackedMatrix<Scalar> directions_;
  Excerpt<Scalar> projections_;
  Index quantiles_;
  std::vector<double> sums_;
};

/// The profile of samples in memory, to compare with another.
template <class Scalar>
Profile<Scalar> profile_like(const Profile<Scalar>& other, const Shape& shape, Given<ConstView<Scalar>> x) {
  return Profiler<Scalar>(shape, other, x.rows()).add(x).finish();
}

/// The profile of samples in memory, with frequencies of its own.
template <class Scalar>
Profile<Scalar> profile_of(const Shape& shape, ConstView<Scalar> x, std::uint64_t seed = 0) {
  return Profiler<Scalar>(shape, x, x.rows(), seed).add(x).finish();
}

}  // namespace chardiff::detail
