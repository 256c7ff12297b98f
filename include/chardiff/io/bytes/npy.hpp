#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "chardiff/io/bytes/array.hpp"
#include "chardiff/io/bytes/json.hpp"

namespace chardiff::detail {

/// A .npy header is a Python literal that differs from JSON only in its punctuation and capitals.
inline Json npy_header(std::string header) {
  std::erase(header, 'L');  // Python 2 marked long integers.
  for (const auto& [from, to] : {std::pair{'\'', '"'}, {'(', '['}, {')', ']'}, {'T', 't'}, {'F', 'f'}}) {
    std::replace(header.begin(), header.end(), from, to);
  }
  return within([&] { return Json::parse(header); }, "the .npy header is corrupt");
}

/// A file's header, and where its values begin.
inline std::pair<Json, Index> npy_start(io::InputFile& file) {
  require(file.size() >= 10 && file.read(0, 6) == "\x93NUMPY",
          "not a .npy file; write one with numpy.save (not savez or savetxt)");
  const int version = static_cast<unsigned char>(file.read(6, 1)[0]);
  require(version >= 1 && version <= 3, ".npy format version ", version, " is not supported");
  const ElementType length_type{'u', version == 1 ? 2 : 4};
  double length = 0;
  length_type.decode(file.read(8, length_type.bytes), &length);
  require(length <= 1 << 20, "the .npy header is corrupt: it claims ", length, " bytes");
  return {npy_header(file.read(8 + length_type.bytes, static_cast<Index>(length))),
          8 + length_type.bytes + static_cast<Index>(length)};
}

inline StoredArray npy_array(const std::string& name, const std::shared_ptr<io::InputFile>& file) {
  const auto [header, offset] = npy_start(*file);
  require(!header["descr"].is_array(), "structured arrays are not supported; save a plain array");
  const std::string descr = header["descr"].string();
  require(descr.size() == 3 && std::string_view("<>|=").contains(descr[0]), "the element type '", descr,
          "' is not supported; save real numbers, such as float32");
  const ElementType type{descr[1], descr[2] - '0', descr[0] == '>'};
  return {name, {file, offset, type, header["fortran_order"].flag()}, header["shape"].sides()};
}

}  // namespace chardiff::detail
