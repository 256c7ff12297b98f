#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include "chardiff/io/npy.hpp"
#include "chardiff/model/memory.hpp"

namespace chardiff::io {

/// Keeps long runs in a folder as they are made, so that they outlive the process. The folder is made when it
/// is first needed. A calibration that succeeds removes its own runs, unless they are `lasting`: those serve
/// any later one with the same seed and count. Any number of models may share a folder.
template <class Scalar>
class FolderMemory : public Memory<Scalar> {
 public:
  using Array = typename Memory<Scalar>::Array;

  explicit FolderMemory(Path folder, bool lasting = false) : folder_(std::move(folder)), lasting_(lasting) {}

  Array find(const std::string& name, int step) override try {
    return std::make_shared<const detail::Kept<Scalar>>(NpyReader(path(name, step)).read<Scalar>());
  } catch (const Error&) {
    return nullptr;  // It is made again.
  }

  void keep(const std::string& name, int step, const Array& values) override try {
    std::error_code exists;
    if (std::filesystem::create_directories(folder_, exists))
      std::filesystem::permissions(folder_, std::filesystem::perms::owner_all, exists);
    write_npy(path(name, step), values->all());
  } catch (const Error&) {
    if (lasting_) throw;  // It was asked for.
    finish(name);         // A full disk must not stop the calibration, nor leave no room for its result.
  }

  /// They may be another model's.
  bool give_up(const std::string& /*name*/) override { return false; }

  void finish(const std::string& name) override {
    if (lasting_) return;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
      if (entry.path().filename().string().starts_with(prefix(name))) std::filesystem::remove(entry, ignored);
    }
    if (is_directory(symlink_status(folder_, ignored)))
      std::filesystem::remove(folder_, ignored);  // If it is empty.
  }

 private:
  [[nodiscard]] std::string prefix(const std::string& name) const {
    return text(lasting_ ? "long-run-" : "unfinished-run-", name, '-');
  }

  [[nodiscard]] Path path(const std::string& name, int step) const {
    return folder_ / text(prefix(name), step, ".npy");
  }

  Path folder_;
  bool lasting_;
};

}  // namespace chardiff::io
