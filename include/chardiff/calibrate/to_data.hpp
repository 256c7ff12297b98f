#pragma once

#include <Eigen/Cholesky>
#include <cmath>
#include <string>
#include <utility>

#include "chardiff/calibrate/critic.hpp"
#include "chardiff/calibrate/data.hpp"
#include "chardiff/calibrate/to_long_runs.hpp"

namespace chardiff::detail {

/// Unit noise in antithetic pairs, whitened if there are enough of them, so that the maps learn less chance.
template <class Scalar>
Batch<Scalar> balanced_noise(Index count, Index dimension, std::uint64_t seed) {
  Batch<Scalar> z(count, dimension);
  for_parts(count, 256, [&](Index from, Index size) {
    const Batch<Scalar> pairs =
        Noise{seed, Purpose::calibration}.batch<Scalar>(divide_up(size, 2), dimension, from / 2);
    for (Index i = 0; i < size; ++i) z.row(from + i) = Scalar(i % 2 == 0 ? 1 : -1) * pairs.row(i / 2);
  });
  if (count < 4 * dimension || dimension > 1024) return z;
  using Square = Matrix<Wide<Scalar>>;
  const Eigen::LLT<Square> factors(mean_outer_product<Scalar>(z, z));
  const Square inverse = factors.matrixU().solve(Square::Identity(dimension, dimension));
  return product(z, PackedMatrix<Scalar>(inverse));
}

/// Calibration with a sketch: a sampler, maps that move its samples to the data, and their check.
template <class Scalar>
class ToData {
 public:
  ToData(Survey<Scalar>& survey, const Sketch<Scalar>& sketch, const RunOutline& outline)
      : survey_(survey),
        model_(survey.model),
        sketch_(sketch),
        outline_(outline),
        runs_(survey.long_runs(survey.budget.runs, survey.budget.long_steps, Stage::long_runs)),
        samples_(runs_.samples(runs_.all())),
        match_(model_, sketch, samples_, stage_seed(survey.options, Stage::start)),
        critic_(model_, samples_, survey.spread, match_.miss, stage_seed(survey.options, Stage::check)) {
    if (survey.options.validate) match_.require_related(runs_.grid().levels.end()[-2].ratio());
  }

  /// What the maps will follow: a start from the clusters if it may have one, or else the named solver or a
  /// fitted one.
  [[nodiscard]] Calibration<Scalar> sampler() const {
    const ModelOptions& model = model_.options();
    // The clusters know nothing of a sample's own condition, and late in a run it is too late to honour it.
    const bool open = survey_.options.start && !outline_.grid && model.conditions == 0 && match_.informative;
    const std::optional<Level> first = open ? match_.start_level() : std::nullopt;
    Calibration<Scalar> calibration = bare<Scalar>(model, outline_, plain_sampler(model, outline_));
    if (first) calibration.clusters = sketch_.clusters;
    if (first && !outline_.solver && model.shape.size() > 1) {
      // Fresh noise washes out the texture that the clusters got wrong.
      const double spread = sketch_.profile.spread();
      calibration.sampler = {
          Dpmpp{.eta = std::clamp(outline_.steps / tuning::steps_per_renewal, 1.0, 2.0)},
          karras_grid(model, spread, outline_.steps, first->ratio() / spread, tuning::early_end)};
    } else if (first || (outline_.steps <= max_fitted_steps && !(outline_.solver && outline_.grid))) {
      const bool fits = !first && !outline_.solver;
      Study<Scalar> study(model_, runs_, survey_.budget.fitted,
                          fits ? survey_.rough_samples() : Batch<Scalar>(), survey_.seed());
      study.few = study.runs.head(survey_.budget.few(outline_.steps));
      study.part_way = first.has_value();
      calibration.sampler = fits ? fit_solver(survey_, study, outline_)
                                 : placed_solver(study, outline_, first ? &*first : nullptr);
    }
    return calibration;
  }

  /// Runs one batch, projecting it onto the sketch after every step, and keeps the maps. No model call can
  /// mend what the last do, so those go if they push samples off the model's modes.
  [[nodiscard]] Calibration<Scalar> with_maps(Calibration<Scalar> calibration) const {
    if (!match_.informative && calibration.sampler.solver.table()) return calibration;
    survey_.meter.begin("maps");
    const Index count = survey_.budget.batch;
    const std::uint64_t seed = stage_seed(survey_.options, Stage::maps);
    Batch<Scalar> x = balanced_noise<Scalar>(count, model_.dimension(), seed);
    // The first coordinate picks the cluster, and even quantiles give each cluster exactly its share.
    for (Index i = 0; calibration.clusters && i < count; ++i)
      x(i, 0) =
          static_cast<Scalar>(Noise::normal((static_cast<double>(i) + 0.5) / static_cast<double>(count)));
    calibration.start(x);
    calibration.any_condition = false;
    const Grid& grid = calibration.sampler.grid;
    Stepper<Scalar> stepper(calibration.sampler, {.seed = seed});
    for (int step = 0; step < grid.steps(); ++step) {
      stepper.step(x, model_);
      const bool last = stepper.done() && all_but_clean(grid.levels.back(), sketch_.profile.spread());
      const ConstView<Scalar> some = ConstView<Scalar>(x).slice(0, std::min(count, survey_.budget.checked));
      const double before = last && some.rows() > 0 ? critic_(some).harm : -1;
      calibration.corrections[step] = project(sketch_, x, last ? Level{} : grid.levels[step + 1],
                                              {.tick = [&] { survey_.meter.tick(); }});
      if (before >= 0 && critic_.more_off(critic_(some).harm, before, some.rows()))
        calibration.corrections[step] = {};
    }
    return calibration;
  }

  /// It is kept unless it is worse than the plain sampler, by more than chance, in one of three measures.
  [[nodiscard]] Calibration<Scalar> checked(const Calibration<Scalar>& calibration) const {
    survey_.meter.begin("checking");
    const auto plain_run = [&](const RunOutline& outline) {
      return run(bare<Scalar>(model_.options(), outline, plain_sampler(model_.options(), outline)));
    };
    const Trial<Scalar> ours = run(calibration);
    const Trial<Scalar> plain = plain_run(outline_);
    const Index count = ours.samples.rows();
    const double chance = target().chf_chance(count);
    const double chf_gain = (plain.score.chf_distance - ours.score.chf_distance) / (tuning::doubt * chance);
    // Fitting a sketch's own error looks like a gain of twice that error. It may be more, the fewer the
    // directions that it averages over, which matters if the plain sampler may have nothing wrong with it.
    const double caution = chf_gain > tuning::doubt
                               ? 0
                               : (tuning::doubt - 2) * std::sqrt(target().concentration(model_.dimension()));
    const bool sketched = match_.informative && (calibration.has_maps() || calibration.clusters);
    const double flattery = sketched ? (2 + caution) * target().w2_chance(target().count) : 0;
    const bool further = std::pow(ours.score.sliced_w2, 2) + flattery >
                         std::pow(plain.score.sliced_w2, 2) + target().w2_chance(count);
    // A run that has collapsed onto its modes has no sample off them, but many in the wrong place.
    const double misplaced = std::pow(plain.score.sliced_w2 / survey_.spread, 2) -
                             std::pow(ours.score.sliced_w2 / survey_.spread, 2);
    const double traded = std::clamp(misplaced, 0.0, tuning::tradable);
    const bool more_off = critic_.more_off(ours.harm, plain.harm + traded, count) ||
                          critic_.more_off(ours.score.off_share, plain.score.off_share + traded, count);
    Calibration<Scalar> kept = keep_better(ours, plain, outline_,
                                           further         ? "its sliced W2 is not clearly lower"
                                           : chf_gain < -1 ? "its ChF distance is higher"
                                           : more_off      ? "its samples are further off their modes"
                                                           : "");
    kept.validation.chance = chance;
    for (const int factor : {2, 4}) {
      if (!survey_.options.chart) break;
      RunOutline longer(factor * outline_.steps);
      longer.solver = outline_.solver;
      const Trial<Scalar> trial = plain_run(longer);
      kept.validation.trends[0].points.push_back(
          {calls_of(trial.calibration.sampler), trial.score.sliced_w2});
    }
    return kept;
  }

 private:
  [[nodiscard]] const Profile<Scalar>& target() const {
    return match_.informative ? sketch_.profile : match_.own;
  }

  /// A run that stops early is finished as a long run would be.
  [[nodiscard]] Trial<Scalar> run(const Calibration<Scalar>& calibration) const {
    const SampleOptions<Scalar> fresh{.count = survey_.budget.checked,
                                      .seed = stage_seed(survey_.options, Stage::check),
                                      .guide = calibration.guide()};
    Batch<Scalar> x = sample(model_, calibration.sampler, fresh).samples;
    const Grid& grid = calibration.sampler.grid;
    if (const Level& end = grid.levels.back(); !all_but_clean(end, survey_.spread)) {
      Sampler rest{UniPc{.points = 3}, runs_.grid()};
      std::erase_if(rest.grid.levels, [&](const Level& level) { return level.ratio() > 0.99 * end.ratio(); });
      rest.grid.levels.insert(rest.grid.levels.begin(), end);
      x = walk<Scalar>(model_, rest, x / static_cast<Scalar>(grid.end_scale), {}).samples;
    }
    const Profile<Scalar> own = profile_like(target(), sketch_.shape, x);
    const auto [off_share, harm, width] = critic_(x);
    return {calibration,
            std::move(x),
            {own.chf_distance(target()), std::sqrt(own.squared_w2(target())), off_share},
            width,
            harm};
  }

  Survey<Scalar>& survey_;
  const Model<Scalar>& model_;
  const Sketch<Scalar>& sketch_;
  const RunOutline& outline_;
  LongRuns<Scalar> runs_;
  Batch<Scalar> samples_;
  DataMatch<Scalar> match_;
  Critic<Scalar> critic_;
};

}  // namespace chardiff::detail
