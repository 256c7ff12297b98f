#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "chardiff/io/bytes/array.hpp"

namespace chardiff::detail {

/// A .npy header is a Python literal that differs from JSON only in its punctuation and capitals.
inline Json npy_header(std::string header) {
  std::erase(header, 'L');  // Python 2 marked long integers.
  for (const auto& [from, to] : {std::pair{'\'', '"'}, {'(', '['}, {')', ']'}, {'T', 't'}, {'F', 'f'}}) {
    std::replace(header.begin(), header.end(), from, to);
  }
  return within([&] { return Json::parse(header); }, "the .npy header is corrupt");
}

inline StoredArray npy_array(const std::string& name, const std::shared_ptr<io::InputFile>& file) {
  require(file->size() >= 10 && file->read(0, 6) == "\x93NUMPY",
          "not a .npy file; write one with numpy.save (not savez or savetxt)");
  const int version = static_cast<unsigned char>(file->read(6, 1)[0]);
  require(version >= 1 && version <= 3, ".npy format version ", version, " is not supported");
  const ElementType length_type{'u', version == 1 ? 2 : 4};
  double length = 0;
  length_type.decode(file->read(8, length_type.bytes), &length);
  require(length <= 1 << 20, "the .npy header is corrupt: it claims ", length, " bytes");
  const Json header = npy_header(file->read(8 + length_type.bytes, static_cast<Index>(length)));

  require(!header["descr"].is_array(), "structured arrays are not supported; save a plain array");
  const std::string descr = header["descr"].string();
  require(descr.size() == 3 && std::string_view("<>|=").find(descr[0]) != std::string_view::npos,
          "the element type '", descr, "' is not supported; save real numbers, such as float32");
  const ElementType type{descr[1], descr[2] - '0', descr[0] == '>'};
  return {name,
          {file, 8 + length_type.bytes + static_cast<Index>(length), type, header["fortran_order"].flag()},
          header["shape"]};
}

}  // namespace chardiff::detail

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
