#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "chardiff/io/formats/records.hpp"
#include "chardiff/solver/fitted.hpp"

// The fitted solver's part of a calibration file. docs/formats.md describes it.
namespace chardiff::detail::records {

template <class Scalar>
void write_table(Writer<Scalar>& out, const FittedTable& table) {
  const BandLayout& layout = table.bands->layout();
  const Volume& volume = layout.volume;
  out.numbers("bands.volume", std::vector{volume.channels, volume.frames, volume.height, volume.width});
  out.numbers("bands.centres", layout.centres);
  out.numbers("bands.spreads", layout.spreads);
  if (layout.channel_axes.size() > 0) out.add("bands.channel_axes", layout.channel_axes);
  out.numbers("bands.cells", layout.cell_bands);
  out.numbers("bands.coarse", layout.coarse);
  out.add("bands.coarse_axes", layout.coarse_axes);
  out.numbers("bands.coarse_bands", layout.coarse_bands);
  out.numbers("bands.coarse_mean", layout.coarse_mean);
  for (std::size_t i = table.has_start() ? 0 : 1; i < table.rows.size(); ++i) {
    const auto& [weights, gates] = table.rows[i];
    out.add(text("row.", i, ".bands"), ConstView<double>(weights.data(), layout.bands(), FittedRow::terms));
    if (i == 0) continue;
    out.add(text("row.", i, ".gates"), ConstView<double>(gates.weights.data(), 3, Gates::count));
    out.numbers(text("row.", i, ".range"), {gates.low, gates.high, gates.knee});
  }
}

template <class Scalar>
BandLayout read_bands(Reader<Scalar>& in) {
  const std::vector<Index> sides = in.wholes("bands.volume", 4);
  require(Shape(sides.begin(), sides.end()).dimension() == in.shape().dimension(),
          "the bands do not fit the shape ", in.shape());
  return {{sides[0], sides[1], sides[2], sides[3]},
          in.numbers("bands.centres"),
          in.numbers("bands.spreads"),
          in.has("bands.channel_axes") ? in.template matrix<float>("bands.channel_axes") : Batch<float>(),
          in.wholes("bands.cells"),
          in.wholes("bands.coarse"),
          in.template matrix<float>("bands.coarse_axes"),
          in.wholes("bands.coarse_bands"),
          in.numbers("bands.coarse_mean")};
}

template <class Scalar>
Fitted read_fitted(Reader<Scalar>& in, const std::vector<Level>& levels) {
  FittedTable table{std::make_shared<const chardiff::detail::SharedBands>(read_bands(in)), levels,
                    std::vector<FittedRow>(levels.size())};
  const auto values = [&](const std::string& name, Index rows, Index columns) {
    const Batch<double> matrix = in.template matrix<double>(name, rows, columns);
    return std::vector<double>(matrix.data(), matrix.data() + matrix.size());
  };
  for (std::size_t i = in.has("row.0.bands") ? 0 : 1; i < levels.size(); ++i) {
    table.rows[i].weights =
        values(text("row.", i, ".bands"), table.bands->layout().bands(), FittedRow::terms);
    if (i == 0) continue;
    const std::vector<double> range = in.numbers(text("row.", i, ".range"), 3);
    table.rows[i].gates = {range[0], range[1], range[2], values(text("row.", i, ".gates"), 3, Gates::count)};
  }
  return {std::make_shared<const FittedTable>(std::move(table))};
}

}  // namespace chardiff::detail::records
