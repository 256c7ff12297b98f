#pragma once

#include <optional>
#include <string>

#include "chardiff/io/npy.hpp"
#include "chardiff/io/picture.hpp"
#include "job.hpp"
#include "model.hpp"

namespace cli {

/// Where samples go: a .npy file, written as they come, or a picture of them all.
class SampleOutput {
 public:
  /// Refuses now what could not be written later.
  SampleOutput(const std::string& path, chardiff::Index count, const chardiff::Shape& shape)
      : layout_(chardiff::Layout::of(shape)) {
    using chardiff::require;
    using chardiff::io::extension;
    if (extension(path) == ".npy") {
      Job::remove_if_cut_short(array_.emplace(path, count, shape).partial());
      return;
    }
    require(extension(path) == ".png", "--out must end in .npy or .png, got ", path);
    require(layout_ || shape.dimension() == 2,
            "a .png shows 2-D points or images, but these samples have shape ", shape,
            "; write a .npy instead");
    const chardiff::Index most =
        (chardiff::Index{1} << 24) / (layout_ ? (layout_->height + 2) * (layout_->width + 2) : 1);
    require(count <= most, "a .png holds at most ", most, " of these samples; write a .npy instead");
    Job::remove_if_cut_short(picture_.emplace(path).partial());
    all_.resize(count, shape.dimension());
  }

  void write(chardiff::ConstView<float> x) {
    if (array_) return array_->write(x);
    all_.middleRows(written_, x.rows()) = x;
    written_ += x.rows();
  }

  void commit() {
    if (array_) array_->commit();
    if (!picture_) return;
    picture_->write((layout_ ? chardiff::io::tile_sheet<float>(all_, *layout_)
                             : chardiff::io::scatter_plot<float>(all_, all_))
                        .png());
    picture_->commit();
  }

 private:
  std::optional<chardiff::Layout> layout_;
  std::optional<chardiff::io::NpyWriter<float>> array_;
  std::optional<chardiff::io::OutputFile> picture_;
  chardiff::Batch<float> all_;
  chardiff::Index written_ = 0;
};

}  // namespace cli
