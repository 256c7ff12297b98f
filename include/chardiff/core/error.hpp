#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace chardiff {

/// Everything the library refuses. The message is one line that names the cause.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Streams its arguments into one string.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  (stream << ... << parts);
  return stream.str();
}

/// Throws an Error whose message is `text(parts...)`.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Error(text(parts...));
}

/// Fails unless `holds`. The message is only built on failure.
template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) [[unlikely]] {
    fail(parts...);
  }
}

/// Runs `work`, and puts `where` (a step, a file) in front of the message of any Error that it throws.
template <class Work, class... Parts>
decltype(auto) within(Work&& work, const Parts&... where) {
  try {
    return work();
  } catch (const Error& error) {
    fail(where..., ": ", error.what());
  }
}

}  // namespace chardiff
