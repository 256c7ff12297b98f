#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "chardiff/io/bytes/npy.hpp"

namespace chardiff::io {

/// Reads a NumPy .npy file whose first axis counts samples, any rows at a time. It takes every real element
/// type, byte order, memory order and header version.
class NpyReader : private detail::StoredArray {
 public:
  explicit NpyReader(const Path& path)
      : StoredArray(
            within([&] { return detail::npy_array(path.string(), std::make_shared<InputFile>(path)); },
                   path.string())) {
    within([&] { reshape(channels_first(shape())); }, path.string());
  }

  using StoredArray::count;    ///< Of samples.
  using StoredArray::numbers;  ///< `numbers<Scalar>(first, rows)`: as `read`, but uint8 keeps its values.
  using StoredArray::read;     ///< `read<Scalar>(first, rows)`, or all. uint8 is mapped to [-1, 1].
  using StoredArray::require_shape;  ///< `require_shape(expected, whose)` fails, naming both shapes.
  using StoredArray::shape;          ///< Of one sample.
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
