#include "chardiff/io/diffusers.hpp"
#include "chardiff/io/npy.hpp"
#include "chardiff/onnx/model.hpp"
#include "support/quality.hpp"

namespace onnx_graphs {

using namespace chardiff;
using testing::relative_error;

std::filesystem::path fixture(const std::string& name) {
  return testing::source_path("tests/data/onnx/" + name);
}

/// The probe graphs answer x / 2 + timestep / 1000, plus any label and the sum of any context's tokens.
onnx::Graph probe(const std::string& name, const std::vector<onnx::Input>& inputs = {}) {
  return {fixture(name + ".onnx"), {.predicts = Prediction::clean}, inputs};
}

Batch<double> column(Index rows) {
  return Eigen::VectorXd::LinSpaced(rows, 0, static_cast<double>(rows - 1));
}

const Level middle = Schedule::discrete().at_time(500);
const onnx::Input no_context{"context", Batch<double>::Zero(1, 3)};

TEST_CASE("The timestep's type and rank, and a fixed batch, come from the graph") {
  const std::string name = GENERATE("int64-timestep", "scalar-timestep", "batch-of-one");
  CAPTURE(name);
  const Model<double> model = probe(name).model<double>();
  const bool whole = name != "scalar-timestep";
  CHECK(model.options().integer_time == whole);
  CHECK(model.options().condition.empty());

  const Model<double> twin(
      [](ConstView<double> x, const Level& level) { return x.array() / 2 + level.time / 1000; },
      {.shape = {3}, .predicts = Prediction::clean});
  const Sampler free{Dpmpp{}, make_grid(model.schedule(), {.steps = 20, .spacing = Spacing::karras})};
  const Sampler snapped{free.solver, free.grid.snapped()};
  const Batch<double> x = sample(model, free, {.count = 5}).samples;
  CHECK(relative_error(x, sample(twin, whole ? snapped : free, {.count = 5}).samples) < 1e-6);
  CHECK(relative_error(x, sample(twin, whole ? free : snapped, {.count = 5}).samples) > 1e-4);
}

#if ORT_API_VERSION >= 24
TEST_CASE("A graph with inputs of unknown rank, and variance on a symbolic axis, answers as a declared one") {
  const std::vector<onnx::Input> inputs{{"class_labels", column(5)},
                                        {"context", Noise{}.batch<double>(5, 6), {2, 3}}};
  const Batch<double> x = Noise{1}.batch<double>(5, 3);
  for (const bool learned : {false, true}) {
    const onnx::Graph loose(fixture("loose.onnx"),
                            {.shape = {3}, .predicts = Prediction::clean, .learned_variance = learned},
                            inputs);
    CHECK(loose.model<double>().denoise(x, middle) ==
          probe("labelled", inputs).model<double>().denoise(x, middle));
  }
  CHECK_REFUSED(probe("loose", inputs), "give the shape");
}
#endif

TEST_CASE("Each sample meets its own inputs, in any batch") {
  const std::string name = GENERATE("labelled", "labelled-batch-of-three");
  const Batch<double> context = Noise{}.batch<double>(1, 6);
  const onnx::Graph graph = probe(name, {{"class_labels", column(9)}, {"context", context}});
  const Batch<double> x = Noise{1}.batch<double>(5, 3);
  const auto expected = [&](double scale) -> Batch<double> {
    Batch<double> sum =
        (x.array() / 2 + 0.5).matrix().rowwise() + (context.leftCols(3) + context.rightCols(3)).row(0);
    return sum.colwise() + (20 + scale * (column(9).col(0).tail(5).array() - 20)).matrix();
  };
  CHECK(relative_error(graph.model<double>().denoise(x, {middle, 4}), expected(1)) < 1e-6);
  const auto guided =
      classifier_free(graph.branches<double>({{"class_labels", Batch<double>{{20}}}}), {.scale = 3});
  CHECK(relative_error(guided.denoise(x, {middle, 4}), expected(3)) < 1e-6);
  CHECK_REFUSED(
      guided.denoise(x, {middle, 5}),
      "'class_labels' has shape (9, 1), but the run needs one row for all samples, or at least (10, 1)");
}

TEST_CASE("An input may cycle, or come without a batch axis") {
  const onnx::Input tokens{"context", Batch<double>::Ones(2, 3), {3}};
  const onnx::Graph graph = probe("labelled", {{"class_labels", column(2), {}, true}, tokens});
  CHECK(graph.rows(tokens) == 1);
  const Batch<double> out =
      graph.model<double>().denoise(Batch<double>(Batch<double>::Zero(3, 3)), {middle, 7});
  CHECK(relative_error(out.col(0), Eigen::Vector3d(3.5, 2.5, 3.5)) < 1e-6);
}

TEST_CASE("The condition names the inputs, whatever their order") {
  const onnx::Input label{"class_labels", Batch<double>{{3}}};
  const auto condition = [](const std::vector<onnx::Input>& inputs) {
    return probe("labelled", inputs).model<float>().options().condition;
  };
  CHECK(condition({label, no_context}).starts_with("class_labels=3, context="));
  CHECK(condition({label, no_context}) == condition({no_context, label}));
  CHECK(condition({label, no_context}) != condition({label, {"context", Batch<double>::Ones(1, 3)}}));
}

TEST_CASE("Inputs that do not fit the graph are refused") {
  const onnx::Input label{"class_labels", Batch<double>{{3}}};
  CHECK_REFUSED(probe("labelled", {label}), "needs a value for its input 'context', of shape (-1, -1, 3)");
  CHECK_REFUSED(probe("labelled", {label, no_context, label}), "'class_labels' is given twice");
  CHECK_REFUSED(probe("labelled", {{"label", label.values}}), "'label'; choose from class_labels, context");
  CHECK_REFUSED(probe("scalar-timestep", {label}), "takes only a sample and a timestep");
  CHECK_REFUSED(probe("labelled", {{"class_labels", Batch<double>{{0.5}}}, no_context}), "whole numbers");
  CHECK_REFUSED(probe("labelled", {label, {"context", Batch<double>::Zero(1, 8), {2, 4}}}),
                "'context' has shape (1, 2, 4), but the graph takes (-1, -1, 3)");
  CHECK_REFUSED(
      probe("labelled", {label, no_context}).branches<float>({{"context", Batch<double>::Zero(1, 6)}}),
      "rows of shape (1, 3), but its unconditional value has rows of shape (2, 3)");
}

TEST_CASE("The id covers weights in other files, whatever they are called") {
  const testing::TemporaryFolder folder;
  std::filesystem::copy(fixture("outside"), folder.path());
  const auto model = [&] {
    return onnx::load_model<float>(folder / "model.onnx", {.predicts = Prediction::clean});
  };
  const std::string before = model().options().id;
  CHECK(before == probe("outside/model").model<float>().options().id);
  const float half = 0.25F;
  (void)folder.write("half", std::string(bytes_of(&half, 1)));
  CHECK(std::abs(model().denoise(Batch<float>(Batch<float>::Ones(1, 3)), middle)(0, 0) - 0.75) < 1e-6);
  CHECK(model().options().id != before);
}

TEST_CASE("A usual shape fills only the axes that the graph leaves open") {
  const auto shape = [](const std::string& name, const std::vector<onnx::Input>& inputs) {
    return onnx::Graph(fixture(name), {}, inputs, {9, 16, 8}).model<float>().options().shape;
  };
  CHECK(shape("scalar-timestep.onnx", {}) == Shape{3});
  CHECK(shape("pipeline/unet/model.onnx", {{"encoder_hidden_states", Batch<double>::Zero(1, 8)}}) ==
        Shape{4, 16, 8});
}

TEST_CASE("A text-conditioned UNet under classifier-free guidance matches StableDiffusionPipeline") {
  const auto read = [](const std::string& name) {
    return io::NpyReader(fixture("pipeline/" + name + ".npy")).read<double>();
  };
  const Batch<double> prompts = read("prompts");
  const Batch<double> negative = read("negative");
  const Batch<float> start = read("start").cast<float>();
  const auto config = io::SchedulerConfig::read(fixture("pipeline/scheduler/scheduler_config.json"));
  const auto path = fixture("pipeline/unet/model.onnx");

  const onnx::Graph unet(path,
                         {.shape = {4, 8, 8}, .predicts = config.prediction(), .schedule = config.schedule()},
                         {{"encoder_hidden_states", prompts}});
  const Branches<float> network = unet.branches<float>({{"encoder_hidden_states", negative}});
  const Model<float> guided = classifier_free(network, {.scale = 5});
  const Result<float> result = sample(guided, config.sampler(8), {.start = start});

  CHECK(relative_error(result.samples.cast<double>(), read("guided")) < 1e-4);
  CHECK(result.model_calls == 16);
  const Model<float> rescaled = classifier_free(network, {.scale = 5, .rescale = 0.7});
  CHECK(relative_error(sample(rescaled, config.sampler(8), {.start = start}).samples.cast<double>(),
                       read("rescaled")) < 1e-4);
  // The tolerance is far below what each setting changes.
  CHECK(relative_error(read("rescaled"), read("guided")) > 1e-2);
  CHECK(relative_error(sample(network.conditional, config.sampler(8), {.start = start}).samples,
                       result.samples) > 1e-2);
  const Model<float> described =
      onnx::load_model<float>(path, {onnx::Input{"encoder_hidden_states", prompts}});
  CHECK(described.options().shape == Shape{4, 8, 8});
  CHECK(described.schedule() == config.schedule());
  CHECK_REFUSED(onnx::load_model<float>(fixture("scalar-timestep.onnx")), "no scheduler_config.json");
  CHECK_REFUSED(onnx::Graph(path, {}, {{"encoder_hidden_states", prompts}}),
                "leaves the shape of a sample open");
}

}  // namespace onnx_graphs
