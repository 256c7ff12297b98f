#include "calibration.hpp"
#include "measures.hpp"
#include "models.hpp"
#include "posterior.hpp"
#include "sampling.hpp"
#include "stepping.hpp"

void chardiff::python::bind_float32(nb::module_ module) {
  bind_models<float>(module);
  bind_sketch<float>(module);
  bind_calibration<float>(module);
  bind_sampling<float>(module);
  bind_stepping<float>(module);
  bind_posterior<float>(module);
  bind_measures<float>(module);
}
