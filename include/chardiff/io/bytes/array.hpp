#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "chardiff/core/finite.hpp"
#include "chardiff/core/samples.hpp"
#include "chardiff/io/bytes/elements.hpp"
#include "chardiff/io/bytes/file.hpp"

namespace chardiff::detail {

/// An array in a file, whose first axis counts samples. A reader of a format only finds its Place and its
/// axes.
class StoredArray {
 public:
  /// Where the values are, and how they are laid out.
  struct Place {
    std::shared_ptr<io::InputFile> file;
    Index offset = 0;
    ElementType type;
    bool fortran_order = false;
  };

  /// `axes` are the array's sides, as a file claims them. `name` goes in front of the errors of later reads.
  StoredArray(std::string name, Place place, const std::vector<Index>& axes)
      : name_(std::move(name)), place_(std::move(place)) {
    place_.type.decode<double>({}, nullptr);
    require(!axes.empty() && axes.size() <= 8, "the array has ", axes.size(),
            " axes; it needs one sample in each row");
    count_ = axes[0];
    shape_.assign(axes.begin() + 1, axes.end());
    if (shape_.empty()) shape_ = {1};
    require(count_ > 0, "the array holds no samples");
    const Index held =
        (static_cast<Index>(place_.file->size()) - place_.offset) / place_.type.bytes / shape_.dimension();
    require(count_ <= held, "the file is truncated: its header claims ", count_, " samples of shape ", shape_,
            ", but it holds ", held);
  }

  [[nodiscard]] Index count() const { return count_; }
  /// Of one sample. An array with one axis holds samples of shape (1).
  [[nodiscard]] const Shape& shape() const { return shape_; }

  /// Fails, naming both shapes, unless the expected shape admits these samples.
  void require_shape(const Shape& expected, const char* whose) const {
    require(expected.admits(shape_), name_, " holds samples of shape ", shape_, ", but ", whose,
            " have shape ", expected, likely_cause(shape_, expected));
  }

  /// uint8 is taken for pixels, and mapped to [-1, 1]. Fails on NaN or infinity.
  template <class Scalar>
  Batch<Scalar> read(Index first, Index rows) {
    Batch<Scalar> x = numbers<Scalar>(first, rows);
    if (place_.type.kind == 'u' && place_.type.bytes == 1) scale_pixels<Scalar>(x);
    return x;
  }

  template <class Scalar>
  Batch<Scalar> read() {
    return read<Scalar>(0, count_);
  }

  /// The same for labels, masks and matrices, where uint8 keeps its own values.
  template <class Scalar>
  Batch<Scalar> numbers(Index first, Index rows) {
    require(first >= 0 && rows >= 0 && rows <= count_ - first, name_, " has ", count_, " samples, not ", rows,
            " from ", first);
    Batch<Scalar> x(rows, shape_.dimension());
    if (rows == 0) return x;
    const ElementType& type = place_.type;
    const auto stored = [&](Index at, Index size) {
      return place_.file->read(place_.offset + at * type.bytes, size * type.bytes);
    };
    within(
        [&] {
          if (place_.fortran_order) {
            for (Index j = 0; j < x.cols(); ++j)
              type.decode(stored(j * count_ + first, rows), &x(0, column(j)), x.cols());
          } else {
            for_tiles(x.size(), 1 << 18, [&](Index at, Index size) {
              type.decode(stored(first * x.cols() + at, size), x.data() + at);
            });
          }
          require_finite(x, "the data", first);
        },
        name_);
    return x;
  }

 protected:
  /// Gives the samples another shape, whose values lie in the same order.
  void reshape(Shape shape) { shape_ = std::move(shape); }

 private:
  /// The row-major position of a sample's j-th value in Fortran order.
  [[nodiscard]] Index column(Index j) const {
    Index position = 0;
    for (const Index side : shape_) {
      position = position * side + j % side;
      j /= side;
    }
    return position;
  }

  std::string name_;
  Place place_;
  Index count_ = 0;
  Shape shape_;
};

}  // namespace chardiff::detail
