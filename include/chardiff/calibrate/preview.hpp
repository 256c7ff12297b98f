#pragma once

#include <algorithm>
#include <mdspan>
#include <optional>
#include <string>
#include <utility>

#include "chardiff/core/layout.hpp"
#include "chardiff/core/parallel.hpp"
#include "chardiff/core/volume.hpp"

namespace chardiff {

/// The first few samples of a run, cut down to what a picture can show.
struct Preview {
  std::string name;
  std::optional<Layout> layout;  ///< Of each row, as an image. Without one, a row is a point in the plane.
  Batch<float> rows;

  /// Of vectors, the first two coordinates. Of anything else, up to three channels of the first frame, with
  /// sides of at most 96. A signal is shown as a stripe.
  template <class Scalar>
  static Preview of(std::string name, const Shape& shape, ConstView<Scalar> x) {
    if (shape.size() == 1) {
      Batch<float> points(std::min<Index>(x.rows(), 2048), 2);
      // Single numbers are spread out by their index.
      detail::for_entries(points.rows(), 2, [&](Index i, Index j) {
        points(i, j) = j < x.cols() ? static_cast<float>(x(i, j)) : static_cast<float>(i % 16) / 64;
      });
      return {std::move(name), std::nullopt, std::move(points)};
    }
    const Volume whole = Volume::of(shape);
    const Layout part{whole.channels >= 3 ? 3 : 1, whole.height <= 4 ? 24 : std::min<Index>(whole.height, 96),
                      std::min<Index>(whole.width, 96)};
    Batch<float> images(std::min<Index>(x.rows(), 8), part.dimension());
    const std::mdspan videos(x.data(), x.rows(), whole.channels, whole.frames, whole.height, whole.width);
    detail::for_entries(images.rows(), images.cols(), [&](Index i, Index j) {
      const Index row = j / part.width % part.height * whole.height / part.height;
      const Index column = j % part.width * whole.width / part.width;
      images(i, j) = static_cast<float>(videos[i, j / part.pixels(), 0, row, column]);
    });
    return {std::move(name), part, std::move(images)};
  }
};

}  // namespace chardiff
