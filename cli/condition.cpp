#include "condition.hpp"

#include <cstdlib>
#include <optional>

#include "chardiff/condition/blur.hpp"
#include "chardiff/condition/posterior.hpp"
#include "chardiff/io/npy.hpp"

#ifdef CHARDIFF_WITH_ONNX
#include "chardiff/onnx/model.hpp"
#endif

namespace cli {

namespace {

using chardiff::Batch;
using chardiff::Index;
using chardiff::require;
using chardiff::Shape;
using chardiff::io::NpyReader;

std::optional<double> as_number(const std::string& word) {
  char* end = nullptr;
  const double value = std::strtod(word.c_str(), &end);
  return word.empty() || *end != '\0' ? std::nullopt : std::optional(value);
}

/// The shape as NumPy gives it, but for a last axis of length 1.
Shape array_shape(const NpyReader& file) {
  Shape shape{file.count()};
  if (file.shape() != Shape{1}) shape.insert(shape.end(), file.shape().begin(), file.shape().end());
  return shape;
}

chardiff::Dense<float> read_matrix(const std::string& path, const chardiff::Model<float>& model) {
  NpyReader file(path);
  Batch<float> matrix = file.numbers<float>(0, file.count());
  if (matrix.cols() == 1 && matrix.rows() == model.dimension()) matrix.resize(1, model.dimension());
  require(matrix.cols() == model.dimension(), "the operator ", path, " has shape ", array_shape(file),
          ", but the model's samples have shape ", model.options().shape, "; it needs shape (m, ",
          model.dimension(), ")");
  return chardiff::Dense<float>(matrix);
}

template <class Operator>
chardiff::Observation<float> read_observation(const Operator& map, const ConditionOptions& options,
                                              Conditions& conditions) {
  NpyReader file(options.observe);
  const Batch<float> y = chardiff::as_measurements(map, file.read<float>());
  const Index size = map.measurements();
  const Index dimension = map.shape().dimension();
  require(y.cols() == size, "the observation ", options.observe, " has shape ", array_shape(file),
          ", but the operator has shape (", size, ", ", dimension, "), so an observation has ", size,
          " values");
  if (y.rows() > 1) {
    conditions.per_sample.emplace_back(chardiff::text("for an operator of shape (", size, ", ", dimension,
                                                      "), the observation ", options.observe),
                                       array_shape(file));
  }
  return {map, y, options.noise.value_or(0)};
}

chardiff::Observation<float> make_observation(const chardiff::Model<float>& model,
                                              const ConditionOptions& options, Conditions& conditions) {
  const std::string& given = options.linear_operator;
  const std::string kind = given.substr(0, given.find(':') + 1);
  const std::string argument = given.substr(kind.size());
  const Shape& shape = model.options().shape;
  const auto with = [&](const auto& map) { return read_observation(map, options, conditions); };
  if (kind == "mask:") {
    NpyReader file(argument);
    return with(chardiff::Mask<float>(shape, file.numbers<float>(0, file.count())));
  }
  if (kind != "blur:" && kind != "downsample:") {
    require(std::filesystem::exists(given), "--operator ", given,
            " is no file; give a matrix .npy, mask:KEEP.npy, blur:PIXELS or downsample:FACTOR");
    return with(read_matrix(given, model));
  }
  const double number = as_number(argument).value_or(0);
  require(number > 0 && number < 1e6, "--operator ", kind, " needs a positive number, got '", argument, "'");
  if (kind == "blur:") return with(chardiff::fft::Blur<float>::gaussian(shape, number));
  require(number == std::floor(number), "--operator downsample: needs a whole number, got ", number);
  return with(chardiff::Downsample<float>(shape, static_cast<Index>(number)));
}

#ifdef CHARDIFF_WITH_ONNX
std::vector<chardiff::onnx::Input> read_inputs(const std::vector<std::string>& words, bool cycle) {
  std::vector<chardiff::onnx::Input> inputs;
  for (const std::string& word : words) {
    const std::size_t split = word.find('=');
    require(split != std::string::npos && split > 0 && split + 1 < word.size(),
            "an input is given as NAME=FILE.npy or NAME=NUMBER, got '", word, "'");
    const std::string value = word.substr(split + 1);
    if (const std::optional<double> number = as_number(value)) {
      inputs.push_back({word.substr(0, split), Batch<double>::Constant(1, 1, *number)});
    } else {
      NpyReader file(value);
      inputs.push_back({word.substr(0, split), file.numbers<double>(0, file.count()), file.shape(), cycle});
    }
  }
  return inputs;
}
#endif

}  // namespace

void Conditions::require_count(Index count) const {
  for (const auto& [what, shape] : per_sample) {
    Shape needed = shape;
    needed[0] = count;
    require(shape == needed, what, " has shape ", shape, ", but ", count,
            " samples need one row for all, or shape ", needed);
  }
}

#ifdef CHARDIFF_WITH_ONNX
chardiff::Model<float> conditioned_network(const std::string& path, chardiff::ModelOptions model,
                                           const ConditionOptions& options, Conditions& conditions) {
  model.condition = options.name;
  const auto inputs = read_inputs(options.inputs, options.cycle);
  const auto unconditional = read_inputs(options.unconditional, options.cycle);
  const chardiff::onnx::Graph graph(path, model, inputs,
                                    model.shape.empty() ? chardiff::onnx::usual_shape(path) : Shape{});
  for (const auto* list : {&inputs, &unconditional}) {
    for (const chardiff::onnx::Input& input : *list) {
      if (options.cycle || graph.rows(input) == 1) continue;
      Shape shape{input.values.rows()};
      if (input.shape != Shape{1}) shape.insert(shape.end(), input.shape.begin(), input.shape.end());
      conditions.per_sample.emplace_back("the input '" + input.name + "'", shape);
    }
  }
  if (!options.scale) return graph.model<float>();
  chardiff::ClassifierFree guidance{.scale = *options.scale, .rescale = options.rescale.value_or(0)};
  if (!options.interval.empty()) {
    guidance.sigma_min = options.interval.front();
    guidance.sigma_max = options.interval.back();
  }
  return classifier_free(graph.branches<float>(unconditional), guidance);
}
#endif

chardiff::Model<float> observed(const chardiff::Model<float>& model, const ConditionOptions& options,
                                Conditions& conditions) {
  conditions.observed = true;
  chardiff::PosteriorOptions settings{.pilot = options.pilot, .pilot_evaluations = &conditions.pilot_calls};
  if (options.iterations) settings.iterations = *options.iterations;
  return posterior(model, make_observation(model, options, conditions), settings);
}

}  // namespace cli
