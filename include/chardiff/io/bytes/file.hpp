#pragma once

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <locale>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <system_error>

#include "chardiff/core/fingerprint.hpp"

namespace chardiff::io {

using Path = std::filesystem::path;

/// A path's last suffix, with its dot, in lower case.
inline std::string extension(const Path& path) {
  std::string suffix = path.extension().string();
  for (char& c : suffix) c = std::tolower(c, std::locale::classic());
  return suffix;
}

/// A file read at any offset. Reads past its end fail before anything is allocated for them.
class InputFile {
 public:
  explicit InputFile(const Path& path) {
    std::error_code error;
    size_ = std::filesystem::file_size(path, error);
    require(!error, "cannot be read: ", error.message());
    stream_ = std::make_unique<std::ifstream>(path, std::ios::binary);
    require(stream_->good(), "cannot be read: ", std::generic_category().message(errno));
  }

  /// Of bytes in memory.
  static InputFile of(std::string bytes) {
    InputFile file;
    file.size_ = bytes.size();
    file.stream_ = std::make_unique<std::istringstream>(std::move(bytes));
    return file;
  }

  [[nodiscard]] std::uint64_t size() const { return size_; }

  std::string read(std::uint64_t offset, std::uint64_t count) {
    require(offset <= size_ && count <= size_ - offset, "the file is truncated: it has ", size_,
            " bytes, but ", count, " are needed from offset ", offset);
    std::string bytes(count, '\0');
    stream_->seekg(static_cast<std::streamoff>(offset));
    stream_->read(bytes.data(), static_cast<std::streamsize>(count));
    require(stream_->good(), "reading failed at offset ", offset);
    return bytes;
  }

 private:
  InputFile() = default;

  std::unique_ptr<std::istream> stream_;
  std::uint64_t size_ = 0;
};

/// A file that appears whole or not at all. It is written beside its target and renamed by `commit`, so an
/// existing file survives a failed or interrupted run.
class OutputFile {
 public:
  explicit OutputFile(const Path& path) : name_(path.string()) {
    std::error_code error;
    target_ = std::filesystem::weakly_canonical(path, error);
    require(!error && target_.has_filename(), "cannot write '", name_, "': it is not a file name");
    const auto status = std::filesystem::status(target_, error);
    require(!exists(status) || is_regular_file(status), "cannot write ", name_, ": it is not a regular file");
    partial_ = target_.parent_path() / text(".chardiff-", std::hex, std::random_device()(), ".partial");
    stream_.open(partial_, std::ios::binary);
    check();
    if (exists(status)) std::filesystem::permissions(partial_, status.permissions(), error);
  }

  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  ~OutputFile() {
    std::error_code ignored;
    std::filesystem::remove(partial_, ignored);
  }

  /// Where the unfinished file is, for a signal handler to remove it.
  [[nodiscard]] const Path& partial() const { return partial_; }

  /// Fails now, rather than after a long run, if the disk has no room for this many bytes.
  void require_space(std::uint64_t bytes) const {
    std::error_code error;
    const auto space = std::filesystem::space(partial_, error);
    require(error || space.capacity == 0 || bytes <= space.available, "cannot write ", name_, ": it needs ",
            bytes, " bytes, but the disk has ", space.available, " free");
  }

  void write(std::string_view bytes) {
    stream_.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
    check();
  }

  void commit() {
    stream_.close();
    check();
    std::error_code error;
    std::filesystem::rename(partial_, target_, error);
    require(!error, "cannot write ", name_, ": ", error.message());
  }

 private:
  void check() const {
    if (!stream_.good()) fail("cannot write ", name_, ": ", std::generic_category().message(errno));
  }

  std::string name_;
  Path target_;
  Path partial_;
  std::ofstream stream_;
};

}  // namespace chardiff::io
