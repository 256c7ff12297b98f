#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "chardiff/chf/patch_waves.hpp"
#include "chardiff/core/decompose.hpp"
#include "chardiff/core/moments.hpp"
#include "chardiff/core/noise.hpp"
#include "chardiff/core/volume.hpp"

namespace chardiff {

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
    grids_.emplace_back(volume);
    while (grids_.size() < 3 && grids_.back().can_halve()) grids_.push_back(grids_.back().halved());
    for (std::size_t scale = 0; scale < grids_.size(); ++scale)
      whiteners_.push_back(whitener_of(scale, examples));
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
    return detail::PatchWaves<Scalar>(grids_[0], frequencies[0]).sums(grids_[0].arrange(x, centres_)) /
           grids_[0].count();
  }

  /// The distance between two samples. Its gradient in the first is added to `gradient`, if that is given.
  double operator()(const Scalar* x, const Scalar* target, const Frequencies& frequencies,
                    Scalar* gradient = nullptr) const {
    Planes slopes;
    const double distance = from_scale(0, grids_[0].arrange(x, centres_), grids_[0].arrange(target, centres_),
                                       frequencies, gradient ? &slopes : nullptr);
    if (gradient) grids_[0].add_arranged(slopes, gradient);
    return distance;
  }

 private:
  using Planes = typename detail::PatchGrid<Scalar>::Planes;

  /// The distance at this scale and the coarser ones, and its gradient in the planes x.
  double from_scale(std::size_t scale, const Planes& x, const Planes& target, const Frequencies& frequencies,
                    Planes* gradient) const {
    const detail::PatchGrid<Scalar>& grid = grids_[scale];
    detail::PatchWaves<Scalar> waves(grid, frequencies[scale]);
    ChfValues residual = -waves.sums(target);
    residual += waves.sums(x, gradient != nullptr);
    const double weight = 1 / (std::pow(grid.count(), 2) * static_cast<double>(residual.size()));
    if (gradient) *gradient = waves.gradient(2 * weight * residual, x.size());
    double coarser = 0;
    if (scale + 1 < grids_.size()) {
      Planes small;
      coarser =
          from_scale(scale + 1, grid.halve(x), grid.halve(target), frequencies, gradient ? &small : nullptr);
      if (gradient) grid.add_halved(small, *gradient);
    }
    return weight * residual.squaredNorm() + coarser;
  }

  [[nodiscard]] detail::PackedMatrix<Scalar> whitener_of(std::size_t scale,
                                                         ConstView<Scalar> examples) const {
    const detail::PatchGrid<Scalar>& grid = grids_[scale];
    constexpr Index enough = 1 << 14;  // Patches, for a covariance that only sets units.
    const Index each =
        std::min(grid.count(), detail::divide_up(enough, std::min<Index>(32, examples.rows())));
    Batch<Scalar> patches(std::min(examples.rows(), detail::divide_up(enough, each)) * each, grid.length());
    for (Index i = 0; i < patches.rows() / each; ++i) {
      Planes planes = grids_[0].arrange(&examples.coeffRef(i, 0), centres_);
      for (std::size_t finer = 0; finer < scale; ++finer) planes = grids_[finer].halve(planes);
      const Batch<Scalar> all = grid.gather(planes);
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
