#include "calibration.hpp"
#include "measures.hpp"
#include "models.hpp"
#include "posterior.hpp"
#include "sampling.hpp"
#include "stepping.hpp"

void chardiff::python::bind_float64(nb::module_ module) {
  bind_models<double>(module);
  bind_sketch<double>(module);
  bind_calibration<double>(module);
  bind_sampling<double>(module);
  bind_stepping<double>(module);
  bind_posterior<double>(module);
  bind_measures<double>(module);
}
