#include "calibration.hpp"
#include "measures.hpp"
#include "models.hpp"
#include "sampling.hpp"

void chardiff::python::bind_float32(nb::module_ module) {
  bind_models<float>(module);
  bind_sketch<float>(module);
  bind_calibration<float>(module);
  bind_sampling<float>(module);
  bind_measures<float>(module);
}
