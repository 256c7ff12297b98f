#pragma once

#include <json-c/json.h>

#include <cmath>
#include <cstdint>
#include <format>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "chardiff/io/bytes/unicode.hpp"

namespace chardiff::io {

/// Writes one JSON object, which is valid whatever bytes its text holds.
class JsonWriter {
 public:
  /// Adds text, a flag, a number (null if it is not finite) or a vector of those.
  template <class Value>
  JsonWriter& add(std::string_view key, const Value& value) {
    attach(key, node(value));
    return *this;
  }

  /// Starts a nested object, which `close` ends.
  JsonWriter& open(std::string_view key) {
    open_.push_back(attach(key, json_object_new_object()));
    return *this;
  }

  JsonWriter& close() {
    open_.pop_back();
    return *this;
  }

  /// The whole object.
  [[nodiscard]] std::string finish() const {
    return json_object_to_json_string_ext(root_.get(), JSON_C_TO_STRING_NOSLASHESCAPE);
  }

 private:
  json_object* attach(std::string_view key, json_object* value) {
    require(!key.contains('\0'), "a name cannot hold a zero byte");
    json_object_object_add(open_.back(), detail::valid_utf8(key).c_str(), value);
    return value;
  }

  template <class Value>
  static json_object* node(const Value& value) {
    if constexpr (std::is_convertible_v<Value, std::string_view>) {
      const std::string valid = detail::valid_utf8(value);
      return json_object_new_string_len(valid.data(), static_cast<int>(valid.size()));
    } else if constexpr (std::is_same_v<Value, bool>) {
      return json_object_new_boolean(value);
    } else if constexpr (std::is_integral_v<Value>) {
      return json_object_new_int64(static_cast<std::int64_t>(value));
    } else if constexpr (std::is_floating_point_v<Value>) {
      if (!std::isfinite(value)) return nullptr;
      // The shortest digits that read back the same, where json-c would always write 17.
      std::string digits = std::format("{}", static_cast<double>(value));
      if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
      return json_object_new_double_s(value, digits.c_str());
    } else {
      json_object* list = json_object_new_array();
      for (const auto& item : value) json_object_array_add(list, node(item));
      return list;
    }
  }

  std::shared_ptr<json_object> root_{json_object_new_object(), json_object_put};
  std::vector<json_object*> open_{root_.get()};
};

}  // namespace chardiff::io
