#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "chardiff/calibrate/calibration.hpp"
#include "chardiff/io/drawing/chart.hpp"

namespace chardiff {

namespace detail {

/// Each run's samples under its name, all on the scale of the first run.
inline io::Picture preview_sheet(const std::vector<Preview>& previews) {
  const Batch<float>& first = previews[0].rows;
  const float most = largest(first.data(), first.size());
  const float scale = most > 0 && (most < 0.5F || most > 1.5F) ? most : 1;  // Pixels are shown as they are.
  std::vector<io::Picture> panels;
  for (const Preview& each : previews) {
    io::Picture label(std::max<Index>(320, 13 * std::ssize(each.name)), static_cast<Index>(Pen::line_height));
    Pen{label}.write(0, 2, each.name);
    panels.push_back(io::Picture::column(
        {label, each.layout ? io::tile_sheet<float>(Batch<float>(each.rows / scale), *each.layout, 8)
                            : io::scatter_plot<float>(each.rows, first, 320)},
        0));
  }
  return previews[0].layout ? io::Picture::column(panels) : io::Picture::row(panels);
}

inline io::Picture with_margin(const io::Picture& picture) {
  const io::Picture dot(1, 1);
  return io::Picture::column({dot, io::Picture::row({dot, picture, dot}), dot});
}

}  // namespace detail

namespace io {

/// Shows whether a calibration helped: labelled rows of samples from the same noise, and error against model
/// calls beside the plain samplers'. One that was read from a file has no samples. Needs the target
/// chardiff::data.
template <class Scalar>
Picture draw_report(const Calibration<Scalar>& calibration) {
  const Validation& report = calibration.validation;
  require(!report.candidates.empty(), "the calibration was not checked, so it has no report to draw");
  const bool paired = report.after.error > 0;
  const auto error = [&](const Score& score) { return paired ? score.error : score.sliced_w2; };
  const auto calls = static_cast<double>(Plan(calibration.sampler, Prediction::clean).calls().size());
  std::vector<detail::Series> all{{"calibrated", {{calls, error(report.after)}}}};
  for (const Trend& trend : report.trends) all.push_back({trend.name, trend.points});
  if (report.trends.empty()) all.push_back({report.plain, {{calls, error(report.before)}}});
  const Picture chart =
      detail::chart(paired ? "Distance from the long run" : "Sliced W2 from the target", all);
  if (report.previews.empty()) return detail::with_margin(chart);
  const Picture sheet = detail::preview_sheet(report.previews);
  return detail::with_margin(report.previews[0].layout ? Picture::row({sheet, chart})
                                                       : Picture::column({sheet, chart}));
}

}  // namespace io
}  // namespace chardiff
