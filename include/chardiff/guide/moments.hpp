#pragma once

#include <Eigen/Cholesky>
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "chardiff/frame/catalogue.hpp"
#include "chardiff/guide/guide.hpp"

namespace chardiff {

/// The data-free guide at the ChF's low-frequency limit, where a step of any length has a closed form. With
/// y = x / alpha, tau = sigma / alpha, D the estimate of x0 and rho = tau' / tau, Tweedie's formula gives
///
///     mean y' = mean M,   var y' = cov(y, M),   M = rho^2 y + (1 - rho^2) D
///
/// along any axis. The guide moves the solver's result to those moments. It makes no model call.
template <class Scalar>
class MomentGuide : public Guide<Scalar> {
 public:
  MomentGuide(double strength, Setting<Scalar> setting) : strength_(strength), setting_(std::move(setting)) {
    const Shape& shape = setting_.model.options().shape;
    if (shape.dimension() > few_dimensions)
      whole_ = make_frame<Scalar>({Layout::of(shape) ? "cosine" : "coordinates"}, shape);
  }

  void observe(ConstView<Scalar> x, ConstView<Scalar> clean, const Move& move) override {
    older_tau_ = std::exchange(tau_, move.from.ratio());
    if (std::isinf(tau_)) return;
    x_mean_ = detail::column_means(x, team());
    clean_mean_ = detail::column_means(clean, team());
    Batch<Scalar> next = detail::centred(clean, clean_mean_);
    // The trend is the change in D since the step before.
    trend_ = next - (clean_.size() == next.size() ? clean_ : next);
    clean_ = std::move(next);
    noise_ = detail::centred(x, x_mean_) / scalar(move.from.alpha) - clean_;
  }

  void apply(View<Scalar> x, const Move& move) override {
    if (move.from.alpha == 0) return;  // Pure noise says nothing of the data's variance.
    require_size(x, clean_.rows(), clean_.cols(), "the state");
    const double rho = move.rho();
    const double r = rho * rho;
    Batch<Scalar> z =
        detail::centred<Scalar>(x, detail::column_means<Scalar>(x, team())) / scalar(move.to.alpha);
    const double fresh = rho > 0 ? mend_step(z, rho) : 0;

    // A deterministic solver's excess variance is partly right, so it is narrowed only part of the way.
    const double narrowing = rho > 0 ? std::lerp(whole_ ? 0.25 : 0.7, 1.0, fresh) : 0;
    Batch<Scalar> scaled = z;
    if (const auto axes = principal_frame()) match_variances(*axes, scaled, r, fresh, narrowing);
    if (whole_) match_variances(*whole_, scaled, r, fresh, narrowing);

    const auto mean = (move.to.alpha * (r * x_mean_ / move.from.alpha + (1 - r) * clean_mean_))
                          .template cast<Scalar>()
                          .matrix()
                          .eval();
    const double longest = tau_ / 2;  // Of any coordinate's push, so that rare samples are not flung away.
    detail::for_parts(x.rows(), detail::part_length(x.rows(), 64), [&](Index first, Index size) {
      for (Index i = first; i < first + size; ++i) {
        const auto push = scaled.row(i) - z.row(i);
        const Scalar share = scalar(1 / std::max(1.0, push.cwiseAbs().maxCoeff() / longest));
        x.row(i) += scalar(strength_) * (scalar(move.to.alpha) * (z.row(i) + share * push) + mean - x.row(i));
      }
    });
  }

 private:
  static constexpr Index few_dimensions = 64;  // Up to here all principal axes are used; beyond, 16.

  static Scalar scalar(double value) { return static_cast<Scalar>(value); }
  [[nodiscard]] const Team& team() const { return setting_.team; }

  /// Corrects the centred result z of the solver's step as a whole, and returns how much of the noise of an
  /// ancestral step the solver added, from 0 to 1.
  double mend_step(Batch<Scalar>& z, double rho) const {
    const double r = rho * rho;
    z -= clean_ + scalar(r) * noise_;  // What the step added to M.
    const std::array<const Batch<Scalar>*, 4> parts{&trend_, &clean_, &noise_, &z};
    std::vector<double> sums =
        detail::sum_parts(z.size(), 4096, 16, [&](Index part, Index length, double* totals) {
          detail::for_tiles(length, 1024, [&](Index first, Index size) {
            const auto tile = [&](int k) {
              return Eigen::Map<const detail::Vector<Scalar>>(parts[k]->data() + part + first, size);
            };
            for (int k = 0; k < 16; ++k) totals[k] += k % 4 <= k / 4 ? tile(k / 4).dot(tile(k % 4)) : 0;
          });
        });
    team().sum(sums);
    const double values = team().total(static_cast<double>(z.size()));
    const auto dot = [&](int a, int b) { return sums[4 * std::max(a, b) + std::min(a, b)] / values; };

    // What was known before the step explains some of it. The rest is fresh noise.
    using Square = detail::Matrix<detail::Wide<Scalar>>;
    Square gram(3, 3);
    Square right(3, 1);
    for (int k = 0; k < 9; ++k)
      gram(k / 3, k % 3) = k % 4 == 0 ? dot(k / 3, k % 3) * (1 + 1e-6) + 1e-200 : dot(k / 3, k % 3);
    for (int k = 0; k < 3; ++k) right(k, 0) = dot(k, 3);
    const Square weights = Eigen::LLT<Square>(gram).solve(right);
    const double allowed = (1 - r) * r * tau_ * tau_;
    const double fresh = std::clamp((dot(3, 3) - weights.cwiseProduct(right).sum()) / allowed, 0.0, 1.0);
    const double kept = dot(3, 3) > allowed ? std::sqrt(allowed / dot(3, 3)) : 1;

    // Missing variance is made up along the trend, by no more than a second-order solver would add.
    const double slope = 2 * (dot(0, 1) + r * dot(0, 2) + kept * dot(0, 3));
    const double missing =
        (1 - r) * (dot(1, 2) + r * dot(2, 2)) - kept * (2 * dot(1, 3) + 2 * r * dot(2, 3) + kept * dot(3, 3));
    const double room =
        (1 - rho) * std::log(rho) / (2 * std::log(tau_ / older_tau_)) - std::max(weights(0, 0), 0.0);
    const double along = slope > 0 ? std::max(0.0, std::min(missing / slope, room)) : 0;
    z = scalar(kept) * z + clean_ + scalar(r) * noise_ + scalar(along) * trend_;
    return fresh;
  }

  /// The principal axes of D, if the batch is large enough to tell them.
  [[nodiscard]] FramePointer<Scalar> principal_frame() {
    const Index dimension = clean_.cols();
    if (whole_ && team().total(static_cast<double>(clean_.rows())) < static_cast<double>(dimension))
      return {};
    if (!whole_) axes_.setIdentity(dimension, dimension);
    if (axes_.size() == 0) axes_ = random_axes<Scalar>(16, dimension, {setting_.seed, Purpose::frames});
    axes_ = detail::refine_axes<Scalar>(clean_, axes_, whole_ ? 1 : 0, team());
    return std::make_shared<AxesFrame<Scalar>>(axes_);
  }

  void match_variances(const Frame<Scalar>& frame, Batch<Scalar>& z, double r, double fresh,
                       double narrowing) const {
    using detail::Row;
    const Batch<Scalar> y = slices_of(frame, Batch<Scalar>(clean_ + noise_));
    const Row variance = detail::mean_products<Scalar>(y, y, team());
    const Row explained = detail::mean_products<Scalar>(y, slices_of(frame, clean_), team());
    Batch<Scalar> slices = slices_of(frame, z);
    // Stein's identity makes the last bracket zero on perfect samples. Fresh noise forgets that much error.
    const Row target =
        r * variance + (1 - r) * explained - fresh * (1 - r) * r * (variance - explained - tau_ * tau_);
    const double tiny = 1e-8 * tau_ * tau_;
    Row gain =
        ((target.max(0) + tiny) / (detail::mean_products<Scalar>(slices, slices, team()) + tiny)).sqrt() - 1;
    // Where D barely follows y, the slope may be only the model's error, which noise prediction magnifies.
    constexpr double doubt = 0.004;
    gain *= 1 - (doubt / (explained / (variance + tiny)).max(doubt)).square();
    slices.array().rowwise() *=
        (gain.max(0) + narrowing * gain.min(0)).max(-0.5).min(1).template cast<Scalar>();
    detail::for_parts(z.rows(), detail::tile_rows, [&](Index first, Index size) {
      frame.lift(View<Scalar>(slices).slice(first, size), View<Scalar>(z).slice(first, size));
    });
  }

  double strength_;
  Setting<Scalar> setting_;
  FramePointer<Scalar> whole_;  // A frame that spans everything, where the principal axes do not.
  Batch<Scalar> axes_;
  double tau_ = INFINITY;
  double older_tau_ = INFINITY;
  detail::Row x_mean_, clean_mean_;
  Batch<Scalar> clean_, noise_, trend_;  // Centred: D, y - D, and the trend.
};

}  // namespace chardiff
