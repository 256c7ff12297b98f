#pragma once

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "chardiff/core/parallel.hpp"
#include "chardiff/io/bytes/file.hpp"

namespace chardiff::onnx {

/// The graph's own file, then those in which it keeps weights, in order of name.
inline std::vector<io::Path> files_of(const io::Path& graph) {
  // ONNX Runtime does not list them. In the file, each is the protobuf pair ("location", name).
  constexpr std::string_view marker = "\x0A\x08location\x12";
  constexpr std::uint64_t part = 1 << 22;
  constexpr std::uint64_t overlap = 1 << 15;  // More than a marker and the longest name.
  io::InputFile file(graph);
  std::set<std::string> names;
  for (std::uint64_t first = 0; first < file.size(); first += part) {
    const std::string bytes = file.read(first, std::min(part + overlap, file.size() - first)) + "\x7F\x7F";
    for (std::size_t at = bytes.find(marker); at < part; at = bytes.find(marker, at)) {
      at += marker.size();
      const auto next = [&] { return std::size_t{static_cast<unsigned char>(bytes[at++])}; };
      std::size_t length = next();
      if (length >= 128) length += 128 * next() - 128;
      names.insert(bytes.substr(at, length));
    }
  }
  std::vector<io::Path> files{graph};
  for (const std::string& name : names) {
    std::error_code absent;
    if (is_regular_file(graph.parent_path() / name, absent)) files.push_back(graph.parent_path() / name);
  }
  return files;
}

namespace detail {

/// A hash of the graph and of all its weights.
inline std::string file_id(const io::Path& graph) {
  Fingerprint hash;
  for (const io::Path& path : files_of(graph)) {
    io::InputFile file(path);
    chardiff::detail::for_tiles(static_cast<Index>(file.size()), 1 << 20,
                                [&](Index first, Index size) { hash.add(file.read(first, size)); });
  }
  return "onnx " + hash.hex();
}

}  // namespace detail
}  // namespace chardiff::onnx
