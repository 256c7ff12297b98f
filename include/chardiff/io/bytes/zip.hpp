#pragma once

#include <minizip/unzip.h>

#include <array>
#include <memory>
#include <string>
#include <utility>

#include "chardiff/io/bytes/file.hpp"

namespace chardiff::detail {

/// Calls `visit(name, unpack)` for each file of a zip archive, where `unpack()` gives its bytes.
template <class Visit>
void for_zipped(const io::Path& path, const Visit& visit) {
  const io::InputFile readable(path);
  const std::unique_ptr<void, int (*)(unzFile)> zip(unzOpen64(path.c_str()), &unzClose);
  require(zip != nullptr, "not a whole .npz file; write one with numpy.savez");
  int status = unzGoToFirstFile(zip.get());
  for (; status == UNZ_OK; status = unzGoToNextFile(zip.get())) {
    std::array<char, 1024> name{};
    unzGetCurrentFileInfo64(zip.get(), nullptr, name.data(), name.size() - 1, nullptr, 0, nullptr, 0);
    const auto unpack = [&] {
      std::string bytes;
      std::string part(1 << 20, '\0');
      int size = unzOpenCurrentFile(zip.get());
      while (size >= 0 && (size = unzReadCurrentFile(zip.get(), part.data(), part.size())) > 0) {
        require(bytes.size() < std::uint64_t{1} << 33, name.data(),
                " is over 8 GB, and would be unpacked in memory; save it as a .npy");
        bytes.append(part, 0, size);
      }
      require(size == 0 && unzCloseCurrentFile(zip.get()) == UNZ_OK, "the file is corrupt: ", name.data(),
              " cannot be unpacked");
      return bytes;
    };
    visit(std::string(name.data()), unpack);
  }
  require(status == UNZ_END_OF_LIST_OF_FILE, "the file is corrupt: its list of arrays cannot be read");
}

}  // namespace chardiff::detail
