#pragma once

#include <chrono>
#include <initializer_list>
#include <string>
#include <string_view>

#include "chardiff/core/team.hpp"
#include "chardiff/io/json.hpp"
#include "chardiff/sketch/source.hpp"

namespace cli {

/// One run of a command: the processes that share it, progress on standard error, and the final report on
/// standard output. Under mpirun only the first rank prints and writes files.
class Job {
 public:
  explicit Job(bool json);

  [[nodiscard]] const chardiff::Team& team() const { return team_; }
  [[nodiscard]] bool leads() const { return team_.rank == 0; }

  void progress(std::string_view stage, double share);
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

  /// Returns once every rank has come this far, so that no file appears if any of them fails.
  void wait_for_all() const { (void)team_.total(0); }

  /// Prints the report.
  void finish();

  /// Prints one line, and stops any other ranks. Returns the exit status.
  static int abandon(std::string message, int status);

  /// Has this unfinished file removed if a signal ends the program.
  static void remove_on_signal(const chardiff::io::Path& partial);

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

/// Fails if the output would replace one of the inputs.
void require_distinct(const std::string& out, std::initializer_list<std::string> inputs);

}  // namespace cli
