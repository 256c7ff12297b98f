// Calibration against the plain samplers, on random settings whose truth is known.

#include "support/sweep.hpp"

#include <algorithm>
#include <cstdio>
#include <map>
#include <print>

#include "parts.hpp"

bool sweep(std::size_t settings) {
  using namespace testing::sweep;
  std::map<std::string, std::vector<Outcome>> groups;
  int harmed = 0;
  for (std::uint32_t seed = 2000; seed < 2000 + settings; ++seed) {
    const Case setting(seed);
    const Outcome outcome =
        within([&] { return run(setting, setting.target.shape.dimension() > 24 ? 4096 : 16384); }, seed, ", ",
               setting.name);
    const bool worse = outcome.w2_ratio() > 1.05 || outcome.per_sample_ratio() > 1.05;
    harmed += worse ? 1 : 0;
    if (worse || outcome.precision_ratio() > 1.05) {
      std::println(
          "{}, {}: {}. Sliced W2 {:.3g} against {:.3g}, off {:.3f} against {:.3f}, error {:.3g} against "
          "{:.3g}\n{}",
          worse ? "Worse" : "Less precise", seed, setting.name, outcome.ours.w2, outcome.plain.w2,
          outcome.ours.off, outcome.plain.off, outcome.ours.errors.mean(), outcome.plain.errors.mean(),
          text(outcome.report));
      std::fflush(stdout);
    }
    groups[setting.sketched > 0             ? "The data"
           : outcome.report.after.error > 0 ? "Long runs"
                                            : "Nothing: the sampler was named"]
        .push_back(outcome);
  }
  std::println(
      "| Target | Settings | Worst ratio, sliced W2 | Worst ratio, per sample | With room to gain | Of "
      "those, halved |\n|---|---|---|---|---|---|");
  for (const auto& [name, outcomes] : groups) {
    double w2 = 0;
    double each = 0;
    int room = 0;
    int halved = 0;
    for (const Outcome& outcome : outcomes) {
      w2 = std::max(w2, outcome.w2_ratio());
      each = std::max(each, outcome.per_sample_ratio());
      if (outcome.plain.w2 < 4 * outcome.floor) continue;
      ++room;
      halved += outcome.ours.w2 < outcome.plain.w2 / 2 ? 1 : 0;
    }
    std::println("| {} | {} | {:.2f} | {:.2f} | {} | {} |", name, outcomes.size(), w2, each, room, halved);
  }
  return harmed == 0;
}
