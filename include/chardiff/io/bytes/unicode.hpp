#pragma once

#include <iconv.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "chardiff/core/error.hpp"

namespace chardiff::detail {

/// Text in another encoding, with `stand_in` for each byte that means nothing in its own.
inline std::string recoded(std::string_view bytes, const char* from, const char* to,
                           std::string_view stand_in) {
  iconv_t opened = iconv_open(to, from);
  require(reinterpret_cast<std::intptr_t>(opened) != -1, "this system cannot convert ", from, " to ", to);
  const std::unique_ptr<void, decltype([](void* used) { iconv_close(static_cast<iconv_t>(used)); })> closer(
      opened);
  std::string result;
  result.resize_and_overwrite(4 * bytes.size(), [&](char* const begin, std::size_t room) {
    char* in = const_cast<char*>(bytes.data());
    char* out = begin;
    for (std::size_t left = bytes.size(); left > 0 && iconv(opened, &in, &left, &out, &room) != 0;
         ++in, --left, room -= stand_in.size())
      out += stand_in.copy(out, room);
    return out - begin;
  });
  return result;
}

/// A file's text in UTF-8. A byte-order mark says how it was saved.
inline std::string decoded(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv))
    return recoded(bytes, "UTF-32", "UTF-8", "\uFFFD");
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    return recoded(bytes, "UTF-16", "UTF-8", "\uFFFD");
  return std::string(bytes.substr(bytes.starts_with("\uFEFF") ? 3 : 0));
}

/// The text with U+FFFD in place of each byte that is not UTF-8, as a file's name may hold.
inline std::string valid_utf8(std::string_view bytes) {
  return recoded(recoded(bytes, "UTF-8", "UTF-16LE", "\xFD\xFF"), "UTF-16LE", "UTF-8", "");
}

}  // namespace chardiff::detail
