#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "chardiff/calibrate/maps.hpp"
#include "chardiff/calibrate/start.hpp"
#include "chardiff/fit/refine.hpp"

namespace chardiff::detail {

/// A calibration that has yet to be judged.
template <class Scalar>
struct Candidate {
  Calibration<Scalar> calibration;
  std::string solver;      ///< In words, with its grid.
  bool shortened = false;  ///< Whether its last maps were taken off.

  [[nodiscard]] bool uses_sketch() const { return calibration.clusters || calibration.has_maps(); }
  [[nodiscard]] bool plain() const { return !uses_sketch() && calibration.sampler.solver.table() == nullptr; }

  /// Made from what it holds, so that the report says what runs.
  [[nodiscard]] std::string name() const {
    std::string all = (calibration.clusters ? "clusters, " : "") + solver;
    if (!calibration.has_maps()) return all;
    return all + (shortened                                        ? ", maps but the last"
                  : calibration.corrections.back().texture.empty() ? ", maps"
                                                                   : ", maps, texture");
  }

  /// Nothing if it has none. No later model call can mend what those do.
  [[nodiscard]] std::optional<Candidate> without_last_maps() const {
    if (calibration.corrections.back().empty()) return std::nullopt;
    Candidate other = *this;
    other.calibration.corrections.back() = {};
    other.shortened = true;
    return other;
  }
};

/// The second stage of calibration: makes the candidates that suit an outline.
template <class Scalar>
class Proposer {
 public:
  using Candidates = std::vector<Candidate<Scalar>>;

  Proposer(References<Scalar>& references, const RunOutline& outline)
      : references_(references), model_(references.model), options_(references.options), outline_(outline) {}

  /// Whether the run goes from noise to clean data. Any other has no stand-in on another grid.
  [[nodiscard]] bool is_whole() const { return !outline_.part_way && ends_clean(); }

  /// The plain samplers that the result must not be worse than: the one that was named, and the default.
  [[nodiscard]] Candidates baselines() const {
    Candidates all;
    const std::optional<Sampler> named = named_sampler(model_, outline_);
    if (named) all.push_back(candidate(*named, text(name_of(named->solver), ", as named")));
    if (named && (!options_.replace || !is_whole())) return all;
    const Sampler usual = default_sampler(model_.options(), outline_.steps);
    if (!named || !(named->solver == usual.solver && named->grid == usual.grid))
      all.push_back(candidate(usual, text(name_of(usual.solver), ", the default")));
    return all;
  }

  /// The candidates in order of preference. Unjudged, the first is the result, and no other is made.
  Candidates propose() {
    if (!references_.sketch) {
      Candidates all{fitted()};
      if (options_.validate && !outline_.solver) all.insert(all.begin(), best_plain());
      return all;
    }
    Candidates all = from_clusters();
    const auto wanted = [&] { return options_.validate || all.empty(); };
    if (outline_.solver || outline_.steps > max_fitted_steps) {
      if (wanted())
        all.push_back(
            with_maps(outline_.grid || outline_.steps > max_fitted_steps ? baselines()[0] : best_plain()));
    } else if (wanted()) {
      const Candidate<Scalar> solver = fitted();
      all.push_back(with_maps(solver));
      // Without data the aim is the long run itself, which a solver alone follows under any prompt.
      if (wanted()) all.insert(references_.has_data() ? all.end() : all.begin(), solver);
    }
    return all;
  }

  /// What may stand in for a named solver that has lost to the default. It has no start and no maps, which
  /// would harm a loop that goes on running the named one.
  Candidates replacements() {
    if (!references_.sketch || !outline_.solver || outline_.steps > max_fitted_steps) return {};
    return {fitted()};
  }

  /// Set once `propose` has looked for the best plain sampler.
  [[nodiscard]] const std::optional<PlainSearch<Scalar>>& search() const { return search_; }

  [[nodiscard]] Candidate<Scalar> candidate(Sampler sampler, std::string name) const {
    const int steps = sampler.grid.steps();
    return {{.model = model_.options(),
             .sampler = std::move(sampler),
             .corrections = std::vector<Correction<Scalar>>(steps),
             .part_way = outline_.part_way},
            std::move(name)};
  }

 private:
  [[nodiscard]] bool ends_clean() const {
    return !outline_.grid || all_but_clean(outline_.grid->levels.back(), references_.spread);
  }

  Candidate<Scalar> with_maps(Candidate<Scalar> base) {
    base.calibration = detail::with_maps(std::move(base.calibration), references_);
    return base;
  }

  Candidate<Scalar> best_plain() {
    const Study<Scalar>& study = references_.study();
    const Runs runs = study.fitting.head(std::clamp<Index>(study.fitting.count / 3, 4, 12));
    references_.meter.begin("plain samplers", PlainSearch<Scalar>::trials * runs.count * outline_.steps);
    search_.emplace(study, outline_.steps, outline_.solver, outline_.grid, runs);
    return candidate(search_->best(), search_->name());
  }

  Candidate<Scalar> fitted() {
    const Study<Scalar>& study = references_.study();
    const int steps = outline_.steps;
    const bool start = options_.start && !outline_.solver && !outline_.part_way;
    const bool chooses = !outline_.grid || (outline_.part_way && ends_clean());
    const Runs few = study.fitting.head(std::max<Index>(12, study.fitting.count / 3));
    references_.meter.begin("fitting",
                            (few.count * (chooses ? level_trials : 0) + study.fitting.count) * steps);
    const Grid grid = chooses
                          ? choose_levels(study, steps, start, references_.conditions > 0, few, outline_.grid)
                          : *outline_.grid;
    const Regression regression = regress(study, grid, start, study.fitting);
    references_.meter.begin("refining",
                            Effort::stages * (2 * study.fitting.count + study.held_out.count) * steps);
    return candidate(
        fitted_sampler(options_.refine ? refine(study, regression, grid) : regression.table, grid),
        "fitted solver");
  }

  Candidates from_clusters() {
    // The clusters know nothing of a sample's own condition, and late in a run it is too late to honour it.
    if (outline_.grid || references_.conditions > 0) return {};
    references_.meter.begin("start", 13 * 256);
    const std::optional<double> high = start_level(references_);
    if (!high) return {};
    const auto from = [&](const Sampler& sampler, const std::string& name = {}) {
      Candidate<Scalar> start = candidate(sampler, name.empty() ? name_of(sampler.solver) : name);
      start.calibration.clusters = references_.sketch->clusters;
      return with_maps(std::move(start));
    };
    Candidates all;
    // Fresh noise washes out what the clusters got wrong, but too few steps of it leave modes too narrow.
    if (!outline_.solver)
      all.push_back(from({Dpmpp{.eta = std::clamp(outline_.steps / tuning::steps_per_renewal, 1.0, 2.0)},
                          karras_grid(model_.options(), references_.sketch->profile.spread(), outline_.steps,
                                      *high, tuning::early_end)},
                         "dpmpp-2m-sde"));
    if (options_.validate || all.empty())
      all.push_back(from(sampler_from(references_.study(), outline_, *high)));
    return all;
  }

  References<Scalar>& references_;
  const Model<Scalar>& model_;
  const CalibrateOptions& options_;
  const RunOutline& outline_;
  std::optional<PlainSearch<Scalar>> search_;
};

}  // namespace chardiff::detail
