#pragma once

#include <cmath>
#include <limits>

#include "chardiff/condition/values.hpp"

namespace chardiff {

/// Classifier-free guidance (Ho and Salimans 2022).
struct ClassifierFree {
  /// The prediction is unconditional + scale (conditional - unconditional), so 1 is no guidance.
  double scale = 1;
  /// From 0 to 1: how far each prediction is scaled back to the conditional one's spread (Lin et al. 2024).
  double rescale = 0;
  /// Guidance acts where sigma / alpha is in this interval (Kynkaanniemi et al. 2024). Elsewhere the
  /// conditional model runs alone, at half the cost.
  double sigma_min = 0;
  double sigma_max = std::numeric_limits<double>::infinity();

  [[nodiscard]] bool acts_at(const Level& level) const {
    return scale != 1 && level.ratio() >= sigma_min && level.ratio() <= sigma_max;
  }
};

/// A network with and without its condition.
template <class Scalar>
struct Branches {
  Model<Scalar> conditional;
  /// Both in one call. Sample k is its rows 2 k, without the condition, and 2 k + 1, with it; `Query::first`
  /// counts those rows.
  Model<Scalar> paired;
};

namespace detail {

/// Rows 2 k and 2 k + 1 of a batch, as the two halves of row k.
template <class Scalar>
View<Scalar> side_by_side(View<Scalar> rows) {
  return {rows.data(), rows.rows() / 2, 2 * rows.cols()};
}

template <class Scalar>
Batch<Scalar> each_twice(ConstView<Scalar> x) {
  Batch<Scalar> pairs(2 * x.rows(), x.cols());
  side_by_side<Scalar>(pairs) << x, x;
  return pairs;
}

inline Query paired_query(const Query& query) { return {query, 2 * query.first, query.evaluations}; }

template <class Scalar>
void extrapolate(View<Scalar> pairs, double scale, View<Scalar> out) {
  const View<Scalar> both = side_by_side(pairs);
  out = both.leftCols(out.cols()) +
        static_cast<Scalar>(scale) * (both.rightCols(out.cols()) - both.leftCols(out.cols()));
}

/// Rescales in the terms in which the network predicts, as diffusers does.
template <class Scalar>
void rescale(const Conversion& weights, ConstView<Scalar> x, ConstView<Scalar> pairs, double share,
             View<Scalar> guided) {
  using Row = Eigen::Array<double, 1, Eigen::Dynamic>;
  const auto spread = [](const Row& row) { return std::sqrt((row - row.mean()).square().mean()); };
  for (Index i = 0; i < x.rows(); ++i) {
    const Row state = weights.state * x.row(i).template cast<double>();
    const Row output = guided.row(i).template cast<double>().array() - state;
    const double rounding =
        16 * std::numeric_limits<Scalar>::epsilon() * (state.abs() + output.abs()).maxCoeff();
    if (spread(output) <= rounding) continue;  // A constant prediction has no spread to restore.
    const double ratio =
        spread(pairs.row(2 * i + 1).template cast<double>().array() - state) / spread(output);
    guided.row(i) = (state + std::lerp(1.0, ratio, share) * output).template cast<Scalar>();
  }
}

}  // namespace detail

/// Branches from two separate models, which then take a call each.
template <class Scalar>
Branches<Scalar> branches(const Model<Scalar>& conditional, const Model<Scalar>& unconditional) {
  const ModelOptions& other = unconditional.options();
  require(conditional.options().shape == other.shape, "the conditional model's samples have shape ",
          conditional.options().shape, ", but the unconditional model's have shape ", other.shape);
  require(conditional.schedule() == other.schedule, "the two models have different schedules");
  ModelOptions options = detail::conditioned(
      conditional.options(), text("against ", other.id, other.condition.empty() ? "" : " ", other.condition));
  options.integer_time = options.integer_time || other.integer_time;
  options.conditions = std::max(options.conditions, other.conditions);
  const auto denoise = [=](ConstView<Scalar> x, const Query& query, Estimate<Scalar>& out) {
    require(x.rows() % 2 == 0 && query.first % 2 == 0, "a paired model takes whole pairs of rows");
    const Query own{query, query.first / 2, query.evaluations};
    const ConstView<Scalar> both(x.data(), x.rows() / 2, 2 * x.cols());
    Estimate<Scalar> with;
    conditional.denoise(Batch<Scalar>(both.rightCols(x.cols())), own, with);
    const Batch<Scalar> without = unconditional.denoise(Batch<Scalar>(both.leftCols(x.cols())), own);
    detail::side_by_side<Scalar>(out.clean) << without, with.clean;
    if (with.variance.size() > 0) out.variance = detail::each_twice<Scalar>(with.variance);
  };
  return {conditional, conditional.wrapped(options, denoise)};
}

/// The guided model. Each answer is one call on twice the rows, which counts as two model calls. Clip the
/// result of this function, not the branches.
template <class Scalar>
Model<Scalar> classifier_free(const Branches<Scalar>& network, const ClassifierFree& guidance) {
  require(std::isfinite(guidance.scale), "the guidance scale must be finite, got ", guidance.scale);
  require(guidance.rescale >= 0 && guidance.rescale <= 1,
          "the guidance rescale must be between 0 and 1, got ", guidance.rescale);
  require(guidance.sigma_min >= 0 && guidance.sigma_min <= guidance.sigma_max,
          "the guidance interval needs 0 <= sigma_min <= sigma_max, got ", guidance.sigma_min, " and ",
          guidance.sigma_max);
  using Input = ConstView<Scalar>;
  const ModelOptions options = detail::conditioned(
      network.paired.options(), text("classifier-free scale ", guidance.scale, " rescale ", guidance.rescale,
                                     " from ", guidance.sigma_min, " to ", guidance.sigma_max));
  const auto denoise = [=](Input x, const Query& query, Estimate<Scalar>& out) {
    if (!guidance.acts_at(query)) return network.conditional.denoise(x, query, out);
    Estimate<Scalar> pairs;
    network.paired.denoise(detail::each_twice(x), detail::paired_query(query), pairs);
    detail::extrapolate<Scalar>(pairs.clean, guidance.scale, out.clean);
    if (guidance.rescale > 0) {
      detail::rescale<Scalar>(conversion(network.paired.options().predicts, query), x, pairs.clean,
                              guidance.rescale, out.clean);
    }
    out.unclipped.resize(0, 0);
    if (pairs.variance.size() > 0)
      out.variance = detail::side_by_side<Scalar>(pairs.variance).rightCols(x.cols());
  };
  if (guidance.rescale > 0 || !network.paired.has_pullback() || !network.conditional.has_pullback()) {
    return network.conditional.wrapped(options, denoise);
  }
  // A model with its own product does not read the estimate, so x stands in for it.
  return network.conditional.wrapped(
      options, denoise, [=](Input x, const Query& query, Input v, View<Scalar> out) {
        if (!guidance.acts_at(query)) {
          out = network.conditional.pullback(x, query, x, v);
          return;
        }
        const Batch<Scalar> twice = detail::each_twice(x);
        Batch<Scalar> pairs =
            network.paired.pullback(twice, detail::paired_query(query), twice, detail::each_twice(v));
        detail::extrapolate<Scalar>(pairs, guidance.scale, out);
      });
}

}  // namespace chardiff
