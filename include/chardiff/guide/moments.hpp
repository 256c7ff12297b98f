#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "chardiff/frame/axes.hpp"
#include "chardiff/frame/principal.hpp"
#include "chardiff/guide/guide.hpp"

namespace chardiff::detail {

/// The most values in a vector that has too few draws of its own.
inline constexpr Index short_vector = 64;

/// The data-free guide for a batch of short vectors, at the ChF's low-frequency limit, where a step of any
/// length has a closed form. With y = x / alpha, tau = sigma / alpha, D the estimate of x0 and rho = tau' /
/// tau, Tweedie's formula gives
///
///     mean y' = mean M,   var y' = cov(y, M),   M = rho^2 y + (1 - rho^2) D
///
/// along any axis. The guide moves the solver's result to those moments. It makes no model call.
template <class Scalar>
class MomentGuide : public Guide<Scalar> {
 public:
  MomentGuide(double strength, Setting<Scalar> setting) : strength_(strength), setting_(std::move(setting)) {}

  void observe(ConstView<Scalar> x, ConstView<Scalar> clean, const Move& move) override {
    older_tau_ = std::exchange(tau_, move.from.ratio());
    if (std::isinf(tau_)) return;
    x_mean_ = column_means(x, team());
    clean_mean_ = column_means(clean, team());
    const bool has_trend = clean_.size() == clean.size();
    for (Batch<Scalar>* part : {&clean_, &noise_, &trend_}) part->resize(x.rows(), x.cols());
    if (!has_trend) clean_ = centred(clean, clean_mean_);
    each_entry([&, shrink = scalar(1 / move.from.alpha)](Index i, Index j) {
      const Scalar next = clean(i, j) - scalar(clean_mean_[j]);
      trend_(i, j) = next - clean_(i, j);
      clean_(i, j) = next;
      noise_(i, j) = shrink * (x(i, j) - scalar(x_mean_[j])) - next;
    });
  }

  void apply(View<Scalar> x, const Move& move) override {
    if (strength_ == 0) return;
    if (move.from.alpha == 0) return;  // Pure noise says nothing of the data's variance.
    require_size(x, clean_.rows(), clean_.cols(), "the state");
    const double rho = move.rho();
    const double r = rho * rho;
    const Scalar alpha = scalar(move.to.alpha);
    Row mean = column_means<Scalar>(x, team());
    Batch<Scalar> z(x.rows(), x.cols());
    each_entry([&, alpha](Index i, Index j) { z(i, j) = (x(i, j) - scalar(mean[j])) / alpha; });
    const double fresh = rho > 0 ? mend_step(z, rho) : 0;

    // A deterministic solver's excess variance is partly right, so it is narrowed only part of the way.
    const double narrowing = rho > 0 ? std::lerp(0.7, 1.0, fresh) : 0;
    Batch<Scalar> scaled = z;
    const Batch<Scalar> identity = Batch<Scalar>::Identity(x.cols(), x.cols());
    match_variances(AxesFrame<Scalar>(refine_axes<Scalar>(clean_, identity, 0, team())), scaled, r, fresh,
                    narrowing);

    // No coordinate's push exceeds tau / 2, so that rare samples are not flung away.
    std::vector<Scalar> shares(x.rows());
    each_entry([&](Index i, Index j) { scaled(i, j) -= z(i, j); });
    for_parts(x.rows(), part_length(x.rows(), 64), [&](Index first, Index size) {
      for (Index i = first; i < first + size; ++i)
        shares[i] = scalar(1 / std::max(1.0, largest(&scaled(i, 0), x.cols()) / (tau_ / 2)));
    });
    const double share = move.step == 0 ? -mean_reach() : r;
    for (Index j = 0; j < x.cols(); ++j)
      mean[j] = std::lerp(clean_mean_[j], x_mean_[j] / move.from.alpha, share);
    each_entry([&, alpha, strength = scalar(strength_)](Index i, Index j) {
      x(i, j) += strength * (alpha * (z(i, j) + shares[i] * scaled(i, j) + scalar(mean[j])) - x(i, j));
    });
  }

 private:
  static Scalar scalar(double value) { return static_cast<Scalar>(value); }
  [[nodiscard]] const Team& team() const { return setting_.team; }

  template <class Work>
  void each_entry(const Work& work) const {
    for_entries(clean_.rows(), clean_.cols(), work);
  }

  /// The mean products of four batches with one another.
  [[nodiscard]] std::vector<double> products(const std::array<const Scalar*, 4>& parts) const {
    std::vector<double> sums =
        sum_parts(clean_.size(), 8192, 16, [&](Index part, Index length, double* totals) {
          for_tiles(length, 1024, [&](Index first, Index size) {
            for (int k = 0; k < 16; ++k) {
              if (k / 4 <= k % 4)
                totals[k] += dot(parts[k / 4] + part + first, parts[k % 4] + part + first, size);
            }
          });
        });
    average(sums, clean_.size(), team());
    return sums;
  }

  /// A run starts without the data's mean. If D follows y with a slope J, that mean lies J / (1 - J) of their
  /// difference beyond D's.
  [[nodiscard]] double mean_reach() const {
    const std::vector<double> sums = products({clean_.data(), noise_.data(), clean_.data(), noise_.data()});
    return std::clamp((sums[0] + sums[1]) / (sums[1] + sums[5] + 1e-300), 0.0, 1.0);
  }

  /// Corrects the centred result z of the solver's step as a whole, and returns how much of the noise of an
  /// ancestral step the solver added, from 0 to 1.
  double mend_step(Batch<Scalar>& z, double rho) const {
    const double r = rho * rho;
    const auto drift = [this, share = scalar(r)](Index i, Index j) {
      return clean_(i, j) + share * noise_(i, j);
    };
    each_entry([&, drift](Index i, Index j) { z(i, j) -= drift(i, j); });
    enum : int { clean, noise, trend, added };  // The last is what the step added to M.
    const std::vector<double> sums = products({clean_.data(), noise_.data(), trend_.data(), z.data()});
    const auto dot = [&](int a, int b) { return sums[4 * std::min(a, b) + std::max(a, b)]; };

    // What was known before the step explains some of it. The rest is fresh noise. At high noise those
    // three are all but parallel, and a slighter ridge would magnify the rounding of their sums.
    std::vector<double> entries = sums;
    View<double> left(entries.data(), 4, 4);
    for (const int known : {clean, noise, trend}) left(known, known) *= 1 + 1e-4;
    eliminate(left, 1e-200);
    const double allowed = (1 - r) * r * tau_ * tau_;
    const double fresh = std::min(left(added, added) / allowed, 1.0);
    const double kept = dot(added, added) > allowed ? std::sqrt(allowed / dot(added, added)) : 1;

    // Missing variance is made up along the trend, by no more than a second-order solver would add.
    const double slope = 2 * (dot(trend, clean) + r * dot(trend, noise) + kept * dot(trend, added));
    const double missing =
        (1 - r) * (dot(clean, noise) + r * dot(noise, noise)) -
        kept * (2 * dot(clean, added) + 2 * r * dot(noise, added) + kept * dot(added, added));
    const double room = (1 - rho) * std::log(rho) / (2 * std::log(tau_ / older_tau_)) -
                        std::max(left(trend, added) / left(trend, trend), 0.0);
    const double along = slope > 0 ? std::max(0.0, std::min(missing / slope, room)) : 0;
    each_entry([&, drift, own = scalar(kept), trend_weight = scalar(along)](Index i, Index j) {
      z(i, j) = own * z(i, j) + drift(i, j) + trend_weight * trend_(i, j);
    });
    return fresh;
  }

  void match_variances(const Frame<Scalar>& frame, Batch<Scalar>& z, double r, double fresh,
                       double narrowing) const {
    const auto mean_products = [&](const Batch<Scalar>& a, const Batch<Scalar>& b) {
      return detail::mean_products<Scalar>(a, b, team());
    };
    const Batch<Scalar> clean = slices_of(frame, clean_);
    Batch<Scalar> slices = slices_of(frame, noise_);
    add_multiple(slices.data(), 1, clean.data(), clean.size());
    const Row variances = mean_products(slices, slices);
    const Row shared = mean_products(slices, clean);
    slices = slices_of(frame, z);
    const Row found = mean_products(slices, slices);
    const double tiny = 1e-8 * tau_ * tau_;
    std::vector<Scalar> gains(slices.cols());
    for (Index j = 0; j < slices.cols(); ++j) {
      // Stein's identity makes this zero on perfect samples. Fresh noise forgets that much error. And the
      // last step must not take a state that is too wide for data that is, as no model call follows to mend
      // that.
      const double surplus = variances[j] - shared[j] - tau_ * tau_;
      const double target = r * variances[j] + (1 - r) * shared[j] -
                            (r > 0 ? fresh * (1 - r) * r * surplus : std::max(0.0, surplus));
      double gain = std::sqrt((std::max(target, 0.0) + tiny) / (found[j] + tiny)) - 1;
      // Where D barely follows y, the slope may be only the model's error, which noise prediction magnifies.
      constexpr double doubt = 0.004;
      gain *= 1 - std::pow(doubt / std::max(shared[j] / (variances[j] + tiny), doubt), 2);
      gains[j] = scalar(std::clamp(gain > 0 ? gain : narrowing * gain, -0.5, 1.0));
    }
    for_entries(slices.rows(), slices.cols(), [&](Index i, Index j) { slices(i, j) *= gains[j]; });
    for_parts(z.rows(), tile_rows, [&](Index first, Index size) {
      frame.lift(View<Scalar>(slices).slice(first, size), View<Scalar>(z).slice(first, size));
    });
  }

  double strength_;
  Setting<Scalar> setting_;
  double tau_ = INFINITY;
  double older_tau_ = INFINITY;
  Row x_mean_, clean_mean_;
  Batch<Scalar> clean_, noise_, trend_;  // Centred: D, y - D, and the change in D since the step before.
};

}  // namespace chardiff::detail
