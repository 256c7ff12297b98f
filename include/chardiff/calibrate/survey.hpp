#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "chardiff/calibrate/budget.hpp"
#include "chardiff/calibrate/meter.hpp"
#include "chardiff/core/fingerprint.hpp"
#include "chardiff/solver/dpmpp.hpp"

namespace chardiff::detail {

/// What both calibrations begin with: a first look at the model, and its long runs.
template <class Scalar>
class Survey {
 public:
  const CalibrateOptions& options;
  const Budget budget;
  Meter<Scalar> meter;
  const Model<Scalar>& model = meter.model();
  double spread = 1;  ///< The data's, roughly.
  double centre = 0;  ///< Its mean value, likewise.

  Survey(const Model<Scalar>& given, const CalibrateOptions& settings, const Budget& sizes)
      : options(settings), budget(sizes), meter(given, settings, sizes.cost) {
    deal(false);
    meter.begin("first look");
    // The grid needs the scale that is being sought, so a guess that was far out is improved. The last run is
    // among these, so a model that has too few conditions fails now.
    for (int look = 0; look < 4; ++look) {
      const Sampler rough{UniPc{}, long_sampler(model.options(), 6, spread).grid};
      const Batch<Scalar> x =
          sample(model, rough, {.count = 6, .seed = seed(), .first = std::max(budget.runs, budget.batch) - 6})
              .samples;
      centre = column_means<Scalar>(x).mean();
      // It names the long runs, so another machine's rounding must not change it.
      const double guess =
          std::exchange(spread, std::exp2(std::round(4 * std::log2(spread_of<Scalar>(x))) / 4));
      if (spread > guess / 8 && spread < 2 * guess) break;  // So few steps lose variance.
    }
  }

  /// Deals the model's conditions out to the runs that follow, so that any stretch of them is spread over the
  /// whole list, which may be sorted. Without a sketch, the last fifth are kept for the check. One or two
  /// would be too narrow a test, so it then has some of the others too.
  void deal(bool checking) {
    const Index all = model.options().conditions;
    auto stride = static_cast<Index>(0.6180339887498949 * static_cast<double>(all));
    while (all > 1 && std::gcd(stride, all) != 1) ++stride;
    const Index unseen = budget.batch > 0 ? 0 : all / 5;
    std::vector<Index> dealt(
        std::min<Index>(checking ? std::max(unseen, std::min<Index>(all, 4)) : all - unseen, 1 << 20));
    for (Index k = 0; k < std::ssize(dealt); ++k) dealt[k] = (checking ? all - 1 - k : k) * stride % all;
    meter.deal(std::move(dealt));
  }

  /// Long runs. Any that the model's memory holds are used, as far as the model still gives their answers.
  LongRuns<Scalar> long_runs(Index count, int steps, Stage stage) {
    meter.begin(stage == Stage::check ? "checking" : "long runs");
    const Sampler sampler = long_sampler(model.options(), steps, spread);
    const Noise noise{stage_seed(options, stage), Purpose::calibration};
    const Index dimension = model.dimension();
    const bool large = count * dimension * (steps + 1) * Index{sizeof(Scalar)} > 1'200'000'000;
    spill_ = large ? std::make_shared<SpillFile>() : nullptr;
    const ModelOptions& own = model.options();
    std::vector<std::vector<Array>> groups;
    for_tiles(count, held_runs(dimension), [&](Index first, Index size) {
      const Array start = kept(noise.batch<Scalar>(size, dimension, first));
      const std::string key = text(own.id, '\n', own.condition, '\n', own.shape, sizeof(Scalar), ' ',
                                   stage_seed(options, stage), ' ', first + size, ' ', steps, ' ', spread);
      std::vector<Array>& parts = groups.emplace_back();
      for (int place = 0;;) {
        const std::string name = text(Fingerprint().add(key).hex(), '.', place);
        parts = {start};
        if (walk_with_memory(sampler, name, first, parts)) return names_.push_back(name);
        if (options.team.agreed(leads() && model.memory().give_up(name)) == 0) ++place;
      }
    });
    return {sampler, std::move(groups)};
  }

  /// Estimates of x0 at high noise, from other noise than the long runs'. They vary along just the coarse
  /// directions that a run settles first. Nothing if the solver is to learn no fixed layout.
  Batch<Scalar> rough_samples() {
    const Index conditions = std::min(model.options().conditions, budget.fitted);
    if (options.any_size || (conditions > 0 && conditions < tuning::many_conditions)) return {};
    // Ten times the spread is about where fitted runs start.
    const Sampler sampler{Dpmpp{}, karras_grid(model.options(), spread, 2, 200, 10)};
    const Index held = held_runs(model.dimension());
    Batch<Scalar> x = Noise{seed(), Purpose::calibration, 1}.batch<Scalar>(
        std::min({Index{256}, 8 * budget.fitted, 4 * held}), model.dimension());
    for_tiles(x.rows(), std::min(budget.fitted, held), [&](Index first, Index size) {
      x.middleRows(first, size) =
          sample(model, sampler, {.start = ConstView<Scalar>(x).slice(first, size)}).samples;
    });
    return x;
  }

  [[nodiscard]] std::uint64_t seed() const { return stage_seed(options, Stage::long_runs); }

  /// Tells the memory that the calibration has succeeded.
  void finish() const {
    for (const std::string& name : names_) {
      if (leads()) model.memory().finish(name);
    }
  }

 private:
  using Array = typename Memory<Scalar>::Array;

  [[nodiscard]] bool leads() const { return options.team.rank == 0; }

  [[nodiscard]] Array kept(Batch<Scalar> values) const {
    return std::make_shared<const Kept<Scalar>>(std::move(values), spill_);
  }

  /// What the first rank's memory holds.
  [[nodiscard]] Array find(const std::string& name, int step, Index rows) const {
    Array found = leads() ? model.memory().find(name, step) : nullptr;
    if (options.team.agreed(found && found->rows() == rows && found->cols() == model.dimension()) == 0)
      return nullptr;
    if (options.team.size == 1 && (found->spilled() || !spill_)) return found;
    Batch<Scalar> all = leads() ? found->all() : Batch<Scalar>::Zero(rows, model.dimension());
    share_rows<Scalar>(all, options.team);
    return kept(std::move(all));
  }

  /// Adds each step's estimates to the noise in `parts`. A model can change at a few levels or under a few
  /// prompts alone, so each step that was kept is asked again for one quarter of the runs in turn, and the
  /// last for them all. Returns false if an answer differs.
  bool walk_with_memory(const Sampler& sampler, const std::string& name, Index first_run,
                        std::vector<Array>& parts) const {
    Batch<Scalar> x = static_cast<Scalar>(sampler.grid.start_scale) * parts[0]->all();
    Batch<Scalar> clean(x.rows(), x.cols());
    Array old = find(name, 0, x.rows());
    for (Stepper<Scalar> run(sampler); !run.done(); run.advance(x, clean)) {
      const Level level = run.prepare(x);
      const int step = run.step_index();
      const Array next = old && step + 1 < sampler.grid.steps() ? find(name, step + 1, x.rows()) : nullptr;
      if (old) clean = old->all();
      // The quarters are always asked apart, as a network's rounding may depend on its batch.
      for (Index quarter = 0; quarter < 4; ++quarter) {
        const Index first = quarter * x.rows() / 4;
        const Index size = (quarter + 1) * x.rows() / 4 - first;
        if (size == 0 || (next && quarter != step % 4)) continue;
        const Batch<Scalar> fresh =
            model.denoise(ConstView<Scalar>(x).slice(first, size), {level, first_run + first});
        if (!old) {
          clean.middleRows(first, size) = fresh;
        } else if ((fresh - clean.middleRows(first, size)).rowwise().norm().maxCoeff() >
                   1e-3 * spread * std::sqrt(x.cols())) {
          return false;
        }
      }
      parts.push_back(old ? old : kept(clean));
      if (!old && leads()) model.memory().keep(name, step, parts.back());
      old = next;
    }
    return true;
  }

  std::vector<std::string> names_;
  std::shared_ptr<SpillFile> spill_;  // For the runs that are being made, if they are large.
};

}  // namespace chardiff::detail
