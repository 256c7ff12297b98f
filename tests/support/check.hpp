#pragma once

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <filesystem>
#include <fstream>
#include <random>
#include <string>

#include "chardiff/core/batch.hpp"

/// The message of the Error that an expression throws must contain this text.
#define CHECK_REFUSED(expression, words)                                       \
  do {                                                                         \
    const std::string message = testing::refusal([&] { (void)(expression); }); \
    INFO("message: " << message);                                              \
    CHECK(message.find(words) != std::string::npos);                           \
  } while (false)

namespace testing {

template <class Work>
std::string refusal(const Work& work) {
  try {
    work();
  } catch (const chardiff::Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

/// The size of a - b against that of b.
template <class A, class B>
double relative_error(const A& a, const B& b) {
  return static_cast<double>((a - b).norm() / b.norm());
}

inline std::filesystem::path source_path(const std::string& relative) {
  return std::filesystem::path(CHARDIFF_SOURCE_DIR) / relative;
}

/// A folder that lasts as long as this object. Its name has a space and an accent, as users' folders do.
class TemporaryFolder {
 public:
  TemporaryFolder() { std::filesystem::create_directories(path_); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Writes a file in the folder and returns its path.
  [[nodiscard]] std::filesystem::path write(const std::string& name, const std::string& bytes) const {
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("chardiff tést " + std::to_string(std::random_device()()));
};

}  // namespace testing
