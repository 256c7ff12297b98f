#pragma once

#include <functional>

#include "bridge.hpp"
#include "chardiff/condition/blur.hpp"
#include "chardiff/condition/posterior.hpp"

namespace chardiff::python {

/// Any of the library's linear operators.
template <class Scalar>
struct AnyOperator {
  using Input = const Array<const Scalar>&;

  std::function<Batch<Scalar>(ConstView<Scalar>)> apply, adjoint;
  std::function<Observation<Scalar>(ConstView<Scalar> y, double noise)> observe;

  template <class Operator>
  static AnyOperator of(const Operator& map) {
    return {[map](ConstView<Scalar> x) { return map.apply(x); },
            [map](ConstView<Scalar> y) { return map.adjoint(y); },
            [map](ConstView<Scalar> y, double noise) {
              return Observation<Scalar>(map, as_measurements(map, Batch<Scalar>(y)), noise);
            }};
  }
};

template <class Scalar>
void bind_posterior(nb::module_& module) {
  using Self = AnyOperator<Scalar>;
  using In = typename Self::Input;
  using Sides = const std::vector<Index>&;
  nb::class_<Self>(module, "Operator")
      .def("apply",
           [](const Self& map, In x) { return to_numpy(released([&] { return map.apply(view(x)); })); })
      .def("adjoint",
           [](const Self& map, In y) { return to_numpy(released([&] { return map.adjoint(view(y)); })); });
  module.def("dense", [](In matrix) { return Self::of(Dense<Scalar>(view(matrix))); });
  module.def("mask",
             [](Sides shape, In keep) { return Self::of(Mask<Scalar>(as_shape(shape), view(keep))); });
  module.def("downsample",
             [](Sides shape, Index factor) { return Self::of(Downsample<Scalar>(as_shape(shape), factor)); });
  module.def("blur", [](Sides shape, In kernel) {
    return Self::of(fft::Blur<Scalar>(as_shape(shape), view(kernel)));
  });
  module.def("gaussian_blur", [](Sides shape, double deviation) {
    return Self::of(fft::Blur<Scalar>::gaussian(as_shape(shape), deviation));
  });
  module.def(
      "posterior",
      [](const Model<Scalar>& model, const Self& map, In y, double noise, int iterations,
         std::optional<Index> pilot) {
        return released([&] { return posterior(model, map.observe(view(y), noise), {iterations, pilot}); });
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace chardiff::python
