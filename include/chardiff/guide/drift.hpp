#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "chardiff/chf/consistency.hpp"
#include "chardiff/chf/frequencies.hpp"
#include "chardiff/guide/guide.hpp"

namespace chardiff {

/// How far a batch had drifted when a step began.
struct Drift {
  Level level;
  /// The loss of the exact consistency residual over what perfect samples would give, so 1 is no drift.
  double times_chance;
};

/// Measures the drift at each step of a run, against the model's own score. It needs no data and no model
/// call. Pass it as the run's `guide`; to measure a guided run, give that guide as `inner`.
template <class Scalar>
struct DriftMeter {
  std::vector<Drift>& drifts;  ///< Gets one entry for each step.
  GuideMaker<Scalar> inner{};
  Index frequencies = 256;

  std::unique_ptr<Guide<Scalar>> operator()(const Setting<Scalar>& setting) const;
};

namespace detail {

template <class Scalar>
class DriftGuide : public Guide<Scalar> {
 public:
  DriftGuide(const DriftMeter<Scalar>& meter, const Setting<Scalar>& setting)
      : meter_(meter), setting_(setting), inner_(meter.inner ? meter.inner(setting) : nullptr) {}

  void begin(View<Scalar> x) override {
    if (inner_) inner_->begin(x);
  }

  void observe(ConstView<Scalar> x, ConstView<Scalar> clean, const Move& move) override {
    // Other frequencies than a guide's, which would flatter it.
    const Noise noise{~setting_.seed, Purpose::frequencies, static_cast<std::uint32_t>(move.step)};
    const Batch<Scalar> u = fitted_frequencies(x, meter_.frequencies, noise, setting_.team);
    const Batch<Scalar> mu = static_cast<Scalar>(move.from.alpha) * clean;
    const Residual residual =
        Consistency<Scalar>({x, mu, move.from.sigma, setting_.team}, u).exact_residual();
    meter_.drifts.push_back({move.from, residual.loss() * residual.count / static_cast<double>(u.rows())});
    if (inner_) inner_->observe(x, clean, move);
  }

  void apply(View<Scalar> x, const Move& move) override {
    if (inner_) inner_->apply(x, move);
  }

 private:
  DriftMeter<Scalar> meter_;
  Setting<Scalar> setting_;
  std::unique_ptr<Guide<Scalar>> inner_;
};

}  // namespace detail

template <class Scalar>
std::unique_ptr<Guide<Scalar>> DriftMeter<Scalar>::operator()(const Setting<Scalar>& setting) const {
  require(frequencies >= 1, "frequencies must be at least 1, got ", frequencies);
  return std::make_unique<detail::DriftGuide<Scalar>>(*this, setting);
}

}  // namespace chardiff
