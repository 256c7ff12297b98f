#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "chardiff/frame/choose.hpp"
#include "chardiff/sketch/copies.hpp"
#include "chardiff/sketch/profile.hpp"
#include "chardiff/sketch/slices.hpp"
#include "chardiff/sketch/source.hpp"
#include "chardiff/sketch/texture_sketcher.hpp"

namespace chardiff {

/// What calibration needs to know of a data set. It holds no sample, and does not grow with their number.
template <class Scalar>
struct Sketch {
  Shape shape;
  /// What the data is conditioned on, in the words of `ModelOptions::condition`. Empty for a whole data set.
  std::string condition;
  Index count = 0;  ///< The samples behind the statistics: not copies, and not held out.
  std::vector<detail::SliceSketch<Scalar>> slices;
  Clusters<Scalar> clusters;
  std::vector<detail::TextureTables<Scalar>> texture;  ///< One for each sweep. Empty for vectors.
  detail::Profile<Scalar> profile;

  static constexpr Index min_samples = 64;
};

template <class Scalar>
struct SketchOptions {
  /// In the order in which to apply them. By default they are chosen from the data and its shape, and for
  /// images and signals local texture is measured too.
  Frames<Scalar> frames{};
  std::string condition{};
  std::uint64_t seed = 0;
  Reporter reporter{};
  Team team{};  ///< Every rank passes the same source, reads its share, and gets the whole sketch.
  bool independent = false;  ///< Whether equal rows are separate draws, which all count, rather than copies.
};

/// Sketches a data set in four passes: copies, frames, moments, ChF. Up to a quarter of the samples are held
/// out to choose the frames, so that no slice is measured on the samples that chose it.
template <class Scalar>
Sketch<Scalar> make_sketch(const Source<Scalar>& given, const Given<SketchOptions<Scalar>>& options = {}) {
  constexpr Index least = Sketch<Scalar>::min_samples;
  const Shape& shape = given.shape;
  const Index dimension = shape.dimension();
  const Team& team = options.team;
  const auto tick = [&] {
    if (options.reporter) options.reporter("frames", 0.99);
  };
  require(given.count >= least, "a sketch needs at least ", least, " samples, got ", given.count);
  for (const FramePointer<Scalar>& frame : options.frames) {
    require(frame && frame->dimension() == dimension, "a frame does not fit samples of shape ", shape);
    check_frame(*frame);
  }
  const Source<Scalar> source =
      options.independent ? given : detail::without_copies(given, least, options.reporter);
  const detail::SplitSource<Scalar> data(
      source, std::min(source.count / 4, std::clamp<Index>((Index{1} << 24) / dimension, 64, 4096)),
      options.reporter);
  Batch<Scalar> few = data.held_out();
  require(few.cwiseAbs().maxCoeff() < 1e15, "the data is too large to sketch: it reaches ",
          few.cwiseAbs().maxCoeff());

  const std::optional<Layout> layout = Layout::of(shape);
  // Each axis is stored up to twelve times, and these keep the whole under 64 MB.
  const Index affordable = (dimension <= detail::most_slices ? Index{3} << 20 : Index{7} << 17) / dimension;
  const Batch<Scalar> principal = detail::crowd_axes(
      few, std::clamp<Index>(affordable, 1, std::min<Index>(dimension, layout ? 128 : 256)), options.seed);
  tick();
  std::vector<detail::SliceSketcher<Scalar>> sketchers;
  for (const auto& frame : options.frames.empty()
                               ? detail::choose_frames<Scalar>(few, shape, principal, options.seed)
                               : options.frames) {
    sketchers.emplace_back(frame, few);
  }
  detail::Profiler<Scalar> profiler(shape, few, data.kept(), options.seed);
  detail::ClusterSketcher<Scalar> span(principal.topRows(std::min<Index>(128, principal.rows())),
                                       detail::column_means<Scalar>(few), data.kept());
  data.pass("moments", team, [&](ConstView<Scalar> x, Index first) {
    for (auto& sketcher : sketchers) sketcher.add(x);
    profiler.add(x, first);
    span.add(x, first);
  });
  for (auto& sketcher : sketchers) sketcher.end_moments(team);
  auto [clusters, y] = span.finish(team);

  std::optional<detail::TextureSketcher<Scalar>> texture;
  if (options.frames.empty() && layout && detail::TextureBins<Scalar>::suits(*layout))
    texture.emplace(*layout, clusters, y, few);
  data.pass("characteristic function", team, [&](ConstView<Scalar> x, Index /*first*/) {
    for (auto& sketcher : sketchers) sketcher.add(x);
    if (texture) texture->add(x);
  });

  Sketch<Scalar> sketch{shape, options.condition,    data.kept(), {}, std::move(clusters),
                        {},    profiler.finish(team)};
  for (auto& sketcher : sketchers) sketch.slices.push_back(sketcher.finish(team));
  if (texture) sketch.texture = texture->finish(team);
  return sketch;
}

/// The same for samples in memory. Give the shape of one sample if they are images or signals.
template <Rows Matrix, class Scalar = typename Matrix::Scalar>
Sketch<Scalar> make_sketch(const Matrix& x, const Shape& shape = {},
                           const Given<SketchOptions<Scalar>>& options = {}) {
  return make_sketch(Source<Scalar>::of(x, shape), options);
}

}  // namespace chardiff
