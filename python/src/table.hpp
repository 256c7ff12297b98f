#pragma once

#include <functional>
#include <ranges>

#include "bridge.hpp"
#include "chardiff/band/gates.hpp"
#include "chardiff/solver/solver.hpp"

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
  add("signals",
      table.terms | std::views::transform([](detail::Term term) { return static_cast<int>(term.signal); }));
  add("ages", table.terms | std::views::transform(&detail::Term::age));
  const auto add_rows = [&](const char* name, Index width, const auto& values_of) {
    Batch<double> rows = Batch<double>::Zero(std::ssize(table.rows), width);
    for (Index i = 0; i < rows.rows(); ++i)
      std::ranges::copy(std::invoke(values_of, table.rows[i]), &rows(i, 0));
    arrays[name] = to_numpy(std::move(rows));
  };
  using detail::FittedRow;
  add_rows("weights", layout.bands() * std::ssize(table.terms), &FittedRow::weights);
  add_rows("gates", detail::Gates::features, [](const FittedRow& row) { return row.gates.weights; });
  add_rows("ranges", 3,
           [](const FittedRow& row) { return std::array{row.gates.low, row.gates.high, row.gates.knee}; });
  if (table.watched()) {
    add_rows("tied", layout.bands() * std::ssize(table.terms), &FittedRow::tied);
    add_rows("least", detail::Signs{}.size(), &FittedRow::least);
    add_rows("most", detail::Signs{}.size(), &FittedRow::most);
  }
  return arrays;
}

inline void bind_table(nb::module_& module) {
  module.def("table_arrays", &table_arrays);
  module.def("cosine_matrix", [](Index side) { return to_numpy(detail::cosine_matrix<float>(side)); });
}

}  // namespace chardiff::python
