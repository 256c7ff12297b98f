#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "chardiff/io/bytes/images.hpp"
#include "chardiff/io/bytes/npy.hpp"
#include "chardiff/io/bytes/safetensors.hpp"
#include "chardiff/io/bytes/zip.hpp"
#include "chardiff/sketch/source.hpp"

namespace chardiff {

namespace io {

/// Where data is: a file or a folder, and for `FILE:NAME` one of the file's arrays.
struct DataPath {
  Path path;
  std::optional<std::string> array{};

  explicit DataPath(const Path& given) : path(given) {
    const std::string words = given.string();
    std::error_code missing;
    if (std::filesystem::exists(given, missing)) return;
    for (std::size_t colon = words.find(':'); colon != std::string::npos;
         colon = words.find(':', colon + 1)) {
      if (!std::filesystem::is_regular_file(words.substr(0, colon), missing)) continue;
      path = words.substr(0, colon);
      array = words.substr(colon + 1);
      return;
    }
  }

  /// Those that are read.
  [[nodiscard]] std::vector<std::string> files() const {
    std::error_code missing;
    return std::filesystem::is_directory(path, missing) ? detail::ImageFolder::files_in(path)
                                                        : std::vector{path.string()};
  }
};

}  // namespace io

namespace detail {

/// The array that is named, or else the only one that can be the samples. Labels, which have one value for
/// each sample, do not count beside others. `axes(name)` gives an array's sides.
template <class Axes>
std::string choose_array(const std::vector<std::string>& names, const std::optional<std::string>& wanted,
                         const Axes& axes) {
  const auto listed = [](const std::vector<std::string>& some) {
    return some | std::views::join_with(std::string_view(", ")) | std::ranges::to<std::string>();
  };
  if (wanted) {
    require(std::ranges::contains(names, *wanted), "it holds no array '", *wanted, "', only ", listed(names));
    return *wanted;
  }
  std::array<std::vector<std::string>, 2> found;  // Those of one value for each sample, and the others.
  for (const std::string& name : names) {
    const std::vector<Index> sides = within([&] { return axes(name); }, "array '", name, "'");
    if (!sides.empty())
      found[std::any_of(sides.begin() + 1, sides.end(), [](Index side) { return side > 1; }) ? 1 : 0]
          .push_back(name);
  }
  const std::vector<std::string>& possible = found[found[1].empty() ? 0 : 1];
  require(!possible.empty(), "it holds no array of samples");
  require(possible.size() == 1, "it holds several arrays that could be the samples, among ", listed(possible),
          "; name one as FILE:", possible[0]);
  return possible[0];
}

inline StoredArray npz_array(const io::DataPath& data) {
  const ZipReader zip(data.path);
  std::vector<std::string> names;
  for (const std::string& entry : zip.names()) {
    if (entry.ends_with(".npy") && !entry.starts_with("__MACOSX/"))
      names.push_back(entry.substr(0, entry.size() - 4));
  }
  const std::string name = choose_array(names, data.array, [&](const std::string& array) {
    io::InputFile start = io::InputFile::of(zip.read(array + ".npy", 1 << 20));
    return npy_start(start).first["shape"].sides();
  });
  const auto file = std::make_shared<io::InputFile>(io::InputFile::of(zip.read(name + ".npy")));
  return within([&] { return npy_array(data.path.string(), file); }, "array '", name, "'");
}

inline StoredArray open_array(const io::DataPath& data) {
  const std::string kind = io::extension(data.path);
  if (kind == ".npz") return npz_array(data);
  if (kind == ".safetensors") {
    const TensorReader file(data.path);
    const std::string name =
        choose_array(file.names(), data.array, [&](const auto& each) { return file.axes(each); });
    return within([&] { return file.array(data.path.string(), name); }, "array '", name, "'");
  }
  require(!data.array, "only a .npz or .safetensors file holds named arrays");
  const auto file = std::make_shared<io::InputFile>(data.path);
  require(kind == ".npy" || (file->size() > 6 && file->read(1, 5) == "NUMPY"),
          "not a .npy file, a .npz, a .safetensors or a folder of images");
  return npy_array(data.path.string(), file);
}

}  // namespace detail

namespace io {

/// The samples in a folder of images, or in a .npy, .npz or .safetensors file, read as they are needed.
/// Pixels are mapped to [-1, 1]. Their channels are put first, unless they are stored in the `wanted` shape.
/// Needs the target chardiff::data.
template <class Scalar>
Source<Scalar> data_source(const Path& given, const Shape& wanted = {}) {
  const DataPath data(given);
  if (std::error_code missing; std::filesystem::is_directory(data.path, missing)) {
    const auto images = std::make_shared<const detail::ImageFolder>(data.path);
    return {images->count(), images->shape(),
            [images](Index first, Index rows) { return images->template read<Scalar>(first, rows); }};
  }
  const auto array = std::make_shared<detail::StoredArray>(
      within([&] { return detail::open_array(data); }, data.path.string()));
  const Shape& stored = array->shape();
  const bool turned = looks_channels_last(stored) && stored != wanted;
  const Shape shape = turned ? Shape{stored[2], stored[0], stored[1]} : stored;
  return {array->count(), shape, [=](Index first, Index rows) {
            Batch<Scalar> x = array->template read<Scalar>(first, rows);
            std::vector<Scalar> row(turned ? x.cols() : 0);
            for (Index i = 0; turned && i < rows; ++i) {
              std::copy_n(&x(i, 0), x.cols(), row.data());
              detail::copy_channels_first(row.data(), shape, &x(i, 0));
            }
            return x;
          }};
}

}  // namespace io
}  // namespace chardiff
