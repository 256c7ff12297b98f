#pragma once

#include <algorithm>
#include <functional>
#include <memory>

#include "chardiff/frame/axes.hpp"
#include "chardiff/frame/coordinates.hpp"
#include "chardiff/frame/folded_cosine.hpp"

#ifdef CHARDIFF_WITH_FFT
#include "chardiff/frame/long_cosine.hpp"
#endif

namespace chardiff {

namespace detail {

template <class Scalar>
FramePointer<Scalar> make_cosine_frame(const Shape& shape) {
  const Layout layout = Layout::of(shape).value_or(Layout{1, 1, shape.dimension()});
  using Folded = FoldedCosineFrame<Scalar>;
  const Index side = std::max(layout.height, layout.width);
  const bool folds = Folded::folds(layout.height) && Folded::folds(layout.width);
  if (side <= CosineFrame<Scalar>::max_side && !folds) return std::make_shared<CosineFrame<Scalar>>(layout);
  if (side <= Folded::max_side) return std::make_shared<Folded>(layout);
#ifdef CHARDIFF_WITH_FFT
  return std::make_shared<fft::LongCosineFrame<Scalar>>(layout);
#else
  fail("samples of shape ", shape, " have a side over ", Folded::max_side,
       ", and so need FFTW: link the CMake target chardiff::fft");
#endif
}

}  // namespace detail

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
  if (record.kind == CosineFrame<Scalar>::kind) return detail::make_cosine_frame<Scalar>(shape);
  fail("the frame '", record.kind, "' is not one of the library's; to read it, pass a FrameMaker");
}

}  // namespace chardiff
