#pragma once

#include "bridge.hpp"
#include "chardiff/band/gates.hpp"
#include "chardiff/calibrate/options.hpp"

namespace chardiff::python {

/// A fitted solver's table as plain matrices, for a device to apply.
inline nb::dict table_arrays(const Solver& solver) {
  require(solver.table() != nullptr, "only a fitted solver has a table");
  const detail::FittedTable& table = *solver.table();
  const detail::BandLayout& layout = table.bands->layout();
  const Volume& volume = layout.volume;
  nb::dict arrays;
  const auto add = [&](const char* name, const auto& values) {
    Batch<double> row(1, std::ssize(values));
    std::copy(values.begin(), values.end(), row.data());
    arrays[name] = to_numpy(std::move(row));
  };
  add("volume", std::array{volume.channels, volume.frames, volume.height, volume.width});
  add("centres", layout.centres);
  add("spreads", layout.spreads);
  add("coarse", layout.coarse);
  add("coarse_mean", layout.coarse_mean);
  add("bands", layout.band_of_each());
  add("width", std::array{detail::GateKernel<float>::width});
  arrays["channel_axes"] = to_numpy(layout.channel_axes);
  arrays["coarse_axes"] = to_numpy(layout.coarse_axes);
  Batch<double> weights =
      Batch<double>::Zero(std::ssize(table.rows), layout.bands() * detail::FittedRow::terms);
  Batch<double> gates = Batch<double>::Zero(weights.rows(), 3 + detail::Gates::features);
  for (Index i = 0; i < weights.rows(); ++i) {
    const auto& [banded, gated] = table.rows[i];
    std::copy(banded.begin(), banded.end(), &weights(i, 0));
    std::ranges::copy(std::array{gated.low, gated.high, gated.knee}, &gates(i, 0));
    std::copy(gated.weights.begin(), gated.weights.end(), &gates(i, 3));
  }
  arrays["weights"] = to_numpy(std::move(weights));
  arrays["gates"] = to_numpy(std::move(gates));
  return arrays;
}

inline void bind_table(nb::module_& module) {
  module.def("table_arrays", &table_arrays);
  module.def("cosine_matrix", [](Index side) { return to_numpy(detail::cosine_matrix<float>(side)); });
  module.def("long_run_count", [](Index dimension, Index count) {
    return CalibrateOptions{.count = count}.long_runs_for(dimension, 1, false);
  });
}

}  // namespace chardiff::python
