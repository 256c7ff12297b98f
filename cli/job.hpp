#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "chardiff/calibrate/report.hpp"
#include "chardiff/core/team.hpp"
#include "chardiff/io/bytes/file.hpp"
#include "chardiff/io/bytes/json_writer.hpp"
#include "chardiff/precompiled.hpp"
#include "chardiff/sketch/source.hpp"
#include "options.hpp"

namespace cli {

/// One run of a command: the processes that share it, progress on standard error, and the final report on
/// standard output. Under mpirun only the first rank prints and writes files.
class Job {
 public:
  /// Fails if the ranks were not all given these arguments.
  Job(bool json, const std::vector<std::string>& arguments);

  [[nodiscard]] const chardiff::Team& team() const { return team_; }
  [[nodiscard]] bool leads() const { return team_.rank == 0; }

  /// On a terminal, one with a `total` is shown at once.
  void progress(std::string_view stage, double share, std::string_view total = {});
  chardiff::Reporter reporter() {
    return [this](std::string_view stage, double share) { progress(stage, share); };
  }

  /// Adds a field to the report.
  template <class Value>
  Job& report(std::string_view key, const Value& value) {
    object_.add(key, value);
    lines_ += chardiff::text(key, ": ", std::boolalpha, value, '\n');
    return *this;
  }

  /// Adds a calibration's candidates: an object for each, or a table.
  void report_candidates(const chardiff::Validation& validation);

  /// Fails now, rather than after the work, if the output cannot be written or would replace an input.
  void require_writable(const std::string& out, const std::vector<std::string>& inputs) const;

  /// Has the first rank call `write` with the output file, once every rank has come this far, so that no file
  /// appears if any of them fails.
  template <class Write>
  void save(const std::string& out, const Write& write) const {
    (void)team_.total(0);
    if (!leads()) return;
    chardiff::io::OutputFile file(out);
    remove_if_cut_short(file.partial());
    write(file);
  }

  /// Prints the report.
  void finish();

  /// Prints one line, and stops any other ranks. Returns the exit status.
  static int abandon(std::string message, int status);

  /// Has this unfinished file removed if the program ends without running destructors.
  static void remove_if_cut_short(const chardiff::io::Path& partial);

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

  bool json_;
  chardiff::Team team_;
  Clock::time_point start_ = Clock::now();
  double shown_at_ = 0;
  chardiff::io::JsonWriter object_;
  std::string lines_;
};

/// The files that a model and its conditions are read from, with some others.
std::vector<std::string> input_files(const ModelOptions& model, std::vector<std::string> others);

}  // namespace cli
