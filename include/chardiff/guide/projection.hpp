#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "chardiff/guide/guide.hpp"
#include "chardiff/guide/slice_fit.hpp"
#include "chardiff/guide/texture_map.hpp"
#include "chardiff/sketch/sketch.hpp"

namespace chardiff {

/// The maps of one level, in order: a fixed function of one sample.
template <class Scalar>
struct Correction {
  std::vector<SliceMap<Scalar>> maps{};
  std::vector<TextureTables<Scalar>> texture{};  ///< One for each sweep.

  [[nodiscard]] bool empty() const { return maps.empty() && texture.empty(); }

  void apply(View<Scalar> x) const {
    for (const SliceMap<Scalar>& map : maps) map.apply(x);
    for (const auto& sweep : texture) detail::apply_banks(sweep, 0, sweep.bins->regions_of(x), x);
  }
};

/// Projecting fewer samples than this fits their chance, and wrecks each of them.
inline constexpr Index min_projection_batch = 256;

inline void require_projection_batch(Index count) {
  require(count >= min_projection_batch, "projection needs a batch of at least ", min_projection_batch,
          " samples, got ", count, "; calibrate on a larger batch, and replay that at any size");
}

/// Fails unless the sketch describes what the model generates.
template <class Scalar>
void require_sketch_fits(const Sketch<Scalar>& sketch, const ModelOptions& model) {
  require(model.shape.admits(sketch.shape), "the sketch holds samples of shape ", sketch.shape,
          ", but the model's have shape ", model.shape);
  const auto named = [](const std::string& condition) {
    return condition.empty() ? "no condition" : "'" + condition + "'";
  };
  require(
      sketch.condition == model.condition, "the sketch has ", named(sketch.condition), " but the model has ",
      named(model.condition),
      ", so it would pull samples to the wrong data; sketch that condition, or calibrate without a sketch");
}

struct ProjectOptions {
  /// Pass over the frames that span a whole sample. Where texture maps follow a start from the clusters,
  /// those frames cost time and gain nothing.
  bool leading_only = false;
  Team team{};
  Index first = 0;  ///< With a team, the index of this rank's first row.
};

/// Moves a batch at a level onto the sketch's ChF there, in place, and returns the maps that did it.
template <class Scalar>
Correction<Scalar> project(const Sketch<Scalar>& sketch, Given<View<Scalar>> x, const Level& level,
                           const ProjectOptions& options = {}) {
  const auto& [leading_only, team, first] = options;
  require_size(x, x.rows(), sketch.shape.dimension(), "the batch");
  require_projection_batch(static_cast<Index>(team.total(static_cast<double>(x.rows()))));
  require_finite(x, "the batch", first);
  Correction<Scalar> correction;
  for (const SliceSketch<Scalar>& slices : sketch.slices) {
    if (leading_only && slices.frame->slices() == x.cols()) continue;
    auto map = detail::fit_slices<Scalar>(x, level, slices, sketch.count, team);
    if (map) correction.maps.emplace_back(std::move(*map)).apply(x);
  }
  for (std::size_t sweep = 0; level.sigma == 0 && sweep < sketch.texture.size(); ++sweep) {
    detail::TextureFit<Scalar> fit(x, sketch.texture[sweep], first, team);
    if (sweep == 0 && !fit.differs(sketch.count)) break;
    correction.texture.push_back(fit.match());
  }
  return correction;
}

/// Live projection, as a run's `guide`: projects the batch after every step. It couples the samples and is
/// not validated, so prefer a calibration. The sketch must outlive the run.
template <class Scalar>
struct Projection {
  const Sketch<Scalar>& sketch;
  std::vector<Correction<Scalar>>* record = nullptr;  ///< If set, gets each step's maps.
  bool leading_only = false;                          ///< As in ProjectOptions.

  std::unique_ptr<Guide<Scalar>> operator()(const Setting<Scalar>& setting) const {
    require_sketch_fits(sketch, setting.model.options());
    require_projection_batch(setting.count);
    return std::make_unique<Live>(*this, setting);
  }

 private:
  struct Live;
};

template <class Scalar>
struct Projection<Scalar>::Live : Guide<Scalar> {
  Projection options;
  Setting<Scalar> setting;

  Live(Projection projection, Setting<Scalar> run) : options(projection), setting(std::move(run)) {}

  void apply(View<Scalar> x, const Move& move) override {
    Correction<Scalar> correction =
        project(options.sketch, x, move.to, {options.leading_only, setting.team, setting.first});
    if (options.record) options.record->push_back(std::move(correction));
  }
};

}  // namespace chardiff
