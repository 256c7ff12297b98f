#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "chardiff/calibrate/judge.hpp"

namespace chardiff::detail {

/// A candidate's model calls and its error, for a Trend.
template <class Scalar>
std::array<double, 2> chart_point(const Candidate<Scalar>& candidate, const Score& score) {
  return {static_cast<double>(Plan(candidate.calibration.sampler, Prediction::clean).calls().size()),
          score.error > 0 ? score.error : score.sliced_w2};
}

/// The last stage of calibration: keeps the best candidate that is no worse than any baseline, and the
/// reasons.
template <class Scalar>
class Contest {
 public:
  Contest(const Judge<Scalar>& judge, const std::vector<Candidate<Scalar>>& baselines)
      : judge_(judge), baselines_(baselines.size()) {
    for (const Candidate<Scalar>& baseline : baselines)
      entries_.push_back({baseline, judge.mark(baseline, judge.run(baseline))});
    for (std::size_t i = 0; i < baselines_; ++i) examine(i);
  }

  /// Judges a candidate, which yields to those before it unless it is clearly better. So does its last map,
  /// to the same run without it.
  void enter(const Candidate<Scalar>& candidate) {
    const std::optional<Candidate<Scalar>> shorter = candidate.without_last_maps();
    Batch<Scalar> ended = judge_.run(shorter ? *shorter : candidate);
    if (shorter) {
      admit(*shorter, ended);
      candidate.calibration.corrections.back().apply(ended);
    }
    admit(candidate, ended);
  }

  /// Lets a baseline compete from this place in the order of preference.
  void enter_baseline(std::size_t index) {
    if (index < baselines_) order_.push_back(index);
  }

  [[nodiscard]] bool decided() const {
    return leader([](const Entry& entry) { return entry.harmless(); }).has_value();
  }

  /// The marks of the winner, and of the best plain sampler.
  [[nodiscard]] std::pair<Marks, Marks> marks() const {
    return {entries_[winner()].marks, entries_[best_plain()].marks};
  }

  [[nodiscard]] Calibration<Scalar> result() const {
    const Entry& best = entries_[winner()];
    const Entry& plain = entries_[best_plain()];
    Calibration<Scalar> calibration = best.candidate.calibration;
    const Verdict kept = calibration.has_maps()
                             ? (best.candidate.shortened ? Verdict::no_last : Verdict::whole)
                         : calibration.sampler.solver.table() != nullptr ? Verdict::fitted
                                                                         : Verdict::plain;
    calibration.validation = {kept, plain.marks, best.marks,
                              best.marks.chance > 0 ? best.marks.chf_chance : 0, plain.candidate.name()};
    for (const Entry& entry : entries_)
      calibration.validation.candidates.push_back(
          {entry.candidate.name(), entry.marks, outcome(entry, best), entry.marks.width});
    add_figures(calibration.validation, best, plain);
    return calibration;
  }

 private:
  struct Entry {
    Candidate<Scalar> candidate;
    Marks marks;
    std::vector<std::string> objections{};  // From each baseline, or empty.

    [[nodiscard]] bool harmless() const {
      return std::ranges::all_of(objections, [](const std::string& each) { return each.empty(); });
    }
  };

  /// The best plain sampler's trend comes first.
  void add_figures(Validation& report, const Entry& best, const Entry& plain) const {
    if (const std::optional<Preview> truth = judge_.long_runs()) report.previews.push_back(*truth);
    report.previews.push_back(best.marks.preview);
    report.previews.back().name = "calibrated: " + best.candidate.name();
    for (const Entry& entry : entries_) {
      if (!entry.candidate.plain()) continue;
      report.trends.insert(&entry == &plain ? report.trends.begin() : report.trends.end(),
                           {entry.candidate.name(), {chart_point(entry.candidate, entry.marks)}});
      if (&entry != &best) report.previews.push_back(entry.marks.preview);
    }
  }

  void admit(const Candidate<Scalar>& candidate, const Batch<Scalar>& ended) {
    // One whose maps came to nothing may have been judged already.
    const auto same = [&](const Entry& entry) { return entry.candidate.name() == candidate.name(); };
    order_.push_back(std::ranges::find_if(entries_, same) - entries_.begin());
    if (order_.back() < entries_.size()) return;
    entries_.push_back({candidate, judge_.mark(candidate, ended)});
    examine(order_.back());
  }

  void examine(std::size_t index) {
    Entry& entry = entries_[index];
    const bool unpaired =
        index == 0 && Plan(entry.candidate.calibration.sampler, Prediction::clean).stochastic();
    for (std::size_t i = 0; i < baselines_; ++i) {
      Entry& plain = entries_[i];
      const auto objection = [&] { return judge_.objection(entry.marks, plain.marks, unpaired); };
      if (!objection() && entry.marks.off_share + entry.marks.switched_share >
                              plain.marks.off_share + plain.marks.switched_share) {
        for (Entry* each : {&entry, &plain}) judge_.look_again(each->candidate, each->marks);
      }
      // A default that is further than the named sampler has often collapsed, and so has no samples off to
      // its credit.
      const bool counts = plain.marks.distance <= entries_[0].marks.distance;
      const std::optional<std::string> found = counts ? objection() : std::nullopt;
      entry.objections.push_back(found ? text(*found, ' ', plain.candidate.name()) : "");
    }
  }

  template <class Admits>
  [[nodiscard]] std::optional<std::size_t> leader(const Admits& admits) const {
    std::optional<std::size_t> best;
    for (const std::size_t index : order_) {
      if (admits(entries_[index]) &&
          (!best || judge_.clearly_better(entries_[index].marks, entries_[*best].marks)))
        best = index;
    }
    return best;
  }

  /// Each baseline may be worse than the other in some measure, and nothing as good as both. Then the winner
  /// need only be as good as the nearer of them.
  [[nodiscard]] std::size_t winner() const {
    const std::size_t nearer = best_plain(baselines_);
    return leader([](const Entry& entry) { return entry.harmless(); })
        .value_or(
            leader([&](const Entry& entry) { return entry.objections[nearer].empty(); }).value_or(nearer));
  }

  [[nodiscard]] std::size_t best_plain(std::optional<std::size_t> among = {}) const {
    std::size_t best = 0;
    for (std::size_t i = 1; i < among.value_or(entries_.size()); ++i) {
      if (entries_[i].candidate.plain() && entries_[i].marks.distance < entries_[best].marks.distance)
        best = i;
    }
    return best;
  }

  [[nodiscard]] std::string outcome(const Entry& entry, const Entry& best) const {
    if (&entry == &best)
      return best.harmless()
                 ? "kept: it does no harm, and nothing else that does none is clearly better"
                 : "kept: nothing is as good as both plain samplers, and this is as good as the nearer";
    for (const std::string& objection : entry.objections) {
      if (!objection.empty()) return "rejected: " + objection;
    }
    return judge_.clearly_better(best.marks, entry.marks) ? "clearly worse than the winner"
                                                          : "the winner is preferred";
  }

  const Judge<Scalar>& judge_;
  std::size_t baselines_;  // The first entries.
  std::vector<Entry> entries_;
  std::vector<std::size_t> order_;  // Of preference.
};

}  // namespace chardiff::detail
