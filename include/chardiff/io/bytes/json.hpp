#pragma once

#include <json-c/json.h>

#include <cmath>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "chardiff/core/batch.hpp"
#include "chardiff/io/bytes/file.hpp"
#include "chardiff/io/bytes/unicode.hpp"

namespace chardiff::detail {

/// A parsed JSON value. Asking it for the wrong kind of thing fails with the value's place in the document.
class Json {
 public:
  static constexpr std::uint64_t max_bytes = 128 << 20;

  /// Takes UTF-8, or UTF-16 or -32 with a byte-order mark; comments and trailing commas; and the Infinity and
  /// NaN that Python writes.
  static Json parse(std::string_view bytes) {
    require(bytes.size() <= max_bytes, "JSON is limited to ", max_bytes >> 20, " MiB");
    // The line break ends a last number or comment.
    const std::string source = decoded(bytes) + '\n';
    const std::unique_ptr<json_tokener, decltype(&json_tokener_free)> parser(json_tokener_new(),
                                                                             json_tokener_free);
    if (!parser) throw std::bad_alloc();
    const std::shared_ptr<json_object> root(
        json_tokener_parse_ex(parser.get(), source.data(), static_cast<int>(source.size())), json_object_put);
    const json_tokener_error error = json_tokener_get_error(parser.get());
    const std::size_t end = json_tokener_get_parse_end(parser.get());
    require(error == json_tokener_success && end == source.size(), "not valid JSON at byte ",
            std::min(end, source.size() - 1), ": ",
            error == json_tokener_success    ? "more follows the document"
            : error == json_tokener_continue ? "it ends too soon"
                                             : json_tokener_error_desc(error));
    return {root, root.get(), "the document"};
  }

  static Json read(const io::Path& path) {
    io::InputFile file(path);
    require(file.size() <= max_bytes, "JSON files are limited to ", max_bytes >> 20, " MiB");
    return parse(file.read(0, file.size()));
  }

  /// Whether this is null, or a key that is missing.
  [[nodiscard]] bool is_null() const { return value_.value_or(nullptr) == nullptr; }
  [[nodiscard]] bool is_missing() const { return !value_; }
  [[nodiscard]] bool is_array() const { return is(json_type_array); }

  /// The member of an object. Of a repeated key the last counts, as in Python.
  Json operator[](std::string_view key) const {
    std::string name(key);
    json_object* found = nullptr;
    const bool exists =
        json_object_object_get_ex(expect(json_type_object, "an object"), name.c_str(), &found);
    return {document_, exists ? Value(found) : std::nullopt, std::move(name)};
  }

  [[nodiscard]] std::vector<std::pair<std::string, Json>> members() const {
    std::vector<std::pair<std::string, Json>> all;
    json_object_iter member;
    json_object_object_foreachC(expect(json_type_object, "an object"), member) {
      all.emplace_back(member.key, Json(document_, member.val, member.key));
    }
    return all;
  }

  [[nodiscard]] std::size_t size() const {
    return json_object_array_length(expect(json_type_array, "a list"));
  }

  [[nodiscard]] Json at(std::size_t i) const {
    return {
        document_,
        i < size() ? Value(json_object_array_get_idx(expect(json_type_array, "a list"), i)) : std::nullopt,
        place_ + '[' + std::to_string(i) + ']'};
  }

  [[nodiscard]] double number() const {
    if (!is(json_type_int)) return json_object_get_double(expect(json_type_double, "a number"));
    const double whole = json_object_get_double(expect(json_type_int, "a number"));
    // json-c would hold a longer one at the limit of 64 bits.
    require(whole > -0x1p63 && whole < 0x1p64, place_, " has too many digits; write it with an exponent");
    return whole;
  }

  [[nodiscard]] bool flag() const {
    return json_object_get_boolean(expect(json_type_boolean, "true or false"));
  }

  [[nodiscard]] std::string string() const {
    json_object* value = expect(json_type_string, "a string");
    return {json_object_get_string(value), static_cast<std::size_t>(json_object_get_string_len(value))};
  }

  /// A whole number within limits, written with or without a decimal point.
  [[nodiscard]] std::int64_t integer(std::int64_t least = 0,
                                     std::int64_t most = std::int64_t{1} << 53) const {
    const double value = number();
    require(value == std::floor(value) && value >= static_cast<double>(least) &&
                value <= static_cast<double>(most),
            place_, " must be a whole number from ", least, " to ", most, ", got ", value);
    return static_cast<std::int64_t>(value);
  }

  /// A list of sizes.
  [[nodiscard]] std::vector<Index> sides() const {
    std::vector<Index> all;
    while (all.size() < size()) all.push_back(at(all.size()).integer());
    return all;
  }

  [[nodiscard]] std::vector<double> numbers() const {
    std::vector<double> all(size());
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = at(i).number();
    return all;
  }

 private:
  using Value = std::optional<json_object*>;  // JSON's null is the null pointer.

  Json(std::shared_ptr<json_object> document, Value value, std::string place)
      : document_(std::move(document)), value_(value), place_(std::move(place)) {}

  [[nodiscard]] bool is(json_type type) const { return json_object_is_type(value_.value_or(nullptr), type); }

  json_object* expect(json_type type, const char* kind) const {
    require(!is_missing(), place_, " is missing");
    require(is(type), place_, " must be ", kind);
    return value_.value_or(nullptr);
  }

  std::shared_ptr<json_object> document_;
  Value value_;
  std::string place_;
};

}  // namespace chardiff::detail
