#pragma once

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <iostream>
#include <string>
#include <string_view>

#include "chardiff/io/json.hpp"

namespace cli {

/// The signal that asked us to stop, or 0.
inline volatile std::sig_atomic_t interruption = 0;

/// Progress on standard error and the final report on standard output.
class Console {
 public:
  explicit Console(bool json) : json_(json) {}
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear(); }

  /// Also the point at which an interrupted run stops, so that its partial file is removed.
  void progress(std::string_view stage, double share) {
    chardiff::require(interruption == 0, "interrupted");
    // A log gets a line now and then, and a quick run none, so that an error stands alone.
    if (seconds() < shown_at_ + (terminal_ ? 0.1 : 10)) return;
    shown_at_ = seconds();
    std::cerr << (terminal_ ? "\r\033[K" : "") << stage << ' ' << static_cast<int>(100 * share) << '%'
              << (terminal_ ? "" : "\n") << std::flush;
  }

  /// Adds a field to the report.
  template <class Value>
  Console& report(std::string_view key, const Value& value) {
    object_.add(key, value);
    lines_ += chardiff::text(key, ": ", std::boolalpha, value, '\n');
    return *this;
  }

  void finish() {
    report("seconds", seconds());
    clear();
    std::cout << (json_ ? object_.finish() + '\n' : lines_) << std::flush;
  }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

  void clear() const {
    if (terminal_ && shown_at_ > 0) std::cerr << "\r\033[K" << std::flush;
  }

  bool json_;
  bool terminal_ = isatty(STDERR_FILENO) != 0;
  Clock::time_point start_ = Clock::now();
  double shown_at_ = 0;
  chardiff::io::JsonWriter object_;
  std::string lines_;
};

}  // namespace cli
