#pragma once

#include <stb/stb_image.h>

#include <algorithm>
#include <memory>
#include <set>
#include <vector>

#include "chardiff/core/parallel.hpp"
#include "chardiff/core/samples.hpp"
#include "chardiff/io/bytes/file.hpp"

namespace chardiff::detail {

/// The PNG and JPEG images in a folder and the folders under it, in order of name. They are grey if all are,
/// and otherwise RGB. Transparency is dropped.
class ImageFolder {
 public:
  explicit ImageFolder(const io::Path& folder) {
    std::set<io::Path> seen;
    gather(folder, seen);
    require(!files_.empty(), folder.string(), " holds no .png, .jpg or .jpeg files");
    for (const io::Path& file : files_) {
      int width = 0;
      int height = 0;
      int channels = 0;
      require_decoded(stbi_info(file.c_str(), &width, &height, &channels) != 0, file);
      if (shape_.empty()) shape_ = {1, height, width};
      require_size_of(file, width, height);
      if (channels > 2) shape_[0] = 3;
    }
  }

  [[nodiscard]] Index count() const { return std::ssize(files_); }
  [[nodiscard]] const Shape& shape() const { return shape_; }

  /// On [-1, 1].
  template <class Scalar>
  [[nodiscard]] Batch<Scalar> read(Index first, Index rows) const {
    require(first >= 0 && rows >= 0 && rows <= count() - first, "the folder has ", count(), " images, not ",
            rows, " from ", first);
    Batch<Scalar> x(rows, shape_.dimension());
    for_parts(rows, 1, [&](Index i, Index /*size*/) {
      const io::Path& file = files_[first + i];
      int width = 0;
      int height = 0;
      const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
          stbi_load(file.c_str(), &width, &height, nullptr, static_cast<int>(shape_[0])), &stbi_image_free);
      require_decoded(pixels != nullptr, file);
      require_size_of(file, width, height);
      copy_channels_first(pixels.get(), shape_, &x(i, 0));
    });
    scale_pixels<Scalar>(x);
    return x;
  }

 private:
  /// Hidden entries are passed over, such as the ._ files of macOS. So is a link back to a folder.
  void gather(const io::Path& folder, std::set<io::Path>& seen) {
    std::error_code error;
    if (!seen.insert(std::filesystem::canonical(folder, error)).second) return;
    const std::filesystem::directory_iterator listing(folder, error);
    require(!error, folder.string(), ": cannot be read: ", error.message());
    for (const io::Path& entry : std::set<io::Path>(begin(listing), end(listing))) {
      const std::string kind = io::extension(entry);
      if (entry.filename().string().starts_with('.')) continue;
      if (std::filesystem::is_directory(entry, error)) {
        gather(entry, seen);
      } else if (kind == ".png" || kind == ".jpg" || kind == ".jpeg") {
        files_.push_back(entry);
      }
    }
  }

  static void require_decoded(bool decoded, const io::Path& file) {
    if (!decoded) fail(file.string(), " cannot be read as an image: ", stbi_failure_reason());
  }

  void require_size_of(const io::Path& file, int width, int height) const {
    require(height == shape_[1] && width == shape_[2], file.string(), " is ", width, " x ", height,
            " pixels, but ", files_[0].string(), " is ", shape_[2], " x ", shape_[1],
            "; resize the images to the model's size");
  }

  std::vector<io::Path> files_;
  Shape shape_;
};

}  // namespace chardiff::detail
