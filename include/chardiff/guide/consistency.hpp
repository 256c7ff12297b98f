#pragma once

#include <algorithm>
#include <optional>

#include "chardiff/chf/consistency.hpp"
#include "chardiff/chf/frequencies.hpp"
#include "chardiff/guide/guide.hpp"

namespace chardiff {

/// The forms of the data-free guide.
enum class Form {
  moments,    ///< Restores the second moments that the model's own score predicts. No model call.
  exact,      ///< The gradient of a loss that vanishes on perfect samples.
  tweedie,    ///< The gradient of the paper's Eq. 17. It biases a converged sampler.
  published,  ///< The paper's Eq. 21 to the letter. For study only.
  patches,    ///< `moments`, and then `exact` on the ChF of each sample's own patches.
};

inline Names<Form> form_names() {
  return {"form",
          {{"moments", Form::moments},
           {"exact", Form::exact},
           {"tweedie", Form::tweedie},
           {"published", Form::published},
           {"patches", Form::patches}}};
}

/// Each sample's g = A + B (I + sigma^2 Hessian), or for the published form A + B (I - Hessian), at the
/// given frequencies, with the residual behind it. Costs one model call, for the Jacobian product.
template <class Scalar>
struct ConsistencyGradient {
  Batch<Scalar> values;
  Residual residual;  ///< Empty for the published form.

  ConsistencyGradient(Form form, const Model<Scalar>& model, ConstView<Scalar> x, ConstView<Scalar> clean,
                      const Query& query, ConstView<Scalar> u, const Team& team = {}) {
    require(form != Form::moments && form != Form::patches, "this form has no gradient of a whole batch");
    const auto alpha = static_cast<Scalar>(query.alpha);
    const Batch<Scalar> mu = alpha * clean;
    const Consistency<Scalar> consistency({x, mu, query.sigma, team}, u);
    if (form != Form::published) {
      residual = form == Form::exact ? consistency.exact_residual() : consistency.tweedie_residual();
    }
    const auto [a, b] = form == Form::exact     ? consistency.exact_gradient(residual)
                        : form == Form::tweedie ? consistency.tweedie_gradient(residual)
                                                : consistency.published_parts();
    values = alpha * model.pullback(x, query, clean, b);
    if (form == Form::published) values = b - (values - b) / static_cast<Scalar>(query.sigma * query.sigma);
    values += a;
  }
};

/// Adds minus a multiple of the consistency gradient to each step but the last. It couples the samples of a
/// batch, and costs one more model call for each step.
template <class Scalar>
class ConsistencyGuide : public Guide<Scalar> {
 public:
  ConsistencyGuide(Form form, double strength, Index frequencies, Setting<Scalar> setting)
      : form_(form), strength_(strength), frequencies_(frequencies), setting_(std::move(setting)) {}

  void observe(ConstView<Scalar> x, ConstView<Scalar> clean, const Move& move) override {
    const Team& team = setting_.team;
    push_.reset();
    if (move.to.sigma == 0) return;
    const Noise noise{setting_.seed, Purpose::frequencies, static_cast<std::uint32_t>(move.step)};
    const Batch<Scalar> u = fitted_frequencies(x, frequencies_, noise, team);
    ConsistencyGradient<Scalar> gradient(form_, setting_.model, x, clean,
                                         {move.from, setting_.first, setting_.evaluations}, u, team);
    const Eigen::VectorXd squares = gradient.values.template cast<double>().rowwise().squaredNorm();
    const double size = strength_ * step_size(gradient.residual, u, team.total(squares.sum()));
    for (Index i = 0; i < x.rows(); ++i) {
      // No push may exceed the noise that is left to absorb it, or samples leave narrow modes for good.
      const double longest = move.to.sigma * std::sqrt(static_cast<double>(x.cols()) / squares[i]);
      gradient.values.row(i) *= static_cast<Scalar>(-std::min(size, longest));
    }
    push_ = std::move(gradient.values);
  }

  void apply(View<Scalar> x, const Move& move) override {
    if (move.to.sigma == 0) return;
    if (!push_) fail("the gradient guide needs observe() before each apply()");
    require_size(x, push_->rows(), push_->cols(), "the state");
    x += *push_;
    push_.reset();
  }

 private:
  [[nodiscard]] double step_size(const Residual& residual, const Batch<Scalar>& u, double squares) const {
    const double lengths = u.squaredNorm();
    if (squares == 0 || lengths == 0) return 0;
    if (form_ != Form::exact) return static_cast<double>(u.size()) / lengths;
    return residual.excess() / squares;
  }

  Form form_;
  double strength_;
  Index frequencies_;
  Setting<Scalar> setting_;
  std::optional<Batch<Scalar>> push_;
};

}  // namespace chardiff
