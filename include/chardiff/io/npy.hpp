#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "chardiff/core/finite.hpp"
#include "chardiff/core/samples.hpp"
#include "chardiff/io/elements.hpp"
#include "chardiff/io/json.hpp"

namespace chardiff::io {

/// Reads a NumPy .npy file whose first axis counts samples, any rows at a time. It takes every real element
/// type, byte order, memory order and header version. uint8 is taken for pixels, and mapped to [-1, 1].
class NpyReader {
 public:
  explicit NpyReader(const Path& path)
      : name_(path.string()), file_(within([&] { return InputFile(path); }, name_)) {
    within([&] { read_header(); }, name_);
  }

  [[nodiscard]] Index count() const { return count_; }
  /// Of one sample. An array with one axis holds samples of shape (1).
  [[nodiscard]] const Shape& shape() const { return shape_; }

  /// Fails, naming both shapes, unless the expected shape admits these samples.
  void require_shape(const Shape& expected, const char* whose) const {
    require(expected.admits(shape_), name_, " holds samples of shape ", shape_, ", but ", whose,
            " have shape ", expected, likely_cause(shape_, expected));
  }

  /// Fails on NaN or infinity.
  template <class Scalar>
  Batch<Scalar> read(Index first, Index rows) {
    Batch<Scalar> x = numbers<Scalar>(first, rows);
    if (type_.kind == 'u' && type_.bytes == 1) scale_pixels<Scalar>(x);
    return x;
  }

  /// The same for labels, masks and matrices, where uint8 keeps its own values.
  template <class Scalar>
  Batch<Scalar> numbers(Index first, Index rows) {
    require(first >= 0 && rows >= 0 && rows <= count_ - first, name_, " has ", count_, " samples, not ", rows,
            " from ", first);
    Batch<Scalar> x(rows, shape_.dimension());
    if (rows == 0) return x;
    within(
        [&] {
          const auto stored = [&](Index at, Index size) {
            return file_.read(data_ + at * type_.bytes, size * type_.bytes);
          };
          if (fortran_order_) {
            for (Index j = 0; j < x.cols(); ++j)
              type_.decode(stored(j * count_ + first, rows), &x(0, column(j)), x.cols());
          } else {
            detail::for_tiles(x.size(), 1 << 18, [&](Index at, Index size) {
              type_.decode(stored(first * x.cols() + at, size), x.data() + at);
            });
          }
          require_finite(x, "the data", first);
        },
        name_);
    return x;
  }

  template <class Scalar>
  Batch<Scalar> read() {
    return read<Scalar>(0, count_);
  }

 private:
  void read_header() {
    require(file_.size() >= 10 && file_.read(0, 6) == "\x93NUMPY",
            "not a .npy file; write one with numpy.save (not savez or savetxt)");
    const int version = static_cast<unsigned char>(file_.read(6, 1)[0]);
    require(version >= 1 && version <= 3, ".npy format version ", version, " is not supported");
    const ElementType length_type{'u', version == 1 ? 2 : 4};
    double length = 0;
    length_type.decode(file_.read(8, length_type.bytes), &length);
    require(length <= 1 << 20, "the .npy header is corrupt: it claims ", length, " bytes");
    data_ = 8 + length_type.bytes + static_cast<Index>(length);
    const std::string literal = file_.read(8 + length_type.bytes, static_cast<Index>(length));
    const Json header = within([&] { return Json::parse(as_json(literal)); }, "the .npy header is corrupt");

    require(!header["descr"].is_array(), "structured arrays are not supported; save a plain array");
    const std::string descr = header["descr"].string();
    require(descr.size() == 3 && std::string_view("<>|=").find(descr[0]) != std::string_view::npos,
            "the element type '", descr, "' is not supported; save real numbers, such as float32");
    type_ = {descr[1], descr[2] - '0', descr[0] == '>'};
    type_.decode<double>({}, nullptr);
    fortran_order_ = header["fortran_order"].flag();

    const Json axes = header["shape"];
    require(axes.size() >= 1 && axes.size() <= 8, "the array has ", axes.size(),
            " axes; it needs one sample in each row");
    count_ = axes.at(0).integer();
    for (std::size_t i = 1; i < axes.size(); ++i) shape_.push_back(axes.at(i).integer());
    if (shape_.empty()) shape_ = {1};
    require(count_ > 0, "the array holds no samples");
    const Index held = (static_cast<Index>(file_.size()) - data_) / type_.bytes / shape_.dimension();
    require(count_ <= held, "the file is truncated: its header claims ", count_, " samples of shape ", shape_,
            ", but it holds ", held);
    shape_ = channels_first(shape_);
  }

  /// The header is a Python literal that differs from JSON only in its punctuation and capitals.
  static std::string as_json(std::string header) {
    std::erase(header, 'L');  // Python 2 marked long integers.
    for (const auto& [from, to] : {std::pair{'\'', '"'}, {'(', '['}, {')', ']'}, {'T', 't'}, {'F', 'f'}}) {
      std::replace(header.begin(), header.end(), from, to);
    }
    return header;
  }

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
  InputFile file_;
  ElementType type_;
  bool fortran_order_ = false;
  Index data_ = 0;
  Index count_ = 0;
  Shape shape_;
};

/// Writes `count` samples to a .npy file, a batch at a time. The file appears at `commit`.
template <class Scalar>
class NpyWriter {
 public:
  NpyWriter(const Path& path, Index count, const Shape& shape)
      : file_(path), left_(count), dimension_(shape.dimension()) {
    require(count >= 0 && count <= (Index{1} << 56) / dimension_, "cannot write ", count,
            " samples of shape ", shape);
    std::string header =
        text("{'descr': '<f", sizeof(Scalar), "', 'fortran_order': False, 'shape': (", count);
    for (const Index side : shape) header += text(", ", side);
    header += "), }";
    header.resize(detail::round_up(static_cast<Index>(header.size()) + 11, 64) - 11, ' ');
    const auto length = static_cast<std::uint16_t>(header.size() + 1);
    file_.require_space(count * dimension_ * sizeof(Scalar));
    file_.write(text("\x93NUMPY\x01", '\0', bytes_of(&length, 1), header, '\n'));
  }

  [[nodiscard]] const Path& partial() const { return file_.partial(); }

  void write(ConstView<Scalar> x) {
    require_size(x, std::min(x.rows(), left_), dimension_, "the batch to write");
    file_.write(bytes_of(x.data(), x.size()));
    left_ -= x.rows();
  }

  void commit() {
    require(left_ == 0, left_, " samples have not been written");
    file_.commit();
  }

 private:
  OutputFile file_;
  Index left_;
  Index dimension_;
};

/// Writes a batch as an array of shape (rows, shape...), or (rows, columns) if no shape is given.
template <Rows Matrix>
void write_npy(const Path& path, const Matrix& x, const Shape& shape = {}) {
  NpyWriter<typename Matrix::Scalar> writer(path, x.rows(), shape.empty() ? Shape{x.cols()} : shape);
  writer.write(x);
  writer.commit();
}

}  // namespace chardiff::io
