#pragma once

#include <algorithm>
#include <atomic>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "chardiff/core/parallel.hpp"
#include "chardiff/io/bytes/image.hpp"

namespace chardiff::detail {

/// Whether a file's name or its first bytes say that it is an image, of any format.
inline bool looks_like_image(const io::Path& path) {
  constexpr std::string_view suffixes =
      ".apng.arw.avif.bmp.cr2.cr3.dcm.dds.dib.dng.exr.gif.hdr.heic.heif.ico.j2k.jfif.jp2.jpe.jpeg.jpg.jxl.mpo"
      ".nef.pbm.pfm.pgm.png.pnm.ppm.psd.qoi.svg.tga.tif.tiff.webp.";
  const std::string suffix = io::extension(path);
  if (!suffix.empty() && suffixes.contains(suffix + '.')) return true;
  // Text can begin as a BMP or a PNM does, but has no zero byte.
  io::InputFile file = within([&] { return io::InputFile(path); }, path.string());
  const std::string start = file.read(0, std::min<std::uint64_t>(file.size(), 64));
  return start.contains('\0') && DecodedImage::format_of(start) != nullptr;
}

/// The images in a folder and the folders under it, in order of name. They are grey if all are, and otherwise
/// RGB.
class ImageFolder {
 public:
  /// Hidden folders are passed over, and so are the ._ files of macOS and a link back to a folder.
  static std::vector<std::string> files_in(const io::Path& folder) {
    std::set<io::Path> seen;
    std::vector<std::string> files;
    gather(folder, seen, files);
    return files;
  }

  explicit ImageFolder(const io::Path& folder) : files_(files_in(folder)) {
    require(!files_.empty(), folder.string(), " holds no images");
    const DecodedImage first(files_[0]);
    shape_ = {1, first.height(), first.width()};
    std::atomic<bool> colour = !first.grey();
    for_tiles(count(), 256, [&](Index from, Index size) {
      if (colour) return;
      for_parts(size, 1, [&](Index i, Index /*one*/) {
        if (!image(from + i).grey()) colour = true;
      });
    });
    if (colour) shape_[0] = 3;
  }

  [[nodiscard]] Index count() const { return std::ssize(files_); }
  [[nodiscard]] const Shape& shape() const { return shape_; }

  /// On [-1, 1].
  template <class Scalar>
  [[nodiscard]] Batch<Scalar> read(Index first, Index rows) const {
    require(first >= 0 && rows >= 0 && rows <= count() - first, "the folder has ", count(), " images, not ",
            rows, " from ", first);
    Batch<Scalar> x(rows, shape_.dimension());
    for_parts(rows, 1, [&](Index i, Index /*one*/) { image(first + i).copy(shape_[0], &x(i, 0)); });
    return x;
  }

 private:
  static void gather(const io::Path& folder, std::set<io::Path>& seen, std::vector<std::string>& files) {
    std::error_code error;
    if (!seen.insert(std::filesystem::canonical(folder, error)).second) return;
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder, error))
      names.push_back(entry.path().filename());
    require(!error, folder.string(), ": cannot be read: ", error.message());
    std::ranges::sort(names);
    for (const std::string& name : names) {
      const io::Path entry = folder / name;
      if (std::filesystem::is_directory(entry, error)) {
        if (!name.starts_with('.')) gather(entry, seen, files);
      } else if (!name.starts_with("._") && !std::filesystem::is_other(entry, error) &&
                 looks_like_image(entry)) {
        files.push_back(entry);
      }
    }
  }

  [[nodiscard]] DecodedImage image(Index index) const {
    DecodedImage found(files_[index]);
    require(found.height() == shape_[1] && found.width() == shape_[2], files_[index], " is ", found.width(),
            " x ", found.height(), " pixels, but ", files_[0], " is ", shape_[2], " x ", shape_[1],
            "; resize the images to the model's size");
    return found;
  }

  std::vector<std::string> files_;
  Shape shape_;
};

}  // namespace chardiff::detail
