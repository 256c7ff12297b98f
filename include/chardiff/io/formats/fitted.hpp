#pragma once

#include <algorithm>
#include <memory>
#include <ranges>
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
  const Index terms = std::ssize(table.terms);
  out.numbers("terms.signals",
              table.terms | std::views::transform([](Term term) { return static_cast<int>(term.signal); }));
  out.numbers("terms.ages", table.terms | std::views::transform(&Term::age));
  for (std::size_t i = table.has_start() ? 0 : 1; i < table.rows.size(); ++i) {
    const auto& [weights, gates, tied, least, most] = table.rows[i];
    out.add(text("row.", i, ".bands"), ConstView<double>(weights.data(), layout.bands(), terms));
    if (i == 0) continue;
    out.add(text("row.", i, ".gates"), ConstView<double>(gates.weights.data(), 3, Gates::count));
    out.numbers(text("row.", i, ".range"), {gates.low, gates.high, gates.knee});
    if (tied.empty()) continue;
    out.add(text("row.", i, ".tied"), ConstView<double>(tied.data(), layout.bands(), terms));
    out.numbers(text("row.", i, ".least"), least);
    out.numbers(text("row.", i, ".most"), most);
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
std::vector<Term> read_terms(Reader<Scalar>& in) {
  using enum Signal;
  if (in.version() < 3) return {{mean}, {noise}, {estimate}, {estimate, 1}, {estimate, 2}};
  const std::vector<Index> signals = in.wholes("terms.signals");
  std::vector<Term> terms;
  for (const auto [signal, age] : std::views::zip(signals, in.wholes("terms.ages", std::ssize(signals))))
    terms.push_back(
        {static_cast<Signal>(std::min(signal, Term::most)), static_cast<int>(std::min(age, Term::most))});
  return terms;
}

template <class Scalar>
Fitted read_fitted(Reader<Scalar>& in, const std::vector<Level>& levels) {
  FittedTable table{std::make_shared<const chardiff::detail::SharedBands>(read_bands(in)), levels,
                    std::vector<FittedRow>(levels.size()), read_terms(in)};
  const Index bands = table.bands->layout().bands();
  for (std::size_t i = in.has("row.0.bands") ? 0 : 1; i < levels.size(); ++i) {
    const auto values = [&](const char* name, Index rows, Index columns) {
      const Batch<double> matrix = in.template matrix<double>(text("row.", i, name), rows, columns);
      return std::vector<double>(matrix.data(), matrix.data() + matrix.size());
    };
    FittedRow& row = table.rows[i];
    row.weights = values(".bands", bands, std::ssize(table.terms));
    if (i == 0) continue;
    const std::vector<double> range = values(".range", 1, 3);
    row.gates = {range[0], range[1], range[2], values(".gates", 3, Gates::count)};
    if (!in.has(text("row.", i, ".tied"))) continue;
    row.tied = values(".tied", bands, std::ssize(table.terms));
    std::ranges::copy(values(".least", 1, std::ssize(row.least)), row.least.begin());
    std::ranges::copy(values(".most", 1, std::ssize(row.most)), row.most.begin());
  }
  return {std::make_shared<const FittedTable>(std::move(table))};
}

}  // namespace chardiff::detail::records
