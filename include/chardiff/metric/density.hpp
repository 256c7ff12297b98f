#pragma once

#include <complex>
#include <vector>

#include "chardiff/chf/ecf.hpp"
#include "chardiff/fft/plan.hpp"

namespace chardiff::fft {

/// Equally spaced points from `low` up to, but not including, `high`. The transform is periodic, so mass
/// outside that range wraps round into it.
struct Axis {
  double low = -4;
  double high = 4;
  Index points = 256;

  [[nodiscard]] double spacing() const { return (high - low) / static_cast<double>(points); }
  [[nodiscard]] double at(Index i) const { return low + static_cast<double>(i) * spacing(); }
};

/// The density on a grid of one or two axes, by inverse FFT. `chf` maps a Batch<double> of frequencies to
/// ChfValues. Entry (i, j) is at point i of the first axis and point j of the second. `blur` is the standard
/// deviation of a Gaussian kernel, which an empirical ChF needs: use about two spacings or more.
template <class Chf>
Batch<double> density(const Chf& chf, const std::vector<Axis>& axes, double blur = 0) {
  require(axes.size() == 1 || axes.size() == 2, "a density has one or two axes, got ", axes.size());
  require(blur >= 0 && std::isfinite(blur), "blur must not be negative, got ", blur);
  for (const Axis& axis : axes) {
    require(axis.points >= 2 && axis.points <= (axes.size() == 1 ? 1 << 24 : 1 << 12) &&
                axis.low < axis.high && std::isfinite(axis.spacing()),
            "an axis cannot have ", axis.points, " points from ", axis.low, " to ", axis.high);
  }
  const Layout layout{1, axes[0].points, axes.size() == 2 ? axes[1].points : 1};
  const auto rank = static_cast<Index>(axes.size());
  Batch<double> u(layout.pixels(), rank);
  Eigen::VectorXd corner(rank);
  double volume = 1;
  for (Index j = 0; j < rank; ++j) {
    const Axis& axis = axes[j];
    corner[j] = axis.low;
    volume *= axis.high - axis.low;
    for (Index i = 0; i < u.rows(); ++i) {
      const Index k = j == 0 ? i / layout.width : i % layout.width;
      u(i, j) = detail::turn * static_cast<double>(2 * k < axis.points ? k : k - axis.points) /
                (axis.high - axis.low);
    }
  }
  ChfValues values = forward_chf(chf, u, {1, blur});
  require(values.allFinite(), "the characteristic function is not finite");
  for (Index i = 0; i < u.rows(); ++i) values[i] *= std::polar(1 / volume, -corner.dot(u.row(i)));
  Plan<double>(Transform::forward, layout)(values.data());
  return values.real().reshaped<Eigen::RowMajor>(layout.height, layout.width);
}

}  // namespace chardiff::fft
