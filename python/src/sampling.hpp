#pragma once

#include "bridge.hpp"
#include "chardiff/calibrate/calibration.hpp"
#include "chardiff/guide/gradient.hpp"
#include "chardiff/metric/drift.hpp"

namespace chardiff::python {

/// Returns the samples, and the drift at each step if it was measured.
template <class Scalar>
std::pair<nb::object, std::vector<std::pair<Level, double>>> run(
    const Model<Scalar>& model, const Sampler& sampler, const Calibration<Scalar>* calibration,
    const Gradient* gradient, Index count, std::uint64_t seed, Index first,
    const std::optional<Array<const Scalar>>& start, const std::optional<Array<const Scalar>>& from,
    const nb::object& observer, bool measure_drift) {
  SampleOptions<Scalar> options{
      .count = count, .seed = seed, .first = first, .start = view(start), .from = view(from)};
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
    return calibration != nullptr && !measure_drift ? sample(model, *calibration, options)
                                                    : sample(model, sampler, options);
  });
  std::vector<std::pair<Level, double>> pairs;
  pairs.reserve(drifts.size());
  for (const Drift& drift : drifts) pairs.emplace_back(drift.level, drift.times_chance);
  return {to_numpy(std::move(result.samples)), std::move(pairs)};
}

template <class Scalar>
Stepper<Scalar> make_stepper(const Sampler& sampler, std::string_view predicts,
                             std::optional<std::uint64_t> seed, Index first, nb::object noise) {
  StepOptions<Scalar> options{prediction_names().parse(predicts), seed, first};
  if (!noise.is_none()) {
    options.noise = [call = share(std::move(noise))](View<Scalar> out, int step) {
      const nb::gil_scoped_acquire gil;
      receive((*call)(step), out, "the noise");
    };
  }
  return Stepper<Scalar>(sampler, std::move(options));
}

template <class Scalar>
void bind_sampling(nb::module_& module) {
  const auto any = nb::arg();
  const auto or_none = nb::arg().none();
  module.def("run", &run<Scalar>, any, any, or_none, or_none, any, any, any, or_none, or_none, or_none, any);
  module.def("invert",
             [](const Model<Scalar>& model, const Sampler& sampler, const Array<const Scalar>& data) {
               return to_numpy(released([&] { return invert(model, sampler, view(data)).samples; }));
             });

  using Self = Stepper<Scalar>;
  const nb::call_guard<nb::gil_scoped_release> unlocked;
  nb::class_<Self>(module, "Stepper")
      .def_prop_ro("done", &Self::done)
      .def_prop_ro("step", &Self::step_index)
      .def(
          "prepare", [](Self& stepper, const Array<Scalar>& x) { return stepper.prepare(view(x)); }, unlocked)
      .def(
          "advance",
          [](Self& stepper, const Array<Scalar>& x, const Array<const Scalar>& output) {
            return stepper.advance(view(x), view(output));
          },
          unlocked)
      .def(
          "advance_with",
          [](Self& stepper, const Array<Scalar>& x, const Model<Scalar>& model) {
            Estimate<Scalar> estimate;
            const Level level = stepper.prepare(view(x));
            model.denoise(view(x), level, estimate);
            return stepper.advance(view(x), estimate);
          },
          unlocked);
  module.def("stepper", &make_stepper<Scalar>, any, any, or_none, any, or_none);
}

}  // namespace chardiff::python
