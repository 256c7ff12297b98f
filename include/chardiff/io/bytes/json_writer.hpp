#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "chardiff/io/bytes/rapidjson.hpp"

namespace chardiff::io {

/// The text with U+FFFD in place of each byte that is not UTF-8, as a file's name may hold.
inline std::string valid_utf8(std::string_view bytes) {
  std::string valid;
  while (!bytes.empty()) {
    rapidjson::MemoryStream stream(bytes.data(), bytes.size());
    unsigned code = 0;
    const bool good = rapidjson::UTF8<>::Decode(stream, &code);
    valid += good ? bytes.substr(0, stream.Tell()) : "\xEF\xBF\xBD";
    bytes.remove_prefix(good ? stream.Tell() : 1);
  }
  return valid;
}

/// Writes one JSON object, which is valid whatever bytes its text holds.
class JsonWriter {
 public:
  JsonWriter() { writer_.StartObject(); }

  /// Adds text, a flag, a number (null if it is not finite) or a vector of those.
  template <class Value>
  JsonWriter& add(std::string_view key, const Value& value) {
    write(key);
    write(value);
    return *this;
  }

  /// Starts a nested object, which `close` ends.
  JsonWriter& open(std::string_view key) {
    write(key);
    writer_.StartObject();
    return *this;
  }

  JsonWriter& close() {
    writer_.EndObject();
    return *this;
  }

  /// Ends the object and returns it.
  std::string finish() {
    close();
    return {buffer_.GetString(), buffer_.GetSize()};
  }

 private:
  template <class Value>
  void write(const Value& value) {
    if constexpr (std::is_convertible_v<Value, std::string_view>) {
      const std::string valid = valid_utf8(value);
      writer_.String(valid.data(), static_cast<rapidjson::SizeType>(valid.size()));
    } else if constexpr (std::is_same_v<Value, bool>) {
      writer_.Bool(value);
    } else if constexpr (std::is_integral_v<Value>) {
      writer_.Int64(static_cast<std::int64_t>(value));
    } else if constexpr (std::is_floating_point_v<Value>) {
      std::isfinite(value) ? writer_.Double(value) : writer_.Null();
    } else {
      writer_.StartArray();
      for (const auto& item : value) write(item);
      writer_.EndArray();
    }
  }

  rapidjson::StringBuffer buffer_;
  rapidjson::Writer<rapidjson::StringBuffer> writer_{buffer_};
};

}  // namespace chardiff::io
