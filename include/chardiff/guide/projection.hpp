#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "chardiff/core/samples.hpp"
#include "chardiff/guide/guide.hpp"
#include "chardiff/guide/slice_fit.hpp"
#include "chardiff/guide/texture_map.hpp"
#include "chardiff/sketch/sketch.hpp"

namespace chardiff {

/// The maps of one level, in order: a fixed function of one sample.
template <class Scalar>
struct Correction {
  std::vector<detail::SliceMap<Scalar>> maps{};
  std::vector<detail::TextureTables<Scalar>> texture{};  ///< One for each sweep.

  [[nodiscard]] bool empty() const { return maps.empty() && texture.empty(); }

  void apply(View<Scalar> x) const {
    for (const detail::SliceMap<Scalar>& map : maps) map.apply(x);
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
          ", but the model's have shape ", model.shape,
          looks_channels_last(model.shape)
              ? "; a sketch puts channels first, unless it is given the model's shape (shape=, or --shape)"
              : likely_cause(sketch.shape, model.shape));
  const auto named = [](const std::string& condition) {
    return condition.empty() ? "no condition" : "'" + condition + "'";
  };
  require(
      sketch.condition == model.condition, "the sketch has ", named(sketch.condition), " but the model has ",
      named(model.condition),
      ", so it would pull samples to the wrong data; sketch that condition, or calibrate without a sketch");
}

namespace detail {

/// Whether a run that ends at this level is meant to give samples, as Stable Diffusion's DDIM is, and not a
/// state for another run to finish.
inline bool all_but_clean(const Level& end, double spread) {
  return end.ratio() <= 0.1 * std::min(1.0, spread);
}

}  // namespace detail

struct ProjectOptions {
  Team team{};
  Index first = 0;               ///< With a team, the index of this rank's first row.
  std::function<void()> tick{};  ///< Called between the parts of the work. It may throw to stop it.
};

/// Moves a batch at a level onto the sketch's ChF there, in place, and returns the maps that did it.
template <class Scalar>
Correction<Scalar> project(const Sketch<Scalar>& sketch, Given<View<Scalar>> x, const Level& level,
                           const ProjectOptions& options = {}) {
  const auto& [team, first, tick] = options;
  require_size(x, x.rows(), sketch.shape.dimension(), "the batch");
  require_projection_batch(static_cast<Index>(team.total(static_cast<double>(x.rows()))));
  require_finite(x, "the batch", first);
  Correction<Scalar> correction;
  for (const detail::SliceSketch<Scalar>& slices : sketch.slices) {
    if (tick) tick();
    auto map = detail::fit_slices<Scalar>(x, level, slices, sketch.count, team);
    if (map) correction.maps.emplace_back(std::move(*map)).apply(x);
  }
  for (std::size_t sweep = 0; level.sigma == 0 && sweep < sketch.texture.size(); ++sweep) {
    detail::TextureFit<Scalar> fit(x, sketch.texture[sweep], first, team);
    if (sweep == 0 && !fit.differs(sketch.count)) break;
    correction.texture.push_back(fit.match(tick));
  }
  return correction;
}

/// Live projection, as a run's `guide`: projects the batch after every step. It couples the samples and is
/// not validated, so prefer a calibration. The sketch must outlive the run.
template <class Scalar>
struct Projection {
  const Sketch<Scalar>& sketch;
  std::vector<Correction<Scalar>>* record = nullptr;  ///< If set, gets each step's maps.
  std::function<void()> tick{};                       ///< As in ProjectOptions.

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

  Live(Projection projection, Setting<Scalar> run)
      : options(std::move(projection)), setting(std::move(run)) {}

  void apply(View<Scalar> x, const Move& move) override {
    const bool sample =
        move.remaining() == 1 && detail::all_but_clean(move.to, options.sketch.profile.spread());
    Correction<Scalar> correction =
        project(options.sketch, x, sample ? Level{} : move.to, {setting.team, setting.first, options.tick});
    if (options.record) options.record->push_back(std::move(correction));
  }
};

}  // namespace chardiff
