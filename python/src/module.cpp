// The extension module. The types that it binds itself are the same in both precisions.

#include "inputs.hpp"
#include "reports.hpp"
#include "samplers.hpp"
#include "table.hpp"

namespace chardiff::python {
namespace {

/// Holds all that depends on one scalar type. It is a class, as a module cannot be named in a type
/// annotation.
template <class Scalar>
nb::module_ scope(nb::module_& module, const char* name) {
  return nb::borrow<nb::module_>(nb::class_<std::type_identity<Scalar>>(module, name));
}

}  // namespace
}  // namespace chardiff::python

NB_MODULE(_core, module) {
  using namespace chardiff;
  using namespace chardiff::python;
  // Python does not free everything at exit, which is no fault of the user's program.
  nb::set_leak_warnings(false);
  const nb::exception<Error> error(module, "Error", PyExc_ValueError);
  error.attr("__module__") = "chardiff";
  error.attr("__doc__") = "Everything the library refuses. The message names the cause.";
  module.def("thread_count", &thread_count, "How many threads the kernels use.");
  module.def("set_thread_count", &set_thread_count, nb::arg("threads"),
             "Sets it for the calling thread, and for no other library. Results never depend on it.");
  bind_levels(module);
  bind_methods(module);
  bind_model_options(module);
  bind_rules(module);
  bind_outlines(module);
  bind_validation(module);
  bind_table(module);
  bind_float32(scope<float>(module, "float32"));
  bind_float64(scope<double>(module, "float64"));
}
