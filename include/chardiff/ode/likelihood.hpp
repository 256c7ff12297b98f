#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "chardiff/core/noise.hpp"
#include "chardiff/ode/flow.hpp"
#include "chardiff/sketch/source.hpp"

namespace chardiff {

struct LikelihoodOptions {
  double tolerance = 1e-4;  ///< As the adaptive solver's.
  /// The random probes that estimate the trace of the model's Jacobian. With as many as a sample has values,
  /// the trace is exact. By default it is exact up to 64 values, and takes 4 probes above that.
  Index probes = 0;
  std::uint64_t seed = 0;  ///< Of the probes.
  Index first = 0;         ///< The index of the first sample, which decides its probes and its condition.
  Reporter reporter{};
};

struct Likelihood {
  Eigen::VectorXd log_density;  ///< Of each sample, in nats.
  Index model_calls = 0;        ///< For each sample, Jacobian products included.
};

namespace detail {

/// For each sample, the trace of the Jacobian of the estimate of x0 in x (Hutchinson 1989).
template <class Scalar>
std::vector<double> jacobian_traces(const Model<Scalar>& model, const Query& query, ConstView<Scalar> x,
                                    ConstView<Scalar> clean, const LikelihoodOptions& options) {
  const Index size = x.cols();
  const Index probes = std::min(size, options.probes > 0 ? options.probes : size <= 64 ? size : 4);
  const bool exact = probes == size;
  // A one-sided difference would bias the trace. Each coordinate moves by 0.03 sigma, which bfloat16
  // resolves.
  const int sides = model.has_pullback() ? 1 : 2;
  const double reach = 0.03 * (exact ? 1 : std::sqrt(size));
  std::vector<double> traces(x.rows());
  Batch<Scalar> v(x.rows(), size);
  for (Index k = 0; k < probes; ++k) {
    if (!exact)
      Noise{options.seed, Purpose::choice, static_cast<std::uint32_t>(k)}.fill<Scalar>(v, options.first);
    for_entries(v.rows(), size, [&](Index i, Index j) { v(i, j) = exact ? j == k : v(i, j) < 0 ? -1 : 1; });
    for (int side = 0; side < sides; ++side, v *= -1) {
      const Batch<Scalar> product = model.pullback(x, query, clean, v, reach);
      for (Index i = 0; i < x.rows(); ++i)
        traces[i] += dot(&product(i, 0), &v(i, 0), size) / static_cast<double>(sides * (exact ? 1 : probes));
    }
  }
  return traces;
}

}  // namespace detail

/// The log density of each sample under the model's probability flow (Song et al. 2021). It takes a few
/// hundred answers of the model, and for each of those one Jacobian product for each probe.
template <class Scalar>
Likelihood log_likelihood(const Model<Scalar>& model, Given<ConstView<Scalar>> data,
                          const LikelihoodOptions& options = {}) {
  const Index size = model.dimension();
  const auto values = static_cast<double>(size);
  require_size(data, std::max<Index>(1, data.rows()), size, "the data");
  require_finite(data, "the data", options.first);
  require(options.probes >= 0, "probes must not be negative, got ", options.probes);
  detail::ProbabilityFlow<Scalar> flow(model, options.tolerance, options.first);

  // The last column gathers the logarithm of the factor by which the flow stretches volume.
  const auto slope = [&](double time, const Batch<double>& u, Batch<double>& out) {
    flow.slope(time, u, out);
    const Query level = flow.query(time);
    const auto traces = detail::jacobian_traces<Scalar>(model, level, flow.x, flow.clean, options);
    for (Index i = 0; i < u.rows(); ++i)
      out(i, size) = values / (1 + std::exp(2 * time)) - level.alpha * traces[i];
  };
  const auto excess = [&](double time, const Batch<double>& u, const Batch<double>& error) {
    double worst = flow.excess(time, u, error);
    // A sample on the centre of a mode hardly moves, and only its volume shows how long a step may be.
    for (Index i = 0; i < u.rows(); ++i)
      worst = std::max(worst, std::abs(error(i, size)) / (10 * options.tolerance * std::sqrt(values)));
    return worst;
  };
  const auto accepted = [&](double /*from*/, double to) {
    if (options.reporter) options.reporter("likelihood", (to - flow.bottom()) / (flow.top() - flow.bottom()));
    return true;
  };

  Batch<double> u = Batch<double>::Zero(data.rows(), size + 1);
  detail::for_entries(u.rows(), size, [&](Index i, Index j) { u(i, j) = data(i, j); });
  // No model answers below its least level. There the slope goes as sigma squared, so its integral is half of
  // it.
  Batch<double> lowest(u.rows(), u.cols());
  slope(flow.bottom(), u, lowest);
  detail::add_multiple(u.data(), 0.5, lowest.data(), u.size());
  detail::integrate(u, flow.bottom(), flow.top(), flow.longest_step, slope, excess, accepted);

  const double variance = std::pow(flow.ends.start_scale / flow.scale(flow.ends.levels[0]), 2);
  Likelihood result{Eigen::VectorXd(u.rows()), detail::divide_up(flow.evaluations, u.rows())};
  for (Index i = 0; i < u.rows(); ++i)
    result.log_density[i] = u(i, size) - detail::dot(&u(i, 0), &u(i, 0), size) / (2 * variance) -
                            values / 2 * std::log(2 * std::numbers::pi * variance);
  return result;
}

}  // namespace chardiff
