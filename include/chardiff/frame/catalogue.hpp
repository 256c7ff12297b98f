#pragma once

#include <functional>
#include <memory>

#include "chardiff/core/layout.hpp"
#include "chardiff/frame/axes.hpp"
#include "chardiff/frame/coordinates.hpp"

#ifdef CHARDIFF_WITH_FFT
#include "chardiff/frame/cosine.hpp"
#endif

namespace chardiff {

/// Makes a frame again from its record, for samples of a shape.
template <class Scalar>
using FrameMaker = std::function<FramePointer<Scalar>(FrameRecord<Scalar>, const Shape&)>;

/// Makes the library's own frames. To read files that hold frames of your own, pass a FrameMaker that
/// handles those and calls this for the rest.
template <class Scalar>
FramePointer<Scalar> make_frame(FrameRecord<Scalar> record, const Shape& shape) {
  if (record.kind == AxesFrame<Scalar>::kind)
    return std::make_shared<AxesFrame<Scalar>>(std::move(record.values));
  if (record.kind == CoordinateFrame<Scalar>::kind) return std::make_shared<CoordinateFrame<Scalar>>(shape);
#ifdef CHARDIFF_WITH_FFT
  if (record.kind == fft::CosineFrame<Scalar>::kind) return std::make_shared<fft::CosineFrame<Scalar>>(shape);
#endif
  require(record.kind != "cosine",
          "images and signals need the cosine frame: link the CMake target chardiff::fft");
  fail("the frame '", record.kind, "' is unknown");
}

}  // namespace chardiff
