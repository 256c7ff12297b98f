#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chardiff/core/error.hpp"

namespace chardiff {

/// The words by which files, the command and Python refer to the values of one option.
template <class Value>
struct Names {
  std::string_view option;
  std::vector<std::pair<std::string_view, Value>> entries;

  /// All the words, separated by commas.
  [[nodiscard]] std::string list() const {
    std::string all;
    for (const auto& entry : entries) all.append(all.empty() ? "" : ", ").append(entry.first);
    return all;
  }

  /// The value called `name`. Fails with the list of choices.
  [[nodiscard]] Value parse(std::string_view name) const {
    for (const auto& entry : entries) {
      if (entry.first == name) return entry.second;
    }
    fail("unknown ", option, " '", name, "'; choose from ", list());
  }

  [[nodiscard]] std::string name(const Value& value) const {
    for (const auto& entry : entries) {
      if (entry.second == value) return std::string(entry.first);
    }
    fail("this ", option, " has no name");
  }
};

}  // namespace chardiff
