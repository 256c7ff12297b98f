#pragma once

#include "bridge.hpp"
#include "chardiff/condition/classifier_free.hpp"
#include "chardiff/io/memory.hpp"
#include "chardiff/io/mixture.hpp"
#include "chardiff/model/wrappers.hpp"

namespace chardiff::python {

template <class Scalar>
Model<Scalar> callable_model(nb::object predict, const ModelOptions& options, nb::object pullback) {
  using Input = ConstView<Scalar>;
  typename Model<Scalar>::Pullback product;
  if (!pullback.is_none()) {
    product = [call = share(std::move(pullback)), count = options.conditions](Input x, const Query& query,
                                                                              Input v, View<Scalar> out) {
      const nb::gil_scoped_acquire gil;
      receive((*call)(copy_to_numpy(x), KeptQuery(query, x.rows(), count), copy_to_numpy(v)), out,
              "the model's Jacobian product");
    };
  }
  return {[call = share(std::move(predict)), count = options.conditions](Input x, const Query& query,
                                                                         View<Scalar> out) {
            const nb::gil_scoped_acquire gil;
            receive((*call)(copy_to_numpy(x), KeptQuery(query, x.rows(), count)), out, "the model's output");
          },
          options, std::move(product)};
}

/// The same model under another name for its condition.
template <class Scalar>
Model<Scalar> with_condition(const Model<Scalar>& model, std::string condition) {
  ModelOptions options = model.options();
  options.condition = std::move(condition);
  return model.wrapped(options, [model](ConstView<Scalar> x, const Query& query, Estimate<Scalar>& out) {
    model.denoise(x, query, out);
  });
}

/// Python builds a model anew for each run, and holds this between them.
template <class Scalar>
struct HeldMemory {
  std::shared_ptr<Memory<Scalar>> memory = std::make_shared<Memory<Scalar>>();
};

template <class Scalar>
void bind_models(nb::module_& module) {
  using Self = Model<Scalar>;
  nb::class_<HeldMemory<Scalar>>(module, "Memory").def(nb::init<>());
  nb::class_<Self>(module, "Model")
      .def("with_memory",
           [](const Self& model, const HeldMemory<Scalar>& held) { return model.with_memory(held.memory); })
      .def("with_cache",
           [](const Self& model, const io::Path& folder) {
             return model.with_memory(std::make_shared<io::FolderMemory<Scalar>>(folder, true));
           })
      .def_prop_ro("options", [](const Self& model) { return model.options(); })
      .def("denoise",
           [](const Self& model, const Array<const Scalar>& x, const Level& level) {
             require_finite(view(x), "the batch");
             require(level.sigma > 0, "the model cannot be called at sigma = 0");
             return to_numpy(released([&] { return model.denoise(view(x), level); }));
           })
      .def("clipped",
           [](const Self& model, double range, double quantile) { return clipped(model, {range, quantile}); })
      .def("chunked", &chunked<Scalar>)
      .def("with_condition", &with_condition<Scalar>)
      .def("classifier_free", [](const Self& model, const Self& unconditional, double scale, double rescale) {
        return classifier_free(branches(model, unconditional), {scale, rescale});
      });
  module.def("callable_model", &callable_model<Scalar>, nb::arg(), nb::arg(), nb::arg().none());

  nb::class_<Mixture<Scalar>>(module, "Mixture")
      .def("model",
           [](const Mixture<Scalar>& mixture, const Schedule& schedule) {
             return mixture.model(schedule, io::mixture_id(mixture.components()));
           })
      .def("draw",
           [](const Mixture<Scalar>& mixture, Index count, std::uint64_t seed) {
             return to_numpy(released([&] { return mixture.draw(count, seed); }));
           })
      .def("log_density", [](const Mixture<Scalar>& mixture, const Array<const Scalar>& x) {
        return to_numpy(released([&] { return mixture.log_density(view(x)); }));
      });
  module.def("mixture",
             [](std::vector<Component> components) { return Mixture<Scalar>(std::move(components)); });
}

}  // namespace chardiff::python
