#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "chardiff/io/drawing/pen.hpp"

namespace chardiff::detail {

struct Series {
  std::string name;
  std::vector<std::array<double, 2>> points;  ///< Model calls, and an error.
};

/// Errors against model calls, on logarithmic axes, with a legend below. The first series is drawn last.
inline io::Picture chart(const std::string& title, const std::vector<Series>& all) {
  constexpr double left = 90;
  constexpr double right = 580;
  constexpr double top = 40;
  constexpr double bottom = 340;
  constexpr std::array<io::Picture::Colour, 4> colours{
      {{213, 94, 0}, {0, 114, 178}, {0, 158, 115}, {120, 120, 120}}};
  const auto held = [](double error) { return std::isnan(error) ? 1e12 : std::clamp(error, 1e-12, 1e12); };
  std::set<double> calls;
  std::set<double> errors;
  for (const Series& series : all) {
    for (const auto& [count, error] : series.points) {
      calls.insert(count);
      errors.insert(held(error));
    }
  }
  const auto share = [](double value, const std::set<double>& among) {
    return std::log(1.5 * value / *among.begin()) / std::log(2.25 * *among.rbegin() / *among.begin());
  };
  const auto x = [&](double count) { return std::lerp(left, right, share(count, calls)); };
  const auto y = [&](double error) { return std::lerp(bottom, top, share(held(error), errors)); };

  io::Picture picture(640, static_cast<Index>(bottom + Pen::line_height * (3.0 + all.size())));
  const Pen ink{picture};
  const Pen faint{picture, {228, 228, 228}};
  ink.write(left, 0, title);
  ink.write((left + right) / 2, bottom + 32, "model calls", 0.5);
  for (const double count : calls) {
    faint.line(x(count), top, x(count), bottom);
    ink.write(x(count), bottom + 8, text(count), 0.5);
  }
  double last = bottom + Pen::line_height;
  for (int k = 0; k < 3 * 24; ++k) {
    const double tick = std::array{1, 2, 5}[k % 3] * std::pow(10, static_cast<int>(k / 3 - 12));
    if (y(tick) > std::min(bottom, last - Pen::line_height) || y(tick) < top) continue;
    last = y(tick);
    faint.line(left, last, right, last);
    ink.write(left - 8, last - 8, text(tick), 1);
  }
  for (std::size_t k = all.size(); k-- > 0;) {
    const Pen pen{picture, colours[k % colours.size()]};
    const auto& points = all[k].points;
    for (std::size_t i = 0; i < points.size(); ++i) {
      pen.dot(x(points[i][0]), y(points[i][1]), 5);
      if (i > 0) pen.line(x(points[i - 1][0]), y(points[i - 1][1]), x(points[i][0]), y(points[i][1]));
    }
    const double line = bottom + Pen::line_height * (3.0 + k);
    pen.dot(14, line + 8, 5);
    ink.write(28, line, all[k].name);
  }
  return picture;
}

}  // namespace chardiff::detail
