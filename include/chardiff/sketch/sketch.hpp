#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "chardiff/chf/ecf.hpp"
#include "chardiff/chf/frequencies.hpp"
#include "chardiff/frame/choose.hpp"
#include "chardiff/sketch/cluster_sketcher.hpp"
#include "chardiff/sketch/slices.hpp"
#include "chardiff/sketch/source.hpp"
#include "chardiff/sketch/texture_sketcher.hpp"

namespace chardiff {

/// What projection needs to know of a data set. Its size does not grow with the number of samples.
template <class Scalar>
struct Sketch {
  Shape shape;
  /// What the data is conditioned on, in the words of `ModelOptions::condition`. Empty for a whole data set.
  std::string condition;
  Index count = 0;  ///< The samples behind the statistics: those that were not held out.
  std::vector<SliceSketch<Scalar>> slices;
  Clusters<Scalar> clusters;
  std::vector<TextureTables<Scalar>> texture;  ///< One for each sweep. Empty for vectors.

  // For validation alone: nothing is fitted to these.
  Batch<Scalar> frequencies;  ///< One in each row.
  ChfValues chf;              ///< The data's, at those.
  Batch<Scalar> held_out;     ///< Samples of the data, as they are.

  static constexpr Index min_samples = 64;

  /// The slices along the data's principal axes or, among frames of the caller's own, the last.
  [[nodiscard]] const SliceSketch<Scalar>& principal() const {
    const auto found = std::find_if(slices.rbegin(), slices.rend(), [&](const SliceSketch<Scalar>& one) {
      const FrameRecord<Scalar> record = one.frame->record();
      return record.kind == AxesFrame<Scalar>::kind && record.values.row(0) == clusters.parts().span.row(0);
    });
    return found == slices.rend() ? slices.back() : *found;
  }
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
};

/// Sketches a data set in three passes: frames, moments, ChF. Up to a quarter of the samples are held out.
/// They choose the frames, so that no slice is measured on the samples that chose it, and later validate.
template <class Scalar>
Sketch<Scalar> make_sketch(const Source<Scalar>& source, const Given<SketchOptions<Scalar>>& options = {}) {
  const Index dimension = source.shape.dimension();
  const Team& team = options.team;
  require(source.count >= Sketch<Scalar>::min_samples, "a sketch needs at least ",
          Sketch<Scalar>::min_samples, " samples, got ", source.count);
  for (const FramePointer<Scalar>& frame : options.frames) {
    require(frame && frame->dimension() == dimension, "a frame does not fit samples of shape ", source.shape);
    check_frame(*frame);
  }
  const auto rows_within = [&](int log_values) {
    return std::max<Index>(64, (Index{1} << log_values) / dimension);
  };
  const detail::SplitSource<Scalar> data(source, std::min({source.count / 4, Index{4096}, rows_within(24)}),
                                         options.reporter);
  const Batch<Scalar> few = data.held_out();
  require(few.cwiseAbs().maxCoeff() < 1e15, "the data is too large to sketch: it reaches ",
          few.cwiseAbs().maxCoeff());

  const std::optional<Layout> layout = Layout::of(source.shape);
  const Batch<Scalar> principal =
      principal_axes<Scalar>(few, std::min<Index>(dimension, layout ? 128 : 256), options.seed);
  std::vector<detail::SliceSketcher<Scalar>> sketchers;
  for (const auto& frame : options.frames.empty()
                               ? choose_frames<Scalar>(few, source.shape, principal, options.seed)
                               : options.frames) {
    sketchers.emplace_back(frame, few);
  }
  Ecf<Scalar> chf(2 * fitted_frequencies<Scalar>(few, 256, {options.seed, Purpose::validation}));
  detail::ClusterSketcher<Scalar> span(principal.topRows(std::min<Index>(128, dimension)),
                                       detail::column_means<Scalar>(few), data.kept());
  data.pass("moments", team, [&](ConstView<Scalar> x, Index first) {
    for (auto& sketcher : sketchers) sketcher.add(x);
    chf.add(x);
    span.add(x, first);
  });
  for (auto& sketcher : sketchers) sketcher.end_moments(team);
  auto [clusters, y] = span.finish(team);

  std::optional<detail::TextureSketcher<Scalar>> texture;
  if (options.frames.empty() && layout && TextureBins<Scalar>::suits(*layout))
    texture.emplace(*layout, clusters, y, few);
  data.pass("characteristic function", team, [&](ConstView<Scalar> x, Index /*first*/) {
    for (auto& sketcher : sketchers) sketcher.add(x);
    if (texture) texture->add(x);
  });

  Sketch<Scalar> sketch{source.shape,
                        options.condition,
                        data.kept(),
                        {},
                        std::move(clusters),
                        {},
                        chf.frequencies(),
                        chf.merge(team).values(),
                        detail::thinned<Scalar>(few, rows_within(21))};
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
