#pragma once

#include <algorithm>
#include <cstdint>

#include "chardiff/core/moments.hpp"
#include "chardiff/core/tuning.hpp"
#include "chardiff/frame/catalogue.hpp"

namespace chardiff::detail {

/// Up to this many values in a sample, a sketch has a slice for each. That takes a kilobyte a value.
inline constexpr Index most_slices = 16384;

/// Good frames for samples like these, given their principal axes, in the order in which to apply them.
template <class Scalar>
Frames<Scalar> choose_frames(ConstView<Scalar> x, const Shape& shape, ConstView<Scalar> principal,
                             std::uint64_t seed = 0) {
  const auto frame = [&](const char* kind, Batch<Scalar> values = {}) {
    return make_frame<Scalar>({kind, std::move(values)}, shape);
  };
  Frames<Scalar> frames;
  const auto add_rotation = [&](Index leading) {
    const Batch<Scalar> turn = random_axes<Scalar>(
        leading, leading, {seed, Purpose::frames, static_cast<std::uint32_t>(frames.size() + 1)});
    frames.push_back(frame("axes", product(turn, PackedMatrix<Scalar>(principal.topRows(leading)))));
  };
  if (Layout::of(shape)) {
    frames.push_back(frame("axes", principal.topRows(std::min<Index>(64, principal.rows()))));
    // Images of a few kinds lie on curves among the leading axes, which no single axis shows.
    for (int i = 0; i < 6 && principal.rows() > 1; ++i)
      add_rotation(std::min<Index>(8 << i % 3, principal.rows()));
    if (x.cols() <= most_slices) frames.insert(frames.end(), {frame("cosine"), frame("coordinates")});
    return frames;
  }
  // A slice that crosses a thin direction pushes samples off the data, further than a later frame can undo.
  const Row variances =
      column_variances<Scalar>(slices_of(AxesFrame<Scalar>(principal), centred(x, column_means(x))));
  const auto thick = principal.topRows(std::max<Index>(1, (variances > tuning::thin * variances[0]).count()));
  const Row inside = thick.colwise().squaredNorm().template cast<double>();
  const bool too_few_to_tell = thick.rows() == principal.rows() || 2 * thick.rows() > x.rows();

  // In few dimensions a rotation adds few slices, and costs next to nothing.
  while (thick.rows() > 1 && std::ssize(frames) < std::clamp<Index>(32 / thick.rows(), 2, 6))
    add_rotation(thick.rows());
  // Sparse data needs the coordinates late, and thin data stays thin only if the principal axes come last.
  if (x.cols() <= most_slices && (too_few_to_tell || (inside * (1 - inside)).maxCoeff() < 1e-3))
    frames.push_back(frame("coordinates"));
  frames.push_back(frame("axes", principal));
  return frames;
}

}  // namespace chardiff::detail
