#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include "chardiff/io/npy.hpp"
#include "chardiff/model/memory.hpp"

namespace chardiff::io {

/// Keeps a calibration's long runs in a folder as they are made, so that they outlive the process. The folder
/// is made when it is first needed, and goes when the calibration succeeds. If `lasting`, it stays, and
/// serves any later calibration with the same seed and count.
template <class Scalar>
class FolderMemory : public Memory<Scalar> {
 public:
  using Array = typename Memory<Scalar>::Array;

  explicit FolderMemory(Path folder, bool lasting = false) : folder_(std::move(folder)), lasting_(lasting) {}

  Array find(const std::string& key) override try {
    return std::make_shared<const Batch<Scalar>>(NpyReader(path(key)).read<Scalar>());
  } catch (const Error&) {
    return nullptr;  // It is made again.
  }

  void keep(const std::string& key, const Array& values) override try {
    std::error_code exists;
    if (std::filesystem::create_directories(folder_, exists))
      std::filesystem::permissions(folder_, std::filesystem::perms::owner_all, exists);
    write_npy(path(key), *values);
  } catch (const Error&) {
    if (lasting_) throw;  // It was asked for.
    forget_runs();        // A full disk must not stop the calibration, nor leave no room for its result.
  }

  void forget_runs() override {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
      const std::string name = entry.path().filename().string();
      if (name.starts_with(prefix) || name.starts_with(".chardiff-")) std::filesystem::remove(entry, ignored);
    }
    if (std::filesystem::is_directory(folder_, ignored)) std::filesystem::remove(folder_, ignored);
  }

  void finish() override {
    if (!lasting_) forget_runs();
  }

 private:
  static constexpr const char* prefix = "long-run-";

  [[nodiscard]] Path path(const std::string& key) const { return folder_ / text(prefix, key, ".npy"); }

  Path folder_;
  bool lasting_;
};

}  // namespace chardiff::io
