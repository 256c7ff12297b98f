#pragma once

#include "bridge.hpp"
#include "chardiff/calibrate/calibration.hpp"
#include "chardiff/guide/drift.hpp"
#include "chardiff/guide/gradient.hpp"
#include "chardiff/ode/adaptive.hpp"
#include "chardiff/ode/likelihood.hpp"

namespace chardiff::python {

/// `solver` may be the adaptive one's tolerance. Returns the samples, and the drift at each step if it was
/// measured.
template <class Scalar>
std::pair<Numpy<Scalar>, std::vector<std::pair<Level, double>>> run(
    const Model<Scalar>& model, const std::variant<Sampler, double>& solver,
    const Calibration<Scalar>* calibration, const Gradient* gradient, Index count, std::uint64_t seed,
    Index first, const std::optional<Array<const Scalar>>& start,
    const std::optional<Array<const Scalar>>& from, const nb::object& observer, bool measure_drift,
    bool brownian) {
  SampleOptions<Scalar> options{.count = count,
                                .seed = seed,
                                .first = first,
                                .start = view(start),
                                .from = view(from),
                                .brownian = brownian};
  options.observer = [&](const Progress<Scalar>& progress) {
    check_signals();
    const nb::gil_scoped_acquire gil;
    return observer.is_none() ||
           nb::cast<bool>(observer(progress.move.step, Level(progress.move.to), copy_to_numpy(progress.x),
                                   copy_to_numpy(progress.clean)));
  };
  if (gradient != nullptr) options.guide = *gradient;
  std::vector<Drift> drifts;
  if (measure_drift) {
    if (calibration != nullptr) calibration->require_model(model, first);
    options.guide = DriftMeter<Scalar>{drifts, calibration != nullptr ? calibration->guide() : options.guide};
  }
  Result<Scalar> result = released([&] {
    if (const double* tolerance = std::get_if<double>(&solver))
      return sample(model, Adaptive{*tolerance}, options);
    return calibration != nullptr && !measure_drift ? sample(model, *calibration, options)
                                                    : sample(model, std::get<Sampler>(solver), options);
  });
  if (result.fell_back &&
      PyErr_WarnEx(PyExc_UserWarning,
                   "this model behaves unlike the calibrated one, so the plain sampler ran instead", 2) != 0)
    throw nb::python_error();
  std::vector<std::pair<Level, double>> pairs;
  pairs.reserve(drifts.size());
  for (const Drift& drift : drifts) pairs.emplace_back(drift.level, drift.times_chance);
  return {to_numpy(std::move(result.samples)), std::move(pairs)};
}

template <class Scalar>
void bind_sampling(nb::module_& module) {
  const auto any = nb::arg();
  const auto or_none = nb::arg().none();
  module.def("run", &run<Scalar>, any, any, or_none, or_none, any, any, any, or_none, or_none, or_none, any,
             any);
  module.def("invert",
             [](const Model<Scalar>& model, const Sampler& sampler, const Array<const Scalar>& data) {
               return to_numpy(released([&] { return invert(model, sampler, view(data)).samples; }));
             });
  module.def(
      "log_likelihood",
      [](const Model<Scalar>& model, const Array<const Scalar>& x, double tolerance, Index probes,
         std::uint64_t seed, const nb::object& progress) {
        const LikelihoodOptions options{tolerance, probes, seed, 0, reporter(progress)};
        return to_numpy(released([&] { return log_likelihood(model, view(x), options).log_density; }));
      },
      any, any, any, any, any, or_none);
}

}  // namespace chardiff::python
