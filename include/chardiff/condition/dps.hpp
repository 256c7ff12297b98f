#pragma once

#include <cmath>
#include <memory>

#include "chardiff/condition/observation.hpp"
#include "chardiff/guide/guide.hpp"

namespace chardiff {

/// Diffusion posterior sampling (Chung et al. 2023), the baseline for `posterior`. Pass it as the `guide` of
/// a DDPM run of the unconditioned model. After each step it moves x down the gradient of |y - A x0|, at one
/// more model call. It does not use the observation's noise, and `step` has to be tuned for each problem.
template <class Scalar>
struct Dps {
  Observation<Scalar> observation;
  double step = 0.3;  ///< The paper's zeta'.

  std::unique_ptr<Guide<Scalar>> operator()(const Setting<Scalar>& setting) const {
    observation.require_fits(setting.model);
    require(step >= 0 && std::isfinite(step), "the DPS step must not be negative, got ", step);
    return std::make_unique<Run>(*this, setting);
  }

 private:
  class Run;
};

template <class Scalar>
class Dps<Scalar>::Run : public Guide<Scalar> {
 public:
  Run(Dps options, Setting<Scalar> setting) : options_(std::move(options)), setting_(std::move(setting)) {}

  void observe(ConstView<Scalar> x, ConstView<Scalar> clean, const Move& move) override {
    Batch<Scalar> residual = options_.observation.residual(clean, setting_.first);
    for (Index i = 0; i < x.rows(); ++i) residual.row(i).normalize();
    push_ = setting_.model.pullback(x, {move.from, setting_.first, setting_.evaluations}, clean,
                                    options_.observation.adjoint(residual));
  }

  void apply(View<Scalar> x, const Move& /*move*/) override {
    require(push_.size() > 0, "DPS needs observe() before each apply()");
    require_size(x, push_.rows(), push_.cols(), "the state");
    x += static_cast<Scalar>(options_.step) * push_;
    push_.resize(0, 0);
  }

 private:
  Dps options_;
  Setting<Scalar> setting_;
  Batch<Scalar> push_;
};

}  // namespace chardiff
