#pragma once

#include <png.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <mdspan>
#include <string>
#include <vector>

#include "chardiff/core/finite.hpp"
#include "chardiff/core/layout.hpp"
#include "chardiff/io/bytes/file.hpp"

namespace chardiff::io {

/// An RGB picture, white to begin with. Needs the target chardiff::png.
class Picture {
 public:
  using Colour = std::array<std::uint8_t, 3>;
  static constexpr Index max_pixels = Index{1} << 27;

  Picture(Index width, Index height) : width_(width), height_(height) {
    require(width > 0 && height > 0 && width <= max_pixels / height, "a picture cannot be ", width, " x ",
            height, " pixels");
    pixels_.resize(width * height, {255, 255, 255});
  }

  [[nodiscard]] Index width() const { return width_; }
  [[nodiscard]] Index height() const { return height_; }
  Colour& at(Index x, Index y) { return pixels_[y * width_ + x]; }

  /// Pictures from left to right, with a gap between them.
  static Picture row(const std::vector<Picture>& panels, Index gap = 12) { return joined(panels, gap, true); }

  /// The same from top to bottom.
  static Picture column(const std::vector<Picture>& panels, Index gap = 12) {
    return joined(panels, gap, false);
  }

  /// The bytes of a PNG file.
  [[nodiscard]] std::string png() const {
    png_image image{};
    image.version = PNG_IMAGE_VERSION;
    image.width = static_cast<png_uint_32>(width_);
    image.height = static_cast<png_uint_32>(height_);
    image.format = PNG_FORMAT_RGB;
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    std::string bytes(size, '\0');
    require(png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels_.data(), 0, nullptr) != 0,
            "the PNG could not be encoded: ", image.message);
    bytes.resize(size);
    return bytes;
  }

  void save(const Path& path) const {
    OutputFile file(path);
    file.write(png());
    file.commit();
  }

 private:
  static Picture joined(const std::vector<Picture>& panels, Index gap, bool across) {
    Index length = -gap;
    Index breadth = 0;
    for (const Picture& panel : panels) {
      length += (across ? panel.width_ : panel.height_) + gap;
      breadth = std::max(breadth, across ? panel.height_ : panel.width_);
    }
    Picture all(across ? length : breadth, across ? breadth : length);
    Index from = 0;
    for (const Picture& panel : panels) {
      for (Index y = 0; y < panel.height_; ++y)
        std::copy_n(&panel.pixels_[y * panel.width_], panel.width_,
                    across ? &all.at(from, y) : &all.at(0, from + y));
      from += (across ? panel.width_ : panel.height_) + gap;
    }
    return all;
  }

  Index width_;
  Index height_;
  std::vector<Colour> pixels_;
};

/// The first two coordinates of x, on equal axes that hold all but the outermost 0.1% of `framing`.
template <class Scalar>
Picture scatter_plot(ConstView<Scalar> x, Given<ConstView<Scalar>> framing, Index side = 480) {
  require(std::min(x.cols(), framing.cols()) >= 2 && framing.rows() > 0,
          "a scatter plot needs samples with two coordinates");
  require_finite(x, "a sample");
  require_finite(framing, "a sample");
  std::array<double, 2> centre{};
  double span = 1e-12;
  for (const int axis : {0, 1}) {
    std::vector<Scalar> values(framing.col(axis).begin(), framing.col(axis).end());
    std::sort(values.begin(), values.end());
    const double low = values[values.size() / 1000];
    const double high = values[values.size() - 1 - values.size() / 1000];
    centre[axis] = (low + high) / 2;
    span = std::max(span, 1.25 * (high - low));
  }
  Picture picture(side, side);
  const double ink = std::clamp(40 / std::sqrt(static_cast<double>(x.rows())), 0.02, 0.9);
  const auto pixels = static_cast<double>(side - 1);
  for (Index i = 0; i < x.rows(); ++i) {
    const double across = (0.5 + (x(i, 0) - centre[0]) / span) * pixels;
    const double down = (0.5 - (x(i, 1) - centre[1]) / span) * pixels;
    if (!(across >= 0 && across < pixels && down >= 0 && down < pixels)) continue;
    for (Index dot = 0; dot < 4; ++dot) {
      Picture::Colour& colour =
          picture.at(static_cast<Index>(across) + dot % 2, static_cast<Index>(down) + dot / 2);
      constexpr std::array<double, 3> blue{20, 60, 140};
      for (std::size_t c = 0; c < 3; ++c)
        colour[c] = static_cast<std::uint8_t>(std::lerp(colour[c], blue[c], ink));
    }
  }
  return picture;
}

/// Images with values in [-1, 1], in rows of `columns` (by default a square). Three or more channels show
/// the first three as colour; fewer show the first as grey. Small images are enlarged.
template <class Scalar>
Picture tile_sheet(ConstView<Scalar> x, const Layout& layout, Index columns = 0) {
  require_size(x, std::max<Index>(1, x.rows()), layout.dimension(), "the batch of images");
  require_finite(x, "an image");
  if (columns < 1) columns = static_cast<Index>(std::ceil(std::sqrt(static_cast<double>(x.rows()))));
  const Index zoom = std::clamp<Index>(640 / (columns * layout.width), 1, 4);
  const Index across = zoom * layout.width + 2;
  const Index down = zoom * layout.height + 2;
  const std::mdspan images(x.data(), x.rows(), layout.channels, layout.height, layout.width);
  Picture picture(columns * across - 2, detail::divide_up(x.rows(), columns) * down - 2);
  for (Index i = 0; i < x.rows(); ++i) {
    for (Index dot = 0; dot < (across - 2) * (down - 2); ++dot) {
      const Index row = dot / (across - 2);
      const Index column = dot % (across - 2);
      for (Index c = 0; c < 3; ++c) {
        const double value = images[i, layout.channels >= 3 ? c : 0, row / zoom, column / zoom];
        picture.at(i % columns * across + column, i / columns * down + row)[c] =
            static_cast<std::uint8_t>(std::lround(127.5 * (std::clamp(value, -1.0, 1.0) + 1)));
      }
    }
  }
  return picture;
}

}  // namespace chardiff::io
