#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chardiff/core/error.hpp"

namespace chardiff {

/// A 64-bit FNV-1a hash. It tells files apart; it is no defence against forgery.
class Fingerprint {
 public:
  Fingerprint& add(std::string_view bytes) {
    for (const char byte : bytes) hash_ = (hash_ ^ static_cast<unsigned char>(byte)) * 0x100000001B3ULL;
    return *this;
  }
  [[nodiscard]] std::string hex() const { return text(std::hex, hash_); }

 private:
  std::uint64_t hash_ = 0xCBF29CE484222325ULL;
};

/// The bytes of an array.
template <class Value, class Count>
std::string_view bytes_of(const Value* values, Count count) {
  return {reinterpret_cast<const char*>(values), static_cast<std::size_t>(count) * sizeof(Value)};
}

}  // namespace chardiff
