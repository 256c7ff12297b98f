#pragma once

#include <algorithm>

#include "chardiff/chf/ecf.hpp"
#include "chardiff/chf/patch_grid.hpp"

namespace chardiff::detail {

/// The plane waves exp(i u.p) of the patches p of a grid. The phases are a convolution, so no patch is
/// copied.
template <class Scalar>
class PatchWaves {
 public:
  using Planes = typename PatchGrid<Scalar>::Planes;

  /// `u` holds one frequency in each row. Both must outlive this.
  PatchWaves(const PatchGrid<Scalar>& grid, const Batch<Scalar>& u)
      : grid_(grid),
        u_(u),
        padded_(round_up(u.rows(), lanes<Scalar>)),
        phases_(u.cols(), u.rows(),
                [&](Index j, Index k) { return u(k, j) * static_cast<Scalar>(1 / turn); }) {}

  /// The sum of the patches' waves at each frequency. With `keep`, their phases are kept for `gradient`.
  ChfValues sums(const Planes& planes, bool keep = false) {
    if (keep) kept_.resize(grid_.places(), padded_);
    const auto work = [&](Index part, Index length, double* totals) {
      Batch<Scalar> room(keep ? 0 : std::min(length, tile_rows), padded_);
      for_tiles(length, tile_rows, [&](Index offset, Index rows) {
        const Index first = part + offset;
        View<Scalar> phases =
            keep ? View<Scalar>(kept_).slice(first, rows) : View<Scalar>(room).slice(0, rows);
        phases_.multiply_runs(&planes[first * grid_.channels()], grid_.channels(), grid_.runs(), grid_.jump(),
                              phases);
        for (Index k = 0; k < padded_; k += lanes<Scalar>) {
          Wave<Scalar> sum{Scalar(0), Scalar(0)};
          for (Index i = 0; i < rows; ++i) {
            if (!grid_.whole(first + i)) continue;
            const Wave<Scalar> each = wave<Scalar>(load(&phases(i, k)));
            sum = {sum.cos + each.cos, sum.sin + each.sin};
          }
          add_lanes<Scalar>(totals + k, sum.cos);
          add_lanes<Scalar>(totals + padded_ + k, sum.sin);
        }
      });
    };
    const std::vector<double> totals = sum_parts(grid_.places(), grain(), 2 * padded_, work);
    ChfValues values(u_.rows());
    for (Index k = 0; k < u_.rows(); ++k) values[k] = {totals[k], totals[padded_ + k]};
    return values;
  }

  /// The gradient, in the planes that were kept, of the real part of the sums times these conjugate weights.
  [[nodiscard]] Planes gradient(const ChfValues& weights, Index size) {
    // That is a cosine of each phase, so its slope is one sine.
    const PerFrequency<Scalar> sizes(u_.rows(), [&](Index k) { return std::sqrt(std::norm(weights[k])); });
    const PerFrequency<Scalar> angles(
        u_.rows(), [&](Index k) { return std::arg(std::complex<Scalar>(weights[k])) / turn; });
    const PackedMatrix<Scalar> lift(u_);
    Planes total = Planes::Zero(size);
    const auto work = [&](Index part, Index length) {
      Batch<Scalar> patches(std::min(length, tile_rows), round_up(u_.cols(), lanes<Scalar>));
      for_tiles(length, tile_rows, [&](Index offset, Index rows) {
        const Index first = part + offset;
        View<Scalar> slopes = View<Scalar>(kept_).slice(first, rows);
        for (Index i = 0; i < rows; ++i) {
          if (!grid_.whole(first + i)) {
            std::fill_n(&slopes(i, 0), padded_, 0);
            continue;
          }
          for (Index k = 0; k < padded_; k += lanes<Scalar>)
            store(&slopes(i, k), sizes[k] * sine<Scalar>(angles[k] - load(&slopes(i, k))));
        }
        lift.multiply(slopes, View<Scalar>(patches).slice(0, rows));
        add_patches(patches, first, rows, total);
      });
    };
    // A patch reaches two lines down, into the next part. So the even parts go first, and then the odd.
    const Index part = std::max(grain(), grid_.runs() * grid_.jump() / grid_.channels());
    for (const Index odd : {0, 1}) {
      for_parts(grid_.places() - odd * part, 2 * part,
                [&](Index first, Index length) { work(first + odd * part, std::min(length, part)); });
    }
    return total;
  }

 private:
  /// The fewest places that are worth waking a thread for.
  [[nodiscard]] Index grain() const {
    return round_up(1 + (Index{1} << 20) / (padded_ * (u_.cols() + 16)), tile_rows);
  }

  void add_patches(const Batch<Scalar>& patches, Index first, Index rows, Planes& total) const {
    const Index channels = grid_.channels();
    const Index run = grid_.run();
    const Index stride = patches.cols();
    for (Index row = 0; row < grid_.runs(); ++row) {
      Scalar* to = &total[first * channels + row * grid_.jump()];
      const Scalar* from = &patches(0, row * run);
      if (channels >= 8) {
        for (Index i = 0; i < rows; ++i) add_multiple(to + i * channels, 1, from + i * stride, run);
        continue;
      }
      for (Index j = 0; j < run; ++j) {
        for (Index i = 0; i < rows; ++i) to[i * channels + j] += from[i * stride + j];
      }
    }
  }

  const PatchGrid<Scalar>& grid_;
  const Batch<Scalar>& u_;
  Index padded_;
  PackedMatrix<Scalar> phases_;
  Batch<Scalar> kept_;  // In turns, with a row for each place.
};

}  // namespace chardiff::detail
