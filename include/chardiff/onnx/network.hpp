#pragma once

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "chardiff/core/parallel.hpp"
#include "chardiff/onnx/files.hpp"

namespace chardiff::onnx {

/// An input or output of a graph. A free axis has length -1.
struct Port {
  std::string name;
  std::vector<std::int64_t> axes;
  ONNXTensorElementDataType type;
  bool ranked = true;  ///< If not, the graph does not say how many axes it has, and `axes` is one free axis.

  [[nodiscard]] bool is_integer() const {
    return type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 || type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32;
  }
};

/// Whether a shape has the declared axes.
inline bool fits(const Shape& declared, const Shape& shape) {
  return std::equal(declared.begin(), declared.end(), shape.begin(), shape.end(),
                    [](Index fixed, Index side) { return fixed < 0 || fixed == side; });
}

/// An ONNX graph on the CPU. It converts numbers to and from the types that the graph declares, and reports
/// ONNX Runtime's failures as Errors. Calls from several threads at once are safe.
class Network {
 public:
  explicit Network(const io::Path& path) {
    guarded([&] {
      require(io::InputFile(path).size() > 0, "the file is empty");
      Ort::SessionOptions options;
      options.SetIntraOpNumThreads(thread_count());
      // Between calls the cores belong to our own threads.
      options.AddConfigEntry("session.force_spinning_stop", "1");
      session_ = Ort::Session(environment_, path.c_str(), options);
      const Ort::AllocatorWithDefaultOptions names;
      for (std::size_t i = 0; i < session_.GetInputCount(); ++i) {
        inputs_.push_back(port(session_.GetInputNameAllocated(i, names).get(), session_.GetInputTypeInfo(i)));
      }
      require(!inputs_.empty() && session_.GetOutputCount() > 0, "the graph has no input or no output");
      output_ = port(session_.GetOutputNameAllocated(0, names).get(), session_.GetOutputTypeInfo(0));
      // A small network's layers are too brief to share out, so each thread runs samples of its own instead.
      const auto& axes = inputs_[0].axes;
      const double values = axes.size() < 2 ? 0
                                            : std::accumulate(
                                                  axes.begin() + 1, axes.end(), 1.0,
                                                  [](double product, std::int64_t side) {
                                                    return side > 0 ? product * static_cast<double>(side) : 0;
                                                  });
      small_ = values > 0 && values <= 4096 && is_light(path);
      if (!small_) return;
      options.SetIntraOpNumThreads(1);
      session_ = Ort::Session(environment_, path.c_str(), options);
    });
  }

  [[nodiscard]] const std::vector<Port>& inputs() const { return inputs_; }
  /// The first output. Any others are not computed.
  [[nodiscard]] const Port& output() const { return output_; }

  /// A tensor for an input, whose i-th element is `value(i)`.
  template <class Value>
  static Ort::Value tensor(const Port& port, const std::vector<std::int64_t>& axes, const Value& value) {
    Ort::Value result =
        Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), axes.data(), axes.size(), port.type);
    const auto size = static_cast<Index>(result.GetTensorTypeAndShapeInfo().GetElementCount());
    visit(port, result.GetTensorMutableRawData(), [&]<class Element>(Element* elements) {
      for (Index i = 0; i < size; ++i) elements[i] = static_cast<Element>(value(i));
    });
    return result;
  }

  /// Runs the graph on one tensor for each input, and returns the output with its first axis as the rows.
  template <class Scalar>
  [[nodiscard]] Batch<Scalar> run(const std::vector<Ort::Value>& feeds) const {
    return guarded([&] {
      std::vector<const char*> names;
      for (const Port& input : inputs_) names.push_back(input.name.c_str());
      const char* wanted = output_.name.c_str();
      Ort::Value result = std::move(
          session_.Run(Ort::RunOptions(nullptr), names.data(), feeds.data(), feeds.size(), &wanted, 1)[0]);
      const auto info = result.GetTensorTypeAndShapeInfo();
      require(info.GetDimensionsCount() > 0 && info.GetElementCount() > 0,
              "the graph's output has no batch of values");
      const Index rows = info.GetShape()[0];
      Batch<Scalar> out(rows, static_cast<Index>(info.GetElementCount()) / rows);
      visit(output_, result.GetTensorMutableRawData(), [&](const auto* elements) {
        std::transform(elements, elements + out.size(), out.data(),
                       [](auto value) { return static_cast<Scalar>(value); });
      });
      return out;
    });
  }

  /// Calls `work(first, size)` on chunks of a batch: the graph's fixed batch, or about what stays in cache.
  template <class Work>
  void for_chunks(const Port& input, Index rows, Index dimension, const Work& work) const {
    const Index chunk = input.axes[0] > 0
                            ? input.axes[0]
                            : std::clamp<Index>((Index{1} << (small_ ? 14 : 16)) / dimension, 1, 4096);
    small_ ? chardiff::detail::for_parts(rows, chunk, work) : chardiff::detail::for_tiles(rows, chunk, work);
  }

 private:
  static bool is_light(const io::Path& path) {
    constexpr std::uintmax_t most = 16 << 20;
    if (file_size(path) >= most) return false;
    std::uintmax_t bytes = 0;
    for (const io::Path& file : files_of(path)) bytes += file_size(file);
    return bytes < most;
  }

  template <class Work>
  static auto guarded(const Work& work) -> decltype(work()) {
    try {
      return work();
    } catch (const Ort::Exception& error) {
      std::string message = error.what();
      std::replace(message.begin(), message.end(), '\n', ' ');
      fail("ONNX Runtime: ", message);
    }
  }

  static Port port(const char* name, const Ort::TypeInfo& info) {
    require(info.GetONNXType() == ONNX_TYPE_TENSOR, "'", name, "' is not a tensor");
    const auto tensor_info = info.GetTensorTypeAndShapeInfo();
#if ORT_API_VERSION >= 24  // Before that, an unknown rank looks like a scalar's.
    if (!tensor_info.HasShape()) return {name, {-1}, tensor_info.GetElementType(), false};
#endif
    return {name, tensor_info.GetShape(), tensor_info.GetElementType()};
  }

  template <class Work>
  static void visit(const Port& port, void* data, const Work& work) {
    switch (port.type) {
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
        return work(static_cast<float*>(data));
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16:
        return work(static_cast<Eigen::half*>(data));
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16:
        return work(static_cast<Eigen::bfloat16*>(data));
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE:
        return work(static_cast<double*>(data));
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32:
        return work(static_cast<std::int32_t*>(data));
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:
        return work(static_cast<std::int64_t*>(data));
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL:
        return work(static_cast<bool*>(data));
      default:
        fail("'", port.name, "' has ONNX element type ", static_cast<int>(port.type),
             "; float16, bfloat16, float32, float64, int32, int64 and bool are supported");
    }
  }

  // Failures arrive as exceptions, so ONNX Runtime's own log would only repeat them.
  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL, "chardiff"};
  mutable Ort::Session session_{nullptr};
  std::vector<Port> inputs_;
  Port output_{};
  bool small_ = false;
};

}  // namespace chardiff::onnx
