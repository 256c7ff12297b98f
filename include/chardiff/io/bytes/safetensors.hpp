#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "chardiff/io/bytes/array.hpp"
#include "chardiff/io/bytes/json.hpp"
#include "chardiff/io/bytes/json_writer.hpp"

namespace chardiff::detail {

namespace safetensors {

/// The limit of the reference implementation.
inline constexpr std::uint64_t max_header = 100'000'000;

/// A hash of all that a file says, whatever its layout: the metadata, then each tensor in order of name.
class Checksum {
 public:
  static constexpr const char* key = "checksum";

  explicit Checksum(const std::map<std::string, std::string>& metadata) {
    for (const auto& [name, value] : metadata) {
      if (name != key) hash_.add(text(name, '\0', value, '\0'));
    }
  }

  void add(const std::string& name, const std::string& type, const std::vector<Index>& shape,
           std::string_view bytes) {
    hash_.add(text(name, '\0', type, '\0'));
    for (const Index side : shape) hash_.add(text(side, '\0'));
    hash_.add(bytes);
  }

  [[nodiscard]] std::string hex() const { return hash_.hex(); }

 private:
  Fingerprint hash_;
};

}  // namespace safetensors

/// Builds a safetensors file of text and of float and double matrices.
class TensorWriter {
 public:
  void set(const std::string& key, std::string value) {
    require(value == valid_utf8(value), "the ", key, " '", valid_utf8(value), "' is not UTF-8 text");
    metadata_[key] = std::move(value);
  }

  /// Adds a copy of a matrix.
  template <class Matrix>
  void add(std::string name, const Matrix& matrix) {
    using Scalar = typename Matrix::Scalar;
    const Batch<Scalar>& rows = matrix;  // A row-major temporary, if it is laid out otherwise.
    tensors_.push_back({std::move(name),
                        sizeof(Scalar) == 4 ? "F32" : "F64",
                        {rows.rows(), rows.cols()},
                        std::string(bytes_of(rows.data(), rows.size()))});
  }

  void write(io::OutputFile& file) {
    std::sort(tensors_.begin(), tensors_.end(),
              [](const Tensor& a, const Tensor& b) { return a.name < b.name; });
    safetensors::Checksum checksum(metadata_);
    for (const Tensor& tensor : tensors_) checksum.add(tensor.name, tensor.type, tensor.shape, tensor.bytes);
    set(safetensors::Checksum::key, checksum.hex());
    // Doubles go first, so that every tensor is aligned for readers that map the file.
    std::stable_partition(tensors_.begin(), tensors_.end(),
                          [](const Tensor& tensor) { return tensor.type == "F64"; });
    io::JsonWriter json;
    json.open("__metadata__");
    for (const auto& [key, value] : metadata_) json.add(key, value);
    json.close();
    std::size_t offset = 0;
    for (const Tensor& tensor : tensors_) {
      json.open(tensor.name).add("dtype", tensor.type).add("shape", tensor.shape);
      json.add("data_offsets", std::vector{offset, offset + tensor.bytes.size()}).close();
      offset += tensor.bytes.size();
    }
    std::string header = json.finish();
    header.resize(round_up(static_cast<Index>(header.size()), 8), ' ');
    const std::uint64_t length = header.size();
    require(length <= safetensors::max_header, "a safetensors file cannot hold ", tensors_.size(),
            " tensors");
    file.write(bytes_of(&length, 1));
    file.write(header);
    for (const Tensor& tensor : tensors_) file.write(tensor.bytes);
  }

 private:
  struct Tensor {
    std::string name, type;
    Shape shape;
    std::string bytes;
  };

  std::map<std::string, std::string> metadata_;
  std::vector<Tensor> tensors_;
};

/// Reads the text and the matrices of a safetensors file.
class TensorReader {
 public:
  explicit TensorReader(const io::Path& path) : file_(std::make_shared<io::InputFile>(path)) {
    require(file_->size() > 9 && file_->read(8, 1) == "{", "not a safetensors file");
    double length = 0;
    ElementType{'u', 8}.decode(file_->read(0, 8), &length);
    require(length <= safetensors::max_header, "the file is corrupt: its header claims ", length, " bytes");
    data_ = 8 + static_cast<std::uint64_t>(length);
    std::uint64_t total = 0;
    const std::string header = file_->read(8, data_ - 8);
    for (const auto& [name, entry] :
         within([&] { return Json::parse(header); }, "the file is corrupt").members()) {
      if (name == "__metadata__") {
        if (entry.is_null()) continue;
        for (const auto& [key, value] : entry.members()) metadata_[key] = value.string();
        continue;
      }
      // Tensors cannot share bytes, so a small file cannot unpack into a large one.
      total += entry["data_offsets"].at(1).integer(entry["data_offsets"].at(0).integer()) -
               entry["data_offsets"].at(0).integer();
      require(total <= file_->size() - data_, "the file is truncated: its header claims more than its ",
              file_->size(), " bytes");
      tensors_.emplace(name, entry);
    }
    require(total == file_->size() - data_, "the file is corrupt: it has bytes that no tensor accounts for");
  }

  /// Fails unless the file is as a TensorWriter wrote it. A flipped bit would give plausible, wrong samples.
  void verify() {
    safetensors::Checksum checksum(metadata_);
    for (const auto& [name, entry] : tensors_) {
      checksum.add(name, entry["dtype"].string(), entry["shape"].sides(), bytes(entry));
    }
    require(checksum.hex() == get(safetensors::Checksum::key),
            "the file is corrupt: its contents do not match its checksum");
  }

  [[nodiscard]] std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(tensors_.size());
    for (const auto& entry : tensors_) all.push_back(entry.first);
    return all;
  }

  [[nodiscard]] const std::map<std::string, std::string>& metadata() const { return metadata_; }
  [[nodiscard]] std::vector<Index> axes(const std::string& name) const {
    return tensors_.at(name)["shape"].sides();
  }
  [[nodiscard]] std::uint64_t size() const { return file_->size(); }
  [[nodiscard]] bool has(const std::string& name) const { return tensors_.contains(name); }

  [[nodiscard]] const std::string& get(const std::string& key) const {
    const auto found = metadata_.find(key);
    require(found != metadata_.end(), "the metadata has no '", key, "'");
    return found->second;
  }

  /// A matrix, converted to Scalar. A size of -1 admits any. Fails on NaN or infinity unless `finite` is
  /// false.
  template <class Scalar>
  Batch<Scalar> matrix(const std::string& name, Index rows = -1, Index columns = -1, bool finite = true) {
    require(has(name), "the tensor '", name, "' is missing");
    return within(
        [&] {
          const Json& entry = tensors_.at(name);
          const std::string type = entry["dtype"].string();
          require((type == "F32" || type == "F64") && entry["shape"].size() == 2,
                  "it must be a matrix of F32 or F64");
          const ElementType element{'f', type == "F32" ? 4 : 8};
          const Index height = entry["shape"].at(0).integer(0, 1 << 29);
          const Index width = entry["shape"].at(1).integer(0, 1 << 29);
          const std::string stored = bytes(entry);
          require(std::ssize(stored) == height * width * element.bytes && (width > 0 || height <= 1) &&
                      (height > 0 || width == 0),
                  "its ", stored.size(), " bytes do not fit its shape");
          Batch<Scalar> result(height, width);
          require_size(result, rows < 0 ? height : rows, columns < 0 ? width : columns, "it");
          element.decode(stored, result.data());
          if (finite) require_finite(result, "it");
          return result;
        },
        "tensor '", name, "'");
  }

  /// A tensor of any real type and any number of axes, as samples. `file_name` is for its errors.
  [[nodiscard]] StoredArray array(const std::string& file_name, const std::string& name) const {
    static const std::map<std::string, ElementType> types{
        {"F64", {'f', 8}}, {"F32", {'f', 4}}, {"F16", {'f', 2}}, {"BF16", {'V', 2}}, {"I64", {'i', 8}},
        {"I32", {'i', 4}}, {"I16", {'i', 2}}, {"I8", {'i', 1}},  {"U8", {'u', 1}},   {"U16", {'u', 2}},
        {"U32", {'u', 4}}, {"U64", {'u', 8}}, {"BOOL", {'b', 1}}};
    const Json& entry = tensors_.at(name);
    const auto type = types.find(entry["dtype"].string());
    require(type != types.end(), "the element type ", entry["dtype"].string(), " is not supported");
    const Index first = entry["data_offsets"].at(0).integer(0, static_cast<Index>(file_->size() - data_));
    StoredArray found(file_name, {file_, static_cast<Index>(data_) + first, type->second},
                      entry["shape"].sides());
    require(found.count() * found.shape().dimension() * type->second.bytes ==
                entry["data_offsets"].at(1).integer() - first,
            "its bytes do not fit its shape");
    return found;
  }

 private:
  std::string bytes(const Json& entry) {
    const std::int64_t first = entry["data_offsets"].at(0).integer();
    return file_->read(data_ + first, entry["data_offsets"].at(1).integer() - first);
  }

  std::shared_ptr<io::InputFile> file_;
  std::uint64_t data_ = 0;
  std::map<std::string, std::string> metadata_;
  std::map<std::string, Json> tensors_;
};

}  // namespace chardiff::detail
