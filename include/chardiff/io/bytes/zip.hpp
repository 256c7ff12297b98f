#pragma once

#include <zip.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "chardiff/io/bytes/file.hpp"

namespace chardiff::detail {

/// The files of a zip archive.
class ZipReader {
 public:
  /// The most that is unpacked, as it is held in memory.
  static constexpr std::uint64_t max_bytes = std::uint64_t{1} << 33;

  explicit ZipReader(const io::Path& path) : zip_(zip_open(path.c_str(), ZIP_RDONLY, nullptr), &zip_discard) {
    const io::InputFile readable(path);
    require(zip_ != nullptr, "not a whole .npz file; write one with numpy.savez");
  }

  [[nodiscard]] std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (zip_int64_t i = 0; const char* name = zip_get_name(zip_.get(), i, 0); ++i) all.emplace_back(name);
    return all;
  }

  /// A file's first bytes. If those are all, they are checked too.
  [[nodiscard]] std::string read(const std::string& name, std::uint64_t most = UINT64_MAX) const {
    zip_stat_t entry{};
    zip_stat(zip_.get(), name.c_str(), 0, &entry);
    const std::uint64_t size = std::min<std::uint64_t>(entry.size, most);
    require(size <= max_bytes, name, " is over 8 GB, and would be unpacked in memory; save it as a .npy");
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen(zip_.get(), name.c_str(), 0),
                                                                  &zip_fclose);
    if (!file) fail(name, " cannot be unpacked: ", zip_strerror(zip_.get()));
    std::string bytes;
    zip_int64_t got = 0;
    // Asking for a byte past the end has the checksum compared.
    bytes.resize_and_overwrite(size + (size == entry.size ? 1 : 0), [&](char* to, std::size_t room) {
      std::size_t done = 0;
      while (done < room &&
             (got = zip_fread(file.get(), to + done, std::min<std::size_t>(room - done, 1 << 24))) > 0)
        done += got;
      return done;
    });
    require(got >= 0 && bytes.size() == size, "the file is corrupt: ", name, " cannot be unpacked");
    return bytes;
  }

 private:
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_;
};

}  // namespace chardiff::detail
