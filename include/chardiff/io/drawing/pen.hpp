#pragma once

#include <stb/stb_easy_font.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "chardiff/io/picture.hpp"

namespace chardiff::detail {

/// Draws in one colour on a picture. What falls outside is left out.
struct Pen {
  static constexpr double zoom = 2;  ///< Of the letters.
  static constexpr double line_height = 12 * zoom;

  io::Picture& picture;
  io::Picture::Colour colour{40, 40, 40};

  void box(double left, double top, double right, double bottom) const {
    const auto within = [](double at, Index side) { return std::lround(std::clamp<double>(at, 0, side)); };
    for (Index y = within(top, picture.height()); y < within(bottom, picture.height()); ++y) {
      for (Index x = within(left, picture.width()); x < within(right, picture.width()); ++x)
        picture.at(x, y) = colour;
    }
  }

  void dot(double x, double y, double radius) const { box(x - radius, y - radius, x + radius, y + radius); }

  void line(double x, double y, double to_x, double to_y) const {
    for (int k = 0; k <= 512; ++k) dot(std::lerp(x, to_x, k / 512.0), std::lerp(y, to_y, k / 512.0), 1);
  }

  /// The share `before` of the text's width lies left of x.
  void write(double x, double top, std::string words, double before = 0) const {
    std::replace_if(words.begin(), words.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
    x -= before * zoom * stb_easy_font_width(words.data());
    std::vector<std::array<float, 16>> boxes(32 * words.size());  // Four corners of x, y, z and a colour.
    boxes.resize(
        stb_easy_font_print(0, 0, words.data(), nullptr, boxes.data(), static_cast<int>(64 * boxes.size())));
    for (const auto& at : boxes)
      box(x + zoom * at[0], top + zoom * at[1], x + zoom * at[8], top + zoom * at[9]);
  }
};

}  // namespace chardiff::detail
