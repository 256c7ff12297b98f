#pragma once

#include <algorithm>
#include <array>
#include <iomanip>
#include <ostream>
#include <string>
#include <vector>

#include "chardiff/calibrate/preview.hpp"
#include "chardiff/core/names.hpp"

// What a calibration says of itself.
namespace chardiff {

/// How a candidate's samples, from noise that nothing was fitted to, compare with the sketch or, if there is
/// none, with the long runs from the same noise. Lower is better in each.
struct Score {
  double chf_distance = 0;  ///< Between the two sets' patches. A vector is its own patch.
  double sliced_w2 = 0;
  double off_share = 0;  ///< The share of samples that the model would move further than any of its own.
  /// Against long runs only: a typical sample's distance from its own, over the data's standard deviation.
  double error = 0;
};

/// What kind of candidate won.
enum class Verdict {
  unchecked,  ///< None was judged.
  whole,      ///< One with maps.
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

/// One candidate's line in the report.
struct Judged {
  std::string name;  ///< What runs: the start, the solver and the maps.
  Score score{};
  std::string outcome{};  ///< Why it won, or why not.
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
  Score before{};       ///< The best plain sampler.
  Score after{};        ///< What was kept.
  double chance = 0;    ///< Against a sketch: the ChF distance that perfect samples would have.
  std::string plain{};  ///< The name of the best plain sampler.
  double worth = 0;     ///< Against long runs: the model calls that a plain sampler needs to do as well.
  std::vector<Judged> candidates{};
  /// What `io::draw_report` shows. A file keeps neither.
  std::vector<Trend> trends{};
  std::vector<Preview> previews{};

  /// Writes the candidates as a table, with why each won or lost.
  friend std::ostream& operator<<(std::ostream& stream, const Validation& report) {
    std::size_t width = 9;
    for (const Judged& each : report.candidates) width = std::max(width, each.name.size());
    const auto line = [&](const std::string& name, const std::string& outcome, const auto&... cells) {
      stream << text(std::left, std::setw(static_cast<int>(width)), name,
                     text(std::setw(11), std::setprecision(3), cells)..., "  ", outcome, '\n');
    };
    line("candidate", "", "sliced W2", "ChF", "off share", report.after.error > 0 ? "error" : "width");
    for (const auto& [name, score, outcome, widened] : report.candidates)
      line(name, outcome, score.sliced_w2, score.chf_distance, score.off_share,
           report.after.error > 0 ? score.error : widened);
    return stream;
  }
};

}  // namespace chardiff
