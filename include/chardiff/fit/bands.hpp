#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <vector>

#include "chardiff/band/bands.hpp"
#include "chardiff/core/decompose.hpp"
#include "chardiff/core/moments.hpp"

// Choosing a BandLayout from a model's samples.
namespace chardiff::detail {

/// The standard deviation of a typical coordinate.
template <class Scalar>
double spread_of(ConstView<Scalar> samples) {
  return std::sqrt(column_variances<Scalar>(samples).mean());
}

/// How samples of this shape are laid out. Two axes are the channels and the length of a signal, unless
/// neighbouring rows are alike, as those of a grey image are.
template <class Scalar>
Volume volume_of(const Shape& shape, ConstView<Scalar> samples) {
  if (shape.size() != 2 || shape[0] <= 4) return Volume::of(shape);
  const Batch<Scalar> x = centred<Scalar>(samples, column_means<Scalar>(samples));
  const double alike = dot(x.data(), x.data() + shape[1], x.size() - shape[1]);
  return alike > 0.5 * dot(x.data(), x.data(), x.size()) ? Volume{1, 1, shape[0], shape[1]}
                                                         : Volume::of(shape);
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

/// Bands for samples like these. On Gaussian data the exact weights of a direction depend on its variance
/// alone, so a band is an octave of variance, whatever the frequency or the channel.
///
/// The coarse axes come from `others`, which may be rough. Axes from the samples themselves would span those
/// too well, and weights that were fitted to them would then fail on new ones.
template <class Scalar>
BandLayout choose_bands(ConstView<Scalar> samples, ConstView<Scalar> others, const Volume& volume) {
  BandLayout layout{volume};
  describe_channels(layout, samples);
  const Index dimension = samples.cols();
  const VolumeTransform<Scalar> transform(volume, layout.channel_axes);
  Batch<Scalar> all(samples.rows(), dimension);
  Rooms<Scalar>(all.rows(), dimension).each(all.rows(), [&](Index i, TransformRoom<Scalar>& room) {
    std::copy_n(transform.project(&samples.coeffRef(i, 0), room), dimension, &all(i, 0));
  });

  const std::vector<std::uint32_t> cell = layout.cell_of_each();
  const Row variances = column_variances<Scalar>(all);
  std::vector<double> sizes(layout.cells());
  std::vector<double> cell_variances(layout.cells());
  for (Index j = 0; j < dimension; ++j) ++sizes[cell[j]];
  for (Index j = 0; j < dimension; ++j) cell_variances[cell[j]] += variances[j] / sizes[cell[j]];

  layout.coarse.resize(dimension);
  std::iota(layout.coarse.begin(), layout.coarse.end(), 0);
  const Index count = std::min(dimension, BandLayout::max_axes);
  std::partial_sort(layout.coarse.begin(), layout.coarse.begin() + count, layout.coarse.end(),
                    [&](Index a, Index b) {
                      return std::pair(-cell_variances[cell[a]], a) < std::pair(-cell_variances[cell[b]], b);
                    });
  layout.coarse.resize(count);
  Batch<Scalar> coarse(others.rows(), count);
  Rooms<Scalar>(others.rows(), dimension).each(others.rows(), [&](Index i, TransformRoom<Scalar>& room) {
    const Scalar* values = transform.project(&others.coeffRef(i, 0), room);
    for (Index k = 0; k < count; ++k) coarse(i, k) = values[layout.coarse[k]];
  });
  const Row mean = column_means<Scalar>(coarse);
  Batch<double> covariance = covariance_about<Scalar>(coarse, mean);
  std::vector<double> expected;
  for (const Index j : layout.coarse) {
    expected.push_back(cell_variances[cell[j]]);
    --sizes[cell[j]];
  }
  // Rough samples vary too little.
  covariance *= std::accumulate(expected.begin(), expected.end(), 0.0) / (covariance.trace() + 1e-300);
  const Spectrum<Wide<Scalar>> spectrum(shrunk(covariance, expected, others.rows()));
  layout.coarse_axes = axes_in_rows(spectrum);
  for (Index k = 0; k < count; ++k)
    layout.coarse_mean.push_back(dot(&spectrum.axes(0, k), mean.data(), count));
  Batch<Scalar> own(all.rows(), count);
  for_entries(all.rows(), count, [&](Index i, Index k) { own(i, k) = all(i, layout.coarse[k]); });
  const Row along = column_variances<Scalar>(product(own, PackedMatrix<Scalar>(spectrum.axes)));
  const double top = along.maxCoeff();

  // Octaves are joined until they have forty values for each weight, so that few runs are not overfitted.
  const double least = 200 / static_cast<double>(all.rows());
  const auto octave = [&](double variance) {
    return std::clamp(static_cast<int>(std::log2(1e-300 + top) - std::log2(std::max(variance, 1e-300))), 0,
                      40);
  };
  std::map<int, double> members;
  for (Index k = 0; k < count; ++k) ++members[octave(along[k])];
  for (Index c = 0; c < layout.cells(); ++c) members[octave(cell_variances[c])] += sizes[c];
  std::map<int, Index> band_of;
  double held = 0;
  auto left = static_cast<double>(dimension);
  Index band = 0;
  for (const auto& [key, size] : members) {
    if (held >= least && left >= least) std::tie(band, held) = std::pair(band + 1, 0.0);
    band_of[key] = band;
    held += size;
    left -= size;
  }
  for (Index k = 0; k < count; ++k) layout.coarse_bands.push_back(band_of[octave(along[k])]);
  for (const double variance : cell_variances) layout.cell_bands.push_back(band_of[octave(variance)]);
  return layout;
}

}  // namespace chardiff::detail
