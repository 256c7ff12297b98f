#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <ostream>
#include <string>
#include <vector>

#include "chardiff/calibrate/preview.hpp"
#include "chardiff/core/names.hpp"

// What a calibration says of itself.
namespace chardiff {

/// How samples from noise that nothing was fitted to compare with the sketch or, if there is none, with
/// accurate runs from the same noise. Lower is better in each.
struct Score {
  double chf_distance = 0;  ///< Between the two sets' patches. A vector is its own patch.
  double sliced_w2 = 0;
  /// Against a sketch, the share of samples that the model would move further than any of its own. Otherwise
  /// the share that end on another picture, half the data's spread away.
  double off_share = 0;
  /// Without a sketch: the root mean square distance from the accurate runs, over the data's spread.
  double error = 0;
};

/// What was kept.
enum class Verdict {
  unchecked,  ///< Nothing was checked.
  whole,      ///< A sampler with maps.
  no_last,    ///< One with maps after every step but the last.
  plain,      ///< A plain solver with no maps.
  fitted,     ///< The fitted solver with no maps.
};

inline Names<Verdict> verdict_names() {
  return {"verdict",
          {{"unchecked", Verdict::unchecked},
           {"all maps", Verdict::whole},
           {"all but the last level", Verdict::no_last},
           {"no maps", Verdict::plain},
           {"fitted solver", Verdict::fitted}}};
}

/// A sampler's line in the report.
struct Judged {
  std::string name;  ///< What runs: the start, the solver and the maps.
  Score score{};
  std::string outcome{};  ///< Why it was kept, or why not.
  /// Against a sketch only: about the relative error in the width of the modes. Negative is too narrow.
  double width = 0;
};

/// A plain sampler's error at one or more numbers of model calls: against long runs a Score's `error`, and
/// otherwise its `sliced_w2`.
struct Trend {
  std::string name;
  std::vector<std::array<double, 2>> points;  ///< The calls, and the error.
};

struct Validation {
  Verdict kept = Verdict::unchecked;
  Score before{};          ///< The plain sampler.
  Score after{};           ///< What was kept.
  double chance = 0;       ///< Against a sketch: the ChF distance that perfect samples would have.
  std::string plain{};     ///< The name of the plain sampler.
  double worth = 0;        ///< Without a sketch: the model calls that the plain sampler needs to do as well.
  bool at_least = false;   ///< Whether it may need more than `worth`, which is the most that was tried.
  std::string unfitted{};  ///< Why there was nothing to fit, if so.
  std::vector<Judged> candidates{};  ///< The plain sampler, and the calibrated one.
  /// What `io::draw_report` shows. A file keeps neither.
  std::vector<Trend> trends{};
  std::vector<Preview> previews{};

  /// Writes the samplers as a table, with which was kept and why.
  friend std::ostream& operator<<(std::ostream& stream, const Validation& report) {
    if (!report.unfitted.empty()) return stream << "The plain sampler was kept: " << report.unfitted << ".\n";
    std::size_t width = 9;
    for (const Judged& each : report.candidates) width = std::max(width, each.name.size());
    const auto line = [&](const std::string& name, const std::string& outcome, const auto&... cells) {
      stream << text(std::left, std::setw(static_cast<int>(width)), name,
                     text(std::setw(11), std::setprecision(3), cells)..., "  ", outcome, '\n');
    };
    line("sampler", "", "sliced W2", "ChF", "off share", report.after.error > 0 ? "error" : "width");
    for (const auto& [name, score, outcome, widened] : report.candidates)
      line(name, outcome, score.sliced_w2, score.chf_distance, score.off_share,
           report.after.error > 0 ? score.error : widened);
    if (report.worth > 0)
      stream << text("It is worth ", report.at_least ? "at least " : "about ", std::round(report.worth),
                     " plain calls.\n");
    return stream;
  }
};

}  // namespace chardiff
