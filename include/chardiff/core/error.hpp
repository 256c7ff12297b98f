#pragma once

#include <initializer_list>
#include <sstream>
#include <stdexcept>
#include <string>

namespace chardiff {

/// Everything the library refuses. The message is one line that names the cause.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

namespace detail {

/// A reference to anything that can be streamed. Without it, each message would compile a stream of its own.
struct Part {
  using Manipulator = std::ios_base&(std::ios_base&);

  const void* value;
  void (*write)(std::ostream&, const void*);

  template <class Value>
  Part(const Value& part)
      : value(static_cast<const void*>(&part)),
        write([](std::ostream& to, const void* it) { to << *static_cast<const Value*>(it); }) {}
  Part(const char* part)
      : value(part), write([](std::ostream& to, const void* it) { to << static_cast<const char*>(it); }) {}
  Part(Manipulator& part)
      : value(reinterpret_cast<const void*>(&part)), write([](std::ostream& to, const void* it) {
          to << reinterpret_cast<Manipulator*>(const_cast<void*>(it));
        }) {}
};

[[gnu::noinline]] inline std::string joined(std::initializer_list<Part> parts) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  for (const Part& part : parts) part.write(stream, part.value);
  return stream.str();
}

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_joined(std::initializer_list<Part> parts) {
  throw Error(joined(parts));
}

}  // namespace detail

/// Streams its arguments into one string.
template <class... Parts>
std::string text(const Parts&... parts) {
  return detail::joined({parts...});
}

/// Throws an Error whose message is `text(parts...)`.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  detail::throw_joined({parts...});
}

/// Fails unless `holds`. The message is only built on failure.
template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) detail::throw_joined({parts...});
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
