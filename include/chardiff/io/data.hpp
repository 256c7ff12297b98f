#pragma once

#include <map>
#include <memory>
#include <optional>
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
};

}  // namespace io

namespace detail {

/// Picks the samples among a file's arrays: the one that is named, or else the one with the most axes. So
/// images win over their labels.
class ArrayChoice {
 public:
  explicit ArrayChoice(std::optional<std::string> wanted) : wanted_(std::move(wanted)) {}

  [[nodiscard]] bool admits(const std::string& name) {
    names_ += text(names_.empty() ? "" : ", ", name);
    return wanted_.value_or(name) == name;
  }

  template <class Open>
  void offer(const std::string& name, const Open& open) {
    try {
      StoredArray array = within(open, "array '", name, "'");
      const std::size_t axes = array.shape() == Shape{1} ? 0 : array.shape().size();
      if (!best_ || axes > axes_) tied_.clear();
      if (best_ && axes < axes_) return;
      tied_.push_back(name);
      best_.emplace(std::move(array));
      axes_ = axes;
    } catch (const Error& error) {
      unreadable_ = error.what();  // Such as the names of the classes.
    }
  }

  StoredArray chosen() {
    if (!unreadable_.empty() && (!best_ || axes_ == 0)) fail(unreadable_);
    if (!best_) fail("it holds no array", wanted_ ? text(" '", *wanted_, "', only ", names_) : "");
    require(tied_.size() == 1, "it holds several arrays that could be the samples, among ", names_,
            "; name one as FILE:", tied_[0]);
    return std::move(*best_);
  }

 private:
  std::optional<std::string> wanted_;
  std::optional<StoredArray> best_;
  std::size_t axes_ = 0;
  std::vector<std::string> tied_;
  std::string names_;
  std::string unreadable_;
};

inline StoredArray open_array(const io::DataPath& data) {
  const std::string name = data.path.string();
  const std::string kind = io::extension(data.path);
  ArrayChoice choice(data.array);
  if (kind == ".npz") {
    for_zipped(data.path, [&](const std::string& entry, const auto& unpack) {
      const std::string array = entry.substr(0, entry.rfind(".npy"));
      if (!choice.admits(array)) return;
      const auto file = std::make_shared<io::InputFile>(io::InputFile::of(unpack()));
      choice.offer(array, [&] { return npy_array(name, file); });
    });
  } else if (kind == ".safetensors") {
    const TensorReader file(data.path);
    for (const std::string& array : file.names()) {
      if (choice.admits(array)) choice.offer(array, [&] { return file.array(name, array); });
    }
  } else {
    require(!data.array, "only a .npz or .safetensors file holds named arrays");
    const auto file = std::make_shared<io::InputFile>(data.path);
    require(kind == ".npy" || (file->size() > 6 && file->read(1, 5) == "NUMPY"),
            "not a .npy file, a .npz, a .safetensors or a folder of images");
    return npy_array(name, file);
  }
  return choice.chosen();
}

}  // namespace detail

namespace io {

/// The samples in a folder of PNG or JPEG images, or in a .npy, .npz or .safetensors file, read as they are
/// needed. Pixels are mapped to [-1, 1], and their channels put first. Needs the target chardiff::data.
template <class Scalar>
Source<Scalar> data_source(const Path& given) {
  const DataPath data(given);
  if (std::error_code missing; std::filesystem::is_directory(data.path, missing)) {
    const auto images = std::make_shared<const detail::ImageFolder>(data.path);
    return {images->count(), images->shape(),
            [images](Index first, Index rows) { return images->template read<Scalar>(first, rows); }};
  }
  const auto array = std::make_shared<detail::StoredArray>(
      within([&] { return detail::open_array(data); }, data.path.string()));
  const Shape& stored = array->shape();
  const bool turned = looks_channels_last(stored);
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
