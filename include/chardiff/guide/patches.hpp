#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "chardiff/chf/consistency.hpp"
#include "chardiff/chf/frequencies.hpp"
#include "chardiff/core/layout.hpp"
#include "chardiff/guide/single.hpp"

namespace chardiff::detail {

/// Goes past second moments, for one sample at a time. A sample's patches are taken as the draws of a batch,
/// since Stein's identity holds for any function of a few pixels. It costs one more model call for each step.
template <class Scalar>
class PatchGuide : public SingleGuide<Scalar> {
 public:
  PatchGuide(double strength, Index frequencies, const Setting<Scalar>& setting)
      : SingleGuide<Scalar>(1, setting), strength_(strength), frequencies_(frequencies), setting_(setting) {
    const Shape& shape = setting.model.options().shape;
    layout_ = Layout::of(shape).value_or(Layout{});
    require(layout_.width >= 4 * side, "the patches form needs images or signals at least ", 4 * side,
            " wide, got the shape ", shape);
  }

  void observe(ConstView<Scalar> x, ConstView<Scalar> clean, const Move& move) override {
    SingleGuide<Scalar>::observe(x, clean, move);
    push_.setZero(x.rows(), x.cols());
    if (move.to.sigma == 0) return;
    const std::vector<Index> places = tiling(move.step);
    const Index length = side * (layout_.height >= 2 * side ? side : 1);
    const Noise noise{setting_.seed, Purpose::frequencies, static_cast<std::uint32_t>(move.step)};
    const auto alpha = static_cast<Scalar>(move.from.alpha);
    Batch<Scalar> b = push_;
    std::vector<double> excess(x.rows());
    for_parts(x.rows(), 1, [&](Index i, Index /*one*/) {
      Batch<Scalar> patches(std::ssize(places) / length, length);
      Batch<Scalar> mu = patches;
      for (Index k = 0; k < patches.size(); ++k) {
        patches.data()[k] = x(i, places[k]);
        mu.data()[k] = alpha * clean(i, places[k]);
      }
      const Consistency<Scalar> consistency({patches, mu, move.from.sigma},
                                            fitted_frequencies<Scalar>(patches, frequencies_, noise));
      const Residual residual = consistency.exact_residual();
      const GradientParts<Scalar> parts = consistency.exact_gradient(residual);
      excess[i] = residual.excess();
      for (Index k = 0; k < patches.size(); ++k) {
        push_(i, places[k]) = parts.a.data()[k];
        b(i, places[k]) = parts.b.data()[k];
      }
    });
    b = setting_.model.pullback(x, {move.from, setting_.first, setting_.evaluations}, clean, b);
    add_multiple(push_.data(), alpha, b.data(), b.size());
    for (Index i = 0; i < x.rows(); ++i) {
      // Polyak's step, as far as the solver keeps the state that it is a step for.
      const double squares = dot(&push_(i, 0), &push_(i, 0), x.cols()) + 1e-30;
      const double kept = move.rho() * move.to.sigma / move.from.sigma;
      Line<Scalar>(&push_(i, 0), x.cols()) *= static_cast<Scalar>(-strength_ * kept * excess[i] / squares);
    }
  }

  void apply(View<Scalar> x, const Move& move) override {
    SingleGuide<Scalar>::apply(x, move);
    add_multiple(x.data(), 1, push_.data(), x.size());
  }

 private:
  static constexpr Index side = 2;

  /// The places of each patch's pixels in turn. The patches do not overlap, and shift from step to step.
  [[nodiscard]] std::vector<Index> tiling(int step) const {
    const Index tall = layout_.height >= 2 * side ? side : 1;
    std::vector<Index> places;
    for (Index plane = 0; plane < layout_.channels; ++plane) {
      for (Index top = step / side % tall; top + tall <= layout_.height; top += tall) {
        for (Index left = step % side; left + side <= layout_.width; left += side) {
          for (Index k = 0; k < tall * side; ++k)
            places.push_back((plane * layout_.height + top + k / side) * layout_.width + left + k % side);
        }
      }
    }
    return places;
  }

  double strength_;
  Index frequencies_;
  Setting<Scalar> setting_;
  Layout layout_;
  Batch<Scalar> push_;
};

}  // namespace chardiff::detail
