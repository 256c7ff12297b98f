#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <new>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "chardiff/core/batch.hpp"
#include "chardiff/io/bytes/file.hpp"
#include "chardiff/io/bytes/rapidjson.hpp"

namespace chardiff::detail {

/// A parsed JSON value. Asking it for the wrong kind of thing fails with the value's place in the document.
class Json {
  /// RapidJSON writes through the null pointer that its own allocator returns when memory runs out.
  struct Allocator : rapidjson::CrtAllocator {
    // NOLINTBEGIN(readability-identifier-naming)
    static void* Malloc(std::size_t size) { return Realloc(nullptr, 0, size); }
    static void* Realloc(void* old, std::size_t old_size, std::size_t size) {
      void* memory = rapidjson::CrtAllocator().Realloc(old, old_size, size);
      if (memory == nullptr && size > 0) throw std::bad_alloc();
      return memory;
    }
    // NOLINTEND(readability-identifier-naming)
  };

  /// Converts numbers itself: RapidJSON does not round them as Python does, and 1.1.0 crashes on some
  /// exponents.
  struct Document
      : rapidjson::GenericDocument<rapidjson::UTF8<>, rapidjson::MemoryPoolAllocator<Allocator>, Allocator> {
    std::istringstream digits;

    Document() { digits.imbue(std::locale::classic()); }

    // NOLINTNEXTLINE(readability-identifier-naming)
    bool RawNumber(const char* start, rapidjson::SizeType length, bool /*copy*/) {
      const std::string word(start, length);
      if (word.ends_with("NaN")) return Double(std::nan(""));
      if (word.ends_with("Infinity")) return Double(word[0] == '-' ? -HUGE_VAL : HUGE_VAL);
      double value = 0;
      digits.clear();
      digits.str(word);
      digits >> value;
      return digits.eof() && Double(value);
    }
  };
  using Value = Document::ValueType;

 public:
  static constexpr std::uint64_t max_bytes = 128 << 20;

  /// Takes UTF-8, -16 or -32 with or without a byte-order mark, comments, trailing commas, and the
  /// Infinity and NaN that Python writes.
  static Json parse(std::string_view bytes) {
    constexpr unsigned flags = rapidjson::kParseIterativeFlag | rapidjson::kParseNanAndInfFlag |
                               rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag |
                               rapidjson::kParseNumbersAsStringsFlag;
    rapidjson::MemoryStream memory(bytes.data(), bytes.size());
    rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> stream(memory);
    auto document = std::make_shared<Document>();
    rapidjson::GenericReader<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>, Allocator> reader;
    auto fill = [&](const auto& /*base*/) { return !reader.Parse<flags>(stream, *document).IsError(); };
    document->Populate(fill);
    const rapidjson::ParseErrorCode error = reader.GetParseErrorCode();
    require(error == rapidjson::kParseErrorNone, "not valid JSON at byte ", reader.GetErrorOffset(), ": ",
            rapidjson::GetParseError_En(error));
    return {document, document.get(), "the document"};
  }

  static Json read(const io::Path& path) {
    io::InputFile file(path);
    require(file.size() <= max_bytes, "JSON files are limited to ", max_bytes >> 20, " MiB");
    return parse(file.read(0, file.size()));
  }

  /// Whether this is null, or a key that is missing.
  [[nodiscard]] bool is_null() const { return value_ == nullptr || value_->IsNull(); }
  [[nodiscard]] bool is_missing() const { return value_ == nullptr; }
  [[nodiscard]] bool is_array() const { return value_ != nullptr && value_->IsArray(); }

  /// The member of an object. Of a repeated key the last counts, as in Python.
  Json operator[](std::string_view key) const {
    expect(&Value::IsObject, "an object");
    const Value* found = nullptr;
    for (const auto& member : value_->GetObject()) {
      if (std::string_view(member.name.GetString(), member.name.GetStringLength()) == key)
        found = &member.value;
    }
    return {document_, found, std::string(key)};
  }

  [[nodiscard]] std::vector<std::pair<std::string, Json>> members() const {
    expect(&Value::IsObject, "an object");
    std::vector<std::pair<std::string, Json>> all;
    for (const auto& member : value_->GetObject()) {
      const std::string key(member.name.GetString(), member.name.GetStringLength());
      all.emplace_back(key, Json(document_, &member.value, key));
    }
    return all;
  }

  [[nodiscard]] std::size_t size() const { return expect(&Value::IsArray, "a list").Size(); }

  [[nodiscard]] Json at(std::size_t i) const {
    const bool inside = i < size();
    return {document_, inside ? &(*value_)[static_cast<rapidjson::SizeType>(i)] : nullptr,
            place_ + '[' + std::to_string(i) + ']'};
  }

  [[nodiscard]] double number() const { return expect(&Value::IsNumber, "a number").GetDouble(); }
  [[nodiscard]] bool flag() const { return expect(&Value::IsBool, "true or false").GetBool(); }

  [[nodiscard]] std::string string() const {
    expect(&Value::IsString, "a string");
    return {value_->GetString(), value_->GetStringLength()};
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
  Json(std::shared_ptr<const Document> document, const Value* value, std::string place)
      : document_(std::move(document)), value_(value), place_(std::move(place)) {}

  const Value& expect(bool (Value::*is)() const, const char* kind) const {
    require(value_ != nullptr, place_, " is missing");
    require((value_->*is)(), place_, " must be ", kind);
    return *value_;
  }

  std::shared_ptr<const Document> document_;
  const Value* value_;
  std::string place_;
};

}  // namespace chardiff::detail
