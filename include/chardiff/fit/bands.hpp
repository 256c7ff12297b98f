#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <vector>

#include "chardiff/band/bands.hpp"
#include "chardiff/core/decompose.hpp"
#include "chardiff/core/moments.hpp"
#include "chardiff/core/tuning.hpp"

// Choosing a BandLayout from a model's samples.
namespace chardiff::detail {

/// The standard deviation of a typical coordinate.
template <class Scalar>
double spread_of(ConstView<Scalar> samples) {
  return std::sqrt(column_variances<Scalar>(samples).mean());
}

/// That of a value about its channel's mean.
template <class Scalar>
double spread_of(const BandLayout& layout) {
  return std::sqrt(ConstLine<Wide<Scalar>>(layout.spreads.data(), layout.volume.channels).square().mean());
}

template <class Scalar>
Batch<float> axes_in_rows(const Spectrum<Scalar>& spectrum) {
  Batch<float> axes(spectrum.axes.cols(), spectrum.axes.rows());
  std::copy_n(spectrum.axes.data(), axes.size(), axes.data());
  return axes;
}

template <class Scalar>
void describe_channels(BandLayout& layout, ConstView<Scalar> samples) {
  const Index channels = layout.volume.channels;
  const Index pixels = layout.volume.pixels();
  // A quarter of a million pixels settle these few numbers.
  const Index stride = divide_up(samples.rows() * pixels, Index{1} << 18);
  Batch<Scalar> values(samples.rows() * pixels / stride, channels);
  for_entries(values.rows(), channels, [&](Index i, Index channel) {
    return values(i, channel) = samples(i * stride / pixels, channel * pixels + i * stride % pixels);
  });
  const Row means = column_means<Scalar>(values);
  const Row variances = column_variances<Scalar>(values);
  layout.centres.assign(means.begin(), means.end());
  // A constant channel still needs a unit, and one below its own rounding would magnify that.
  for (Index c = 0; c < channels; ++c)
    layout.spreads.push_back(std::sqrt(variances[c] + 1e-8 * variances.mean()) + 1e-6 * std::abs(means[c]) +
                             1e-12);
  if (channels > 1 && channels <= BandLayout::max_axes && pixels > 1)
    layout.channel_axes = axes_in_rows(Spectrum<Wide<Scalar>>(covariance_about<Scalar>(values, means)));
}

/// The covariance of some coefficients, moved towards independent ones of the given variances by as much as
/// sampling error explains the difference (Ledoit and Wolf 2004). Data with no fixed layout, such as pictures
/// of anything, then keeps its cosine coefficients rather than mixing them by chance.
inline Batch<double> shrunk(Batch<double> covariance, const std::vector<double>& variances, Index samples) {
  double chance = 0;
  double found = 1e-300;
  for (Index i = 0; i < covariance.rows(); ++i) {
    for (Index j = 0; j < covariance.rows(); ++j) {
      chance += (covariance(i, i) * covariance(j, j) + std::pow(covariance(i, j), 2)) /
                static_cast<double>(samples);
      found += std::pow(covariance(i, j) - (i == j ? variances[i] : 0), 2);
    }
  }
  const double share = std::min(1.0, chance / found);
  covariance *= 1 - share;
  for (Index i = 0; i < covariance.rows(); ++i) covariance(i, i) += share * variances[i];
  return covariance;
}

/// The variance of some samples in each cell of a layout, and along each coarse axis.
template <class Scalar>
class Variances {
 public:
  Variances(const BandLayout& layout, ConstView<Scalar> samples)
      : transform_(layout.volume, layout.channel_axes),
        coefficients_(samples.rows(), samples.cols()),
        cell_(layout.cell_of_each()),
        sizes_(layout.cells()),
        cells_(layout.cells()) {
    each(samples,
         [&](Index i, const Scalar* values) { std::copy_n(values, samples.cols(), &coefficients_(i, 0)); });
    const Row variances = column_variances<Scalar>(coefficients_);
    for (const std::uint32_t cell : cell_) ++sizes_[cell];
    for (Index j = 0; j < samples.cols(); ++j) cells_[cell_[j]] += variances[j] / sizes_[cell_[j]];
  }

  /// Lowers each cell's variance to the other's, if that is less.
  void limit_to(const Variances& other) {
    for (std::size_t c = 0; c < cells_.size(); ++c) cells_[c] = std::min(cells_[c], other.cells_[c]);
  }

  /// Turns the coefficients of most variance to the principal axes of `others`, which may be rough. Axes from
  /// the samples themselves would span those too well, and weights that were fitted to them would fail on new
  /// ones.
  void turn_coarse(BandLayout& layout, ConstView<Scalar> others) {
    std::vector<Index>& coarse = layout.coarse;
    coarse.resize(others.cols());
    std::iota(coarse.begin(), coarse.end(), 0);
    const Index count = std::min(others.cols(), BandLayout::max_axes);
    std::partial_sort(coarse.begin(), coarse.begin() + count, coarse.end(), [&](Index a, Index b) {
      return std::pair(-cells_[cell_[a]], a) < std::pair(-cells_[cell_[b]], b);
    });
    coarse.resize(count);
    std::vector<double> expected;
    for (const Index j : coarse) {
      expected.push_back(cells_[cell_[j]]);
      --sizes_[cell_[j]];
    }
    Batch<Scalar> x(others.rows(), count);
    each(others, [&](Index i, const Scalar* values) {
      for (Index k = 0; k < count; ++k) x(i, k) = values[coarse[k]];
    });
    const Row mean = column_means<Scalar>(x);
    Batch<double> covariance = covariance_about<Scalar>(x, mean);
    // Rough samples vary too little.
    covariance *= std::accumulate(expected.begin(), expected.end(), 0.0) / (covariance.trace() + 1e-300);
    const Spectrum<Wide<Scalar>> spectrum(shrunk(covariance, expected, others.rows()));
    layout.coarse_axes = axes_in_rows(spectrum);
    for (Index k = 0; k < count; ++k)
      layout.coarse_mean.push_back(dot(&spectrum.axes(0, k), mean.data(), count));

    x.resize(coefficients_.rows(), count);
    for_entries(x.rows(), count, [&](Index i, Index k) { x(i, k) = coefficients_(i, coarse[k]); });
    const Row along = column_variances<Scalar>(product(x, PackedMatrix<Scalar>(spectrum.axes)));
    axes_.assign(along.begin(), along.end());
  }

  /// On Gaussian data the exact weights of a direction depend on its variance alone, so a band is a third of
  /// an octave of variance, whatever the frequency or the channel.
  void assign_bands(BandLayout& layout) const {
    const std::vector<double>& leading = axes_.empty() ? cells_ : axes_;
    const double top = std::log2(1e-300 + *std::ranges::max_element(leading));
    // Forty octaves down is the rounding of a float.
    const auto third = [&](double variance) {
      return std::clamp(static_cast<int>(3 * (top - std::log2(std::max(variance, 1e-300)))), 0, 120);
    };
    std::map<int, double> members;
    for (const double variance : axes_) ++members[third(variance)];
    for (std::size_t c = 0; c < cells_.size(); ++c) members[third(cells_[c])] += sizes_[c];
    const double least = tuning::band_values / static_cast<double>(coefficients_.rows());
    std::map<int, Index> band_of;
    double held = 0;
    auto left = static_cast<double>(coefficients_.cols());
    Index band = 0;
    for (const auto& [key, size] : members) {
      if (held >= least && left >= least) std::tie(band, held) = std::pair(band + 1, 0.0);
      band_of[key] = band;
      held += size;
      left -= size;
    }
    for (const double variance : axes_) layout.coarse_bands.push_back(band_of[third(variance)]);
    for (const double variance : cells_) layout.cell_bands.push_back(band_of[third(variance)]);
  }

 private:
  template <class Use>
  void each(ConstView<Scalar> x, const Use& use) const {
    Rooms<Scalar>(x.rows(), x.cols()).each(x.rows(), [&](Index i, TransformRoom<Scalar>& room) {
      use(i, transform_.project(&x.coeffRef(i, 0), room));
    });
  }

  VolumeTransform<Scalar> transform_;
  Batch<Scalar> coefficients_;
  std::vector<std::uint32_t> cell_;  // Of each coefficient.
  std::vector<double> sizes_;
  std::vector<double> cells_;
  std::vector<double> axes_;
};

/// Bands for samples like these. With `rough` samples from other noise, they get coarse axes. With `means`,
/// an estimate of the mean under each sample's own condition, a variance is the one about those, which is
/// what is left for a run to settle.
template <class Scalar>
BandLayout choose_bands(const Volume& volume, ConstView<Scalar> samples, ConstView<Scalar> rough,
                        ConstView<Scalar> means = {}) {
  BandLayout layout{volume};
  describe_channels(layout, samples);
  Variances<Scalar> variances(layout, samples);
  if (rough.rows() > 0) {
    variances.turn_coarse(layout, rough);
  } else if (means.rows() > 0) {
    // Where the estimate is mostly its own error, the whole variance is the better guess.
    variances.limit_to({layout, Batch<Scalar>(samples - means)});
  }
  variances.assign_bands(layout);
  return layout;
}

}  // namespace chardiff::detail
