#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "chardiff/chf/ecf.hpp"
#include "chardiff/core/decompose.hpp"
#include "chardiff/core/moments.hpp"
#include "chardiff/core/noise.hpp"
#include "chardiff/core/volume.hpp"

namespace chardiff {

namespace detail {

/// The 3 x 3 patches, across all channels, of a volume whose planes are first averaged in squares.
template <class Scalar>
class PatchGrid {
 public:
  /// With more channels than this, each is a sample of patches by itself: the cost grows as their square.
  static constexpr Index max_channels = 64;

  PatchGrid(const Volume& volume, Index scale)
      : volume_(volume),
        channels_(volume.channels <= max_channels ? volume.channels : 1),
        down_(volume.height, scale),
        across_(volume.width, scale) {}

  /// Whether the planes are still large enough for a whole patch.
  [[nodiscard]] bool whole() const { return down_.whole && across_.whole && volume_.plane() > 1; }
  [[nodiscard]] Index channels() const { return channels_; }
  [[nodiscard]] Index length() const { return channels_ * down_.window * across_.window; }
  [[nodiscard]] Index count() const { return layers() * down_.places() * across_.places(); }

  /// One patch in each row, less the channels' centres.
  [[nodiscard]] Batch<Scalar> gather(const Scalar* x, const std::vector<double>& centres) const {
    std::vector<Scalar> small(small_size());
    const auto share = Scalar(1) / static_cast<Scalar>(down_.scale * across_.scale);
    for_pixels([&](Index channel, Index pixel, Index square) {
      small[square] += share * (x[pixel] - static_cast<Scalar>(centres[channel]));
    });
    Batch<Scalar> patches(count(), length());
    for_entries([&](Index entry, Index square) { patches.data()[entry] = small[square]; });
    return patches;
  }

  /// x += the adjoint of `gather`.
  void scatter(const Batch<Scalar>& patches, Scalar* x) const {
    std::vector<Scalar> small(small_size());
    for_entries([&](Index entry, Index square) { small[square] += patches.data()[entry]; });
    const auto share = Scalar(1) / static_cast<Scalar>(down_.scale * across_.scale);
    for_pixels([&](Index /*channel*/, Index pixel, Index square) { x[pixel] += share * small[square]; });
  }

 private:
  struct Axis {
    Index scale, squares, window;
    bool whole;

    Axis(Index side, Index wanted)
        : scale(side > 1 ? wanted : 1),
          squares(side / scale),
          window(std::min<Index>(3, squares)),
          whole(side == 1 || window == 3) {}
    [[nodiscard]] Index places() const { return squares - window + 1; }
  };

  [[nodiscard]] Index layers() const { return volume_.channels / channels_ * volume_.frames; }
  [[nodiscard]] Index small_size() const { return layers() * down_.squares * across_.squares * channels_; }

  // The averaged planes hold their channels last, so that each row of a patch is one run of memory.
  template <class Visit>
  void for_pixels(const Visit& visit) const {
    for (Index plane = 0; plane < channels_ * layers(); ++plane) {
      for (Index row = 0; row < down_.squares * down_.scale; ++row) {
        const Index line = plane % layers() * down_.squares + row / down_.scale;
        const Index first = line * across_.squares * channels_ + plane / layers();
        const Index pixel = (plane * volume_.height + row) * volume_.width;
        const Index channel = plane / volume_.frames;
        for (Index offset = 0; offset < across_.scale; ++offset) {
          for (Index square = 0; square < across_.squares; ++square)
            visit(channel, pixel + square * across_.scale + offset, first + square * channels_);
        }
      }
    }
  }

  template <class Visit>
  void for_entries(const Visit& visit) const {
    const Index run = across_.window * channels_;
    for (Index line = 0, entry = 0; line < layers() * down_.places(); ++line) {
      const Index top = line / down_.places() * down_.squares + line % down_.places();
      for (Index column = 0; column < across_.places(); ++column) {
        for (Index row = top; row < top + down_.window; ++row, entry += run) {
          const Index first = (row * across_.squares + column) * channels_;
          for (Index k = 0; k < run; ++k) visit(entry + k, first + k);
        }
      }
    }
  }

  Volume volume_;
  Index channels_;
  Axis down_;
  Axis across_;
};

}  // namespace detail

/// A distance between the textures of two samples. Each is taken as a distribution of 3 x 3 patches, at up
/// to three scales, and their empirical ChFs are compared. Unlike square error it does not reward blur, and
/// unlike a trained network it works in any latent space.
template <class Scalar>
class PatchChf {
 public:
  using Frequencies = std::vector<Batch<Scalar>>;  ///< For each scale.

  /// The examples set the units: frequencies are drawn in their patches' whitened space.
  PatchChf(ConstView<Scalar> examples, const Volume& volume, std::vector<double> centres)
      : centres_(std::move(centres)) {
    require_size(examples, std::max<Index>(1, examples.rows()), volume.dimension(), "the examples");
    require(std::ssize(centres_) == volume.channels, "a patch distance needs a centre for each channel");
    for (const Index scale : {1, 2, 4}) {
      const detail::PatchGrid<Scalar> grid(volume, scale);
      if (scale > 1 && !grid.whole()) break;
      grids_.push_back(grid);
      whiteners_.push_back(whitener_of(grid, examples));
    }
  }

  /// Random frequencies. At half of them a typical patch has a phase of 1.5 radians, give or take a factor of
  /// 2. The others are three times as high and blind to a patch's mean, and so see faint grain on a smooth
  /// ground.
  [[nodiscard]] Frequencies draw(Index count, const Noise& noise) const {
    Frequencies all;
    for (const auto& whitener : whiteners_) {
      const Index length = whitener.rows();
      const Index channels = grids_[0].channels();
      const Batch<Scalar> unit = noise.batch<Scalar>(count, length + 1, std::ssize(all) << 24);
      Batch<Scalar>& u = all.emplace_back(detail::product(unit, whitener));
      for (Index k = 0; k < count; ++k) {
        const bool high = k % 2 == 1 && length > channels;
        u.row(k) *=
            static_cast<Scalar>((high ? 4.5 : 1.5) * std::exp(0.7 * unit(k, length)) / std::sqrt(length));
        if (!high) continue;
        View<Scalar> places(&u(k, 0), length / channels, channels);
        places = detail::centred<Scalar>(places, detail::column_means<Scalar>(places));
      }
    }
    return all;
  }

  /// A sample's ChF at the finest scale.
  [[nodiscard]] ChfValues finest(const Scalar* x, const Frequencies& frequencies) const {
    return detail::wave_sums<Scalar>(grids_[0].gather(x, centres_), frequencies[0]) / grids_[0].count();
  }

  /// The distance between two samples. Its gradient in the first is added to `gradient`, if that is given.
  double operator()(const Scalar* x, const Scalar* target, const Frequencies& frequencies,
                    Scalar* gradient = nullptr) const {
    double distance = 0;
    for (std::size_t scale = 0; scale < grids_.size(); ++scale) {
      const detail::PatchGrid<Scalar>& grid = grids_[scale];
      const Batch<Scalar>& u = frequencies[scale];
      ChfValues residual = -detail::wave_sums<Scalar>(grid.gather(target, centres_), u);
      const Batch<Scalar> patches = grid.gather(x, centres_);
      residual += detail::wave_sums<Scalar>(patches, u);
      const double weight = 1 / (std::pow(grid.count(), 2) * static_cast<double>(u.rows()));
      distance += weight * residual.squaredNorm();
      if (gradient) grid.scatter(detail::wave_pulls<Scalar>(patches, u, 2 * weight * residual), gradient);
    }
    return distance;
  }

 private:
  [[nodiscard]] detail::PackedMatrix<Scalar> whitener_of(const detail::PatchGrid<Scalar>& grid,
                                                         ConstView<Scalar> examples) const {
    constexpr Index enough = 1 << 14;  // Patches, for a covariance that only sets units.
    const Index each =
        std::min(grid.count(), detail::divide_up(enough, std::min<Index>(32, examples.rows())));
    Batch<Scalar> patches(std::min(examples.rows(), detail::divide_up(enough, each)) * each, grid.length());
    for (Index i = 0; i < patches.rows() / each; ++i) {
      const Batch<Scalar> all = grid.gather(&examples.coeffRef(i, 0), centres_);
      for (Index k = 0; k < each; ++k) patches.row(i * each + k) = all.row(k * grid.count() / each);
    }
    Batch<double> covariance =
        detail::covariance_about<Scalar>(patches, detail::column_means<Scalar>(patches));
    // Without a floor, a direction in which the examples never move would get boundless frequencies.
    const double floor = std::max(1e-4 * covariance.trace(), 1e-12);
    for (Index j = 0; j < covariance.rows(); ++j) covariance(j, j) += floor;
    return detail::PackedMatrix<Scalar>(detail::whitener(covariance, 0));
  }

  std::vector<double> centres_;
  std::vector<detail::PatchGrid<Scalar>> grids_;
  std::vector<detail::PackedMatrix<Scalar>> whiteners_;
};

}  // namespace chardiff
