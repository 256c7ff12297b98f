#pragma once

#include <cmath>
#include <functional>
#include <string>

#include "chardiff/condition/values.hpp"

namespace chardiff {

/// Guidance by the caller's own gradient of a log-likelihood, such as a classifier's.
template <class Scalar>
struct Steering {
  /// Names the condition, which a calibration records. Required, as a function cannot be hashed.
  std::string name{};
  /// The gradient for each row.
  std::function<Batch<Scalar>(ConstView<Scalar> rows, const Query&)> gradient{};
  double scale = 1;
  /// The rows are the noisy state (Dhariwal and Nichol 2021) or, if this is set, the estimate of x0. That
  /// suits a likelihood that knows only clean data, and costs one more model call, for the chain rule.
  bool of_clean = false;
};

/// The model with `scale` times the gradient added to its score. At alpha = 0 it is left as it is.
template <class Scalar>
Model<Scalar> steered(const Model<Scalar>& model, const Steering<Scalar>& steering) {
  require(steering.gradient && !steering.name.empty(), "steering needs a gradient and a name");
  require(std::isfinite(steering.scale), "the steering scale must be finite, got ", steering.scale);
  const ModelOptions options = detail::conditioned(
      model.options(), text(steering.name, steering.of_clean ? " of x0" : "", " scale ", steering.scale));
  return model.wrapped(options, [=](ConstView<Scalar> x, const Query& query, Estimate<Scalar>& out) {
    model.denoise(x, query, out);
    out.unclipped.resize(0, 0);
    if (query.alpha == 0) return;
    Batch<Scalar> gradient = steering.gradient(steering.of_clean ? ConstView<Scalar>(out.clean) : x, query);
    require_size(gradient, x.rows(), x.cols(), "the steering gradient");
    require_finite(gradient, "the steering gradient", query.first);
    if (steering.of_clean) gradient = model.pullback(x, query, out.clean, gradient);
    out.clean += static_cast<Scalar>(steering.scale * query.sigma * query.ratio()) * gradient;
  });
}

}  // namespace chardiff
