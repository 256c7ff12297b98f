#pragma once

#include <magick/api.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "chardiff/core/batch.hpp"
#include "chardiff/io/bytes/file.hpp"

namespace chardiff::detail {

/// One image as a viewer shows it: turned as its EXIF says, and on a white ground. GraphicsMagick decodes it.
class DecodedImage {
 public:
  /// The format of a file that begins with these bytes, if it is one that is read. GraphicsMagick knows more,
  /// but some of those run other programs.
  static const char* format_of(std::string_view bytes) {
    [[maybe_unused]] static const auto ready =
        InitializeMagickEx(nullptr, MAGICK_OPT_NO_SIGNAL_HANDER, nullptr);
    std::array<char, MaxTextExtent> found{};
    Trouble trouble;
    GetMagickFileFormat(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), found.data(),
                        found.size(), &trouble);
    for (const char* format : {"PNG", "JPEG", "WEBP", "BMP", "TIFF", "BIGTIFF", "GIF", "PBM", "PGM", "PPM"}) {
      if (std::string_view(found.data()) == format) return format;
    }
    return nullptr;
  }

  explicit DecodedImage(const io::Path& path) {
    within([&] { decode(path); }, path.string(), " cannot be read as an image");
  }

  [[nodiscard]] Index height() const { return static_cast<Index>(image_->rows); }
  [[nodiscard]] Index width() const { return static_cast<Index>(image_->columns); }

  [[nodiscard]] bool grey() const {
    return std::all_of(pixels_, pixels_ + height() * width(), [](const PixelPacket& pixel) {
      return pixel.red == pixel.green && pixel.red == pixel.blue;
    });
  }

  /// Writes one or three planes, on [-1, 1].
  template <class Scalar>
  void copy(Index channels, Scalar* to) const {
    constexpr std::array planes{&PixelPacket::red, &PixelPacket::green, &PixelPacket::blue};
    const Index size = height() * width();
    const Scalar clearness = image_->matte != 0 ? Scalar(1) / MaxRGB : 0;
    for (Index channel = 0; channel < channels; ++channel) {
      for (Index k = 0; k < size; ++k) {
        const Scalar value = pixels_[k].*planes[channel] / (Scalar(MaxRGB) / 2) - 1;
        to[channel * size + k] = value + clearness * pixels_[k].opacity * (1 - value);
      }
    }
  }

 private:
  struct Trouble : ExceptionInfo {
    Trouble() : ExceptionInfo{} { GetExceptionInfo(this); }
    Trouble(const Trouble&) = delete;
    Trouble& operator=(const Trouble&) = delete;
    ~Trouble() { DestroyExceptionInfo(this); }
  };

  void decode(const io::Path& path) {
    io::InputFile file(path);
    const std::string bytes = file.read(0, file.size());
    const char* format = format_of(bytes);
    require(format != nullptr,
            "it is no PNG, JPEG, WebP, BMP, TIFF, GIF or PNM; convert it, or move it away");
    const std::unique_ptr<ImageInfo, decltype(&DestroyImageInfo)> options(CloneImageInfo(nullptr),
                                                                          &DestroyImageInfo);
    std::string_view(format).copy(options->magick, MaxTextExtent - 1);
    Trouble trouble;
    image_.reset(BlobToImage(options.get(), bytes.data(), bytes.size(), &trouble));
    // A JPEG that is cut short is filled up with grey, and gets only a warning.
    const std::string reason = trouble.reason != nullptr ? trouble.reason : "";
    require(image_ && trouble.severity < ErrorException && !reason.contains("Premature") &&
                !reason.contains("premature"),
            reason);
    require(image_->next == nullptr || image_->next->columns != image_->columns,
            "it holds several frames or pages; save each as a file");
    require(image_->depth <= 16, "its values of ", image_->depth, " bits have no usual range; save an array");
    if (const OrientationType turn = orientation(bytes, format); turn > TopLeftOrientation)
      image_.reset(AutoOrientImage(image_.get(), turn, &trouble));
    require(image_ != nullptr, "it cannot be turned");
    if (image_->colorspace == CMYKColorspace) TransformColorspace(image_.get(), RGBColorspace);
    pixels_ = AcquireImagePixels(image_.get(), 0, 0, image_->columns, image_->rows, &trouble);
    require(pixels_ != nullptr, "its pixels do not fit in memory");
    require(!white_on_nothing(), "it is white on a transparent ground, and would be blank; give it a ground");
  }

  /// GraphicsMagick parses EXIF only as a JPEG holds it, so it is given a WebP's or a PNG's in that form.
  OrientationType orientation(std::string_view bytes, std::string_view format) {
    using namespace std::string_view_literals;
    if (image_->orientation != UndefinedOrientation) return image_->orientation;
    std::size_t size = 0;
    const auto* profile = reinterpret_cast<const char*>(GetImageProfile(image_.get(), "EXIF", &size));
    std::string exif(profile, profile + size);
    if (format == "PNG") {
      const std::size_t chunk = std::min(bytes.find("eXIfMM\0*"sv), bytes.find("eXIfII*\0"sv));
      if (chunk != std::string_view::npos) exif = bytes.substr(chunk + 4, 1 << 16);
    }
    if (exif.empty()) return UndefinedOrientation;
    if (!exif.starts_with("Exif")) exif.insert(0, "Exif\0\0"sv);
    SetImageProfile(image_.get(), "EXIF", reinterpret_cast<const unsigned char*>(exif.data()), exif.size());
    const ImageAttribute* found = GetImageAttribute(image_.get(), "EXIF:Orientation");
    const int turn = found != nullptr && found->length == 1 ? found->value[0] - '0' : 0;
    return turn >= 1 && turn <= 8 ? static_cast<OrientationType>(turn) : UndefinedOrientation;
  }

  [[nodiscard]] bool white_on_nothing() const {
    const std::span all(pixels_, height() * width());
    return image_->matte != 0 &&
           std::ranges::any_of(all, [&](const auto& p) { return p.opacity != all[0].opacity; }) &&
           std::ranges::all_of(all, [](const auto& p) {
             return p.opacity == MaxRGB || std::min({p.red, p.green, p.blue}) == MaxRGB;
           });
  }

  std::unique_ptr<::Image, decltype(&DestroyImageList)> image_{nullptr, &DestroyImageList};
  const PixelPacket* pixels_ = nullptr;
};

}  // namespace chardiff::detail
