#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "chardiff/calibrate/candidates.hpp"
#include "chardiff/calibrate/critic.hpp"
#include "chardiff/metric/wasserstein.hpp"

namespace chardiff::detail {

/// A Score, with what it takes to compare two.
struct Marks : Score {
  double distance = 0;  ///< What must not rise: the squared sliced W2, or against long runs the pairs' loss.
  double chance = 0;    ///< How much of `distance` is the judge's own sampling error.
  double caution = 0;   ///< How much more of a gain in it the sketch's own error might explain.
  double chf_chance = 0;
  double excess = 0;          ///< The mean logarithm of the factor by which samples are off.
  double switched_share = 0;  ///< The share that end on another picture than their long runs.
  double width = 0;           ///< See Judged.
  double rank = 0;            ///< The other measures in one, to choose among candidates that do no harm.
  Index count = 0;
  Preview preview{};
};

/// The third stage of calibration: runs each candidate on the same fresh noise, and measures its samples both
/// as a set and one by one.
template <class Scalar>
class Judge {
 public:
  explicit Judge(References<Scalar>& references)
      : references_(references),
        model_(references.model),
        seed_(stage_seed(references.options, Stage::judge)),
        runs_(judged_runs(references)),
        critic_(references) {}

  /// The last states of a candidate. In round 0 it starts from the noise of any held-out long runs.
  [[nodiscard]] Batch<Scalar> run(const Candidate<Scalar>& candidate, std::uint64_t round = 0) const {
    Sampler sampler = candidate.calibration.sampler;
    sampler.grid.end_scale = 1;
    references_.meter.begin("judging", runs_.count * (sampler.grid.steps() + 1));
    if (round == 0 && !references_.sketch) return references_.study().run(sampler, runs_);
    const bool part_way = candidate.calibration.part_way;
    return sample(model_, sampler,
                  {.count = runs_.count,
                   .seed = seed_ + round,
                   .first = runs_.first,
                   .from = part_way ? references_.study().long_runs.samples(runs_) : ConstView<Scalar>(),
                   .guide = candidate.calibration.guide()})
        .samples;
  }

  /// The marks of a candidate whose run ended in these states.
  [[nodiscard]] Marks mark(const Candidate<Scalar>& candidate, const Batch<Scalar>& ended) const {
    const Grid& grid = candidate.calibration.sampler.grid;
    const Batch<Scalar> x = finished(ended, grid);
    Marks marks = references_.sketch ? against_sketch(x, candidate.uses_sketch())
                                     : against_long_runs(ended, grid.levels.back());
    marks.preview = Preview::of<Scalar>(candidate.name(), model_.options().shape, x);
    const double typical = count_off(marks, x);
    // Against long runs, the pairs' loss already sees all that these do.
    if (!references_.sketch) return marks;
    marks.rank += std::pow(marks.off_share / tuning::rare, 2);
    marks.width = typical;
    return marks;
  }

  /// The samples that every candidate aims at, if each has its own.
  [[nodiscard]] std::optional<Preview> long_runs() const {
    if (references_.sketch) return std::nullopt;
    return Preview::of<Scalar>("the long run", model_.options().shape,
                               references_.study().long_runs.samples(runs_));
  }

  /// Counts those that are off among more samples, if there were too few to tell a rare fault from chance.
  void look_again(const Candidate<Scalar>& candidate, Marks& marks) const {
    for (std::uint64_t round = 1; round < 8 && marks.count < std::min<Index>(512, 8 * runs_.count); ++round)
      count_off(marks, finished(run(candidate, round), candidate.calibration.sampler.grid));
  }

  /// Why a candidate may be worse than a plain sampler, or nothing if it is not. A named solver that draws
  /// noise of its own is `unpaired`, and has the benefit of the doubt.
  [[nodiscard]] static std::optional<std::string> objection(const Marks& own, const Marks& plain,
                                                            bool unpaired) {
    const auto beyond_chance = [&](double mine, double theirs) {
      return mine - theirs > 2 * std::sqrt((mine + theirs) / static_cast<double>(own.count));
    };
    // A blurred or collapsed run has no samples off, but it is on the wrong picture, and that counts for no
    // less.
    const double spared = std::max(0.0, plain.switched_share - own.switched_share);
    const double chf_gain = (plain.chf_distance - own.chf_distance) / (tuning::doubt * own.chf_chance);
    // Caution is for a plain sampler that may have nothing wrong with it.
    if (own.distance + (chf_gain > tuning::doubt ? 0 : own.caution) >
        plain.distance + (unpaired ? tuning::doubt : 1) * own.chance)
      return own.error > 0                     ? "it ends further from the long runs than"
             : own.sliced_w2 > plain.sliced_w2 ? "its sliced W2 is higher than that of"
                                               : "the sketch's own error could explain its gain over";
    // Better texture does not make up for samples that are further off, both one by one and as a set.
    if (own.error > plain.error && own.sliced_w2 > plain.sliced_w2)
      return "its error and its sliced W2 are both higher than those of";
    if (chf_gain < -1) return "its ChF distance is higher than that of";
    if (beyond_chance(own.off_share, plain.off_share + tuning::rare + spared))
      return "more of its samples are off than those of";
    if (beyond_chance(own.excess, plain.excess + std::min(plain.excess, tuning::rare) + spared))
      return "its samples are further off than those of";
    return std::nullopt;
  }

  /// Whether a candidate is so much better that it should displace a preferred one.
  [[nodiscard]] static bool clearly_better(const Marks& own, const Marks& other) {
    // Truer widths do not make up for samples that have left their modes.
    const double counted = std::abs(own.off_share - other.off_share) <= tuning::rare ? 1 : 0;
    const auto whole = [&](const Marks& marks) {
      return marks.rank + counted * std::pow(marks.width / tuning::width_unit, 2);
    };
    return whole(own) + (own.chance > 0 ? 2 : 0) < tuning::clear_gain * whole(other);
  }

 private:
  static Runs judged_runs(References<Scalar>& references) {
    if (!references.sketch) return references.study().held_out;
    // Under several conditions, only the whole batch is the mix that the sketch stands for.
    if (references.conditions > 0) return {0, references.batch};
    const Index dimension = references.model.dimension();
    const Index enough =
        std::min(references.batch, std::clamp<Index>((Index{1} << 21) / dimension, 1024, 32768));
    return {0, std::max(enough, std::min<Index>(8192, (Index{1} << 17) / dimension))};
  }

  /// Takes more samples into the share that is off. Returns the error of their typical displacement.
  double count_off(Marks& marks, ConstView<Scalar> x) const {
    const auto [factors, typical] = critic_(x, runs_.first);
    for (const double factor : factors) {
      const double share = 1 / static_cast<double>(++marks.count);
      marks.off_share = std::lerp(marks.off_share, factor > 1 ? 1 : 0, share);
      marks.excess = std::lerp(marks.excess, std::log(std::max(1.0, factor)), share);
    }
    return typical;
  }

  /// A run's samples. One that stops early is finished as a long run would be.
  [[nodiscard]] Batch<Scalar> finished(const Batch<Scalar>& x, const Grid& grid) const {
    const Level& end = grid.levels.back();
    if (all_but_clean(end, references_.spread)) return static_cast<Scalar>(grid.end_scale) * x;
    Sampler rest = references_.long_run();
    std::erase_if(rest.grid.levels, [&](const Level& level) { return level.ratio() > 0.99 * end.ratio(); });
    rest.grid.levels.insert(rest.grid.levels.begin(), end);
    return walk<Scalar>(model_, rest, x, {.first = runs_.first}).samples;
  }

  [[nodiscard]] Marks against_sketch(ConstView<Scalar> x, bool uses_sketch) const {
    const Profile<Scalar>& target = references_.target();
    const Profile<Scalar> own = profile_like(target, references_.sketch->shape, x);
    Marks marks{{own.chf_distance(target), std::sqrt(own.squared_w2(target))}};
    const double sketch_error = target.w2_chance(target.count);
    marks.distance = own.squared_w2(target);
    if (uses_sketch && &target == &references_.sketch->profile) {
      // Fitting a sketch's own error looks like a gain of twice that error. It may be more, the fewer the
      // directions that it averages over.
      marks.distance += 2 * sketch_error;
      marks.caution = (tuning::doubt - 2) * std::sqrt(target.concentration(x.cols())) * sketch_error;
    }
    marks.chance = target.w2_chance(x.rows()) + 1e-12 * std::pow(references_.spread, 2) + 1e-300;
    marks.chf_chance = target.chf_chance(x.rows());
    marks.rank = marks.distance / (marks.chance + sketch_error) + marks.chf_distance / marks.chf_chance;
    return marks;
  }

  [[nodiscard]] Marks against_long_runs(ConstView<Scalar> x, const Level& end) const {
    const Study<Scalar>& study = references_.study();
    const Batch<Scalar> targets = study.long_runs.states(end, runs_);
    const std::vector<Gap> gaps = study.gaps(x, end, runs_);
    Marks marks{{study.grain(x, end, runs_), sliced_wasserstein(x, targets, Profile<Scalar>::directions)}};
    const double share = 1 / static_cast<double>(gaps.size());
    for (const Gap& gap : gaps) {
      marks.switched_share += gap.square > tuning::other_picture * tuning::other_picture ? share : 0;
      marks.chf_chance += share * share * gap.texture;
    }
    marks.error = mean_error(gaps);
    marks.chf_chance += 1e-12;
    marks.rank = marks.distance = mean_loss(gaps);
    return marks;
  }

  References<Scalar>& references_;
  const Model<Scalar>& model_;
  std::uint64_t seed_;
  Runs runs_;
  Critic<Scalar> critic_;
};

}  // namespace chardiff::detail
