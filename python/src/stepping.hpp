#pragma once

#include "bridge.hpp"
#include "chardiff/guide/gradient.hpp"
#include "chardiff/guided_stepper.hpp"

namespace chardiff::python {

/// `noise` holds the seed, the index of the first sample, whether noise is Brownian, and a callable or None.
template <class Scalar>
StepOptions<Scalar> step_options(Prediction predicts, const nb::tuple& noise) {
  StepOptions<Scalar> options{.predicts = predicts,
                              .seed = nb::cast<std::optional<std::uint64_t>>(noise[0]),
                              .first = nb::cast<Index>(noise[1]),
                              .brownian = nb::cast<bool>(noise[2])};
  if (!noise[3].is_none()) {
    options.noise = [call = share(noise[3])](View<Scalar> out, int step) {
      const nb::gil_scoped_acquire gil;
      receive((*call)(step), out, "the noise");
    };
  }
  return options;
}

/// With the network whose outputs it is given.
template <class Scalar>
struct GuidedRun {
  GuidedStepper<Scalar> stepper;
  ModelOptions network;

  GuidedRun(const Sampler& sampler, ModelOptions given, const StepOptions<Scalar>& options,
            std::unique_ptr<Guide<Scalar>> guide)
      : stepper(sampler, options, std::move(guide)), network(std::move(given)) {}
  GuidedRun(const GuidedRun&) = delete;
  GuidedRun& operator=(const GuidedRun&) = delete;
  ~GuidedRun() = default;
};

template <class Scalar>
void bind_stepping(nb::module_& module) {
  using State = const Array<Scalar>&;
  using Output = const Array<const Scalar>&;
  const nb::call_guard<nb::gil_scoped_release> unlocked;

  using Plain = Stepper<Scalar>;
  nb::class_<Plain>(module, "Stepper")
      .def_prop_ro("done", &Plain::done)
      .def_prop_ro("step", &Plain::step_index)
      .def(
          "prepare", [](Plain& stepper, State x) { return stepper.prepare(view(x)); }, unlocked)
      .def(
          "advance",
          [](Plain& stepper, State x, Output output) { return stepper.advance(view(x), view(output)); },
          unlocked)
      .def(
          "advance_with",
          [](Plain& stepper, State x, const Model<Scalar>& model) {
            Estimate<Scalar> estimate;
            const Level level = stepper.prepare(view(x));
            model.denoise(view(x), level, estimate);
            return stepper.advance(view(x), estimate);
          },
          unlocked);
  module.def("stepper", [](const Sampler& sampler, std::string_view predicts, const nb::tuple& noise) {
    return Plain(sampler, step_options<Scalar>(prediction_names().parse(predicts), noise));
  });

  nb::class_<Guide<Scalar>>(module, "Guide")
      .def(
          "correct",
          [](Guide<Scalar>& guide, Output x, Output clean, State next, const Grid& grid, int step) {
            guide.observe(view(x), view(clean), grid.move(step));
            guide.apply(view(next), grid.move(step));
          },
          unlocked);
  module.def(
      "guide",
      [](const Gradient& gradient, const Model<Scalar>& model, Index count, const Sampler* sampler) {
        return gradient(Setting<Scalar>{.model = model, .count = count, .sampler = sampler});
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none());

  using Guided = GuidedRun<Scalar>;
  nb::class_<Guided>(module, "GuidedStepper")
      .def("__init__",
           [](Guided* self, const Sampler& sampler, const ModelOptions& network, const nb::tuple& noise,
              const Gradient& gradient, const Model<Scalar>& model, Index count) {
             const StepOptions<Scalar> options = step_options<Scalar>(Prediction::clean, noise);
             new (self)
                 Guided(sampler, network, options,
                        gradient(Setting<Scalar>{
                            model, count, options.seed.value_or(0), options.first, nullptr, {}, &sampler}));
           })
      .def_prop_ro("done", [](const Guided& run) { return run.stepper.done(); })
      .def_prop_ro("step", [](const Guided& run) { return run.stepper.step_index(); })
      .def(
          "prepare", [](Guided& run, State x) { return run.stepper.prepare(view(x)); }, unlocked)
      .def(
          "advance",
          [](Guided& run, State x, Output output) {
            return run.stepper.advance(view(x), view(output), run.network);
          },
          unlocked);
}

}  // namespace chardiff::python
