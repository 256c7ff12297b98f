#include "chardiff/calibrate/calibrate.hpp"
#include "chardiff/io/calibration.hpp"
#include "chardiff/io/sketch.hpp"
#include "support/check.hpp"
#include "support/formats.hpp"
#include "support/targets.hpp"

// Users are promised that these files open in every later release. If a test here fails, fix the code: never
// write the files again.
namespace files_released_tests {

using namespace chardiff;
namespace formats = testing::formats;

io::Path stored(const std::string& name) { return testing::source_path("tests/data/formats/" + name); }

std::string contents(const io::Path& path) {
  io::InputFile file(path);
  return file.read(0, file.size());
}

void check_against(const Batch<float>& values, const std::string& name) {
  const Batch<float> expected = io::NpyReader(stored(name)).read<float>();
  REQUIRE((values.rows() == expected.rows() && values.cols() == expected.cols()));
  CHECK((values - expected).cwiseAbs().maxCoeff() < 1e-3);
}

TEST_CASE("Version 1 sketches mean what they meant") {
  const std::string kind = GENERATE("vector", "image");
  INFO(kind);
  const auto sketch = io::read_sketch<float>(stored("v1-" + kind + "-sketch.safetensors"));
  CHECK(sketch.count == 768);
  CHECK(sketch.condition == (kind == "vector" ? "café" : ""));
  CHECK(sketch.texture.empty() == (kind == "vector"));
  const Batch<float> rows =
      detail::TensorReader(stored("v1-" + kind + "-sketch.safetensors")).matrix<float>("validation.held_out");
  const Batch<float> found = formats::readings(sketch, rows);
  // The last few readings were of the validation's frequencies, whose place the profile takes.
  const Batch<float> expected = io::NpyReader(stored("v1-" + kind + "-readings.npy")).read<float>();
  REQUIRE(found.cols() + rows.cols() + 2 == expected.cols());
  CHECK((found - expected.leftCols(found.cols())).cwiseAbs().maxCoeff() < 1e-3);
  CHECK(sketch.profile.squared_w2(detail::profile_like(sketch.profile, sketch.shape, rows)) < 1e-12);

  const testing::TemporaryFolder folder;
  io::write_sketch(folder / "again", sketch);
  CHECK(contents(folder / "again").find(bytes_of(rows.data(), rows.cols())) == std::string::npos);
  CHECK(same_values(formats::readings(io::read_sketch<float>(folder / "again"), rows), found));
  if (kind == "image") return;
  const Model<float> model = formats::vector_model();
  const Validation report = calibrate(model, 2, sketch, {.count = 1024}).validation;
  CHECK(report.after.sliced_w2 < report.before.sliced_w2);
}

TEST_CASE("Version 2 sketches mean what they meant") {
  const std::string kind = GENERATE("vector", "image");
  INFO(kind);
  const auto sketch = io::read_sketch<float>(stored("v2-" + kind + "-sketch.safetensors"));
  check_against(formats::readings(sketch, formats::start(sketch.shape.dimension())),
                "v2-" + kind + "-readings.npy");
  check_against(formats::profile_readings(sketch), "v2-" + kind + "-profile.npy");
}

TEST_CASE("Version 1 calibrations give the samples that they gave") {
  const std::string kind = GENERATE("vector", "image");
  INFO(kind);
  const auto calibration = io::read_calibration<float>(stored("v1-" + kind + "-calibration.safetensors"));
  CHECK(calibration.clusters.has_value() == (kind == "image"));
  CHECK(calibration.corrections.back().texture.empty() == (kind == "vector"));
  const Model<float> model = kind == "vector" ? formats::vector_model() : formats::image_model();
  const Batch<float> start = formats::start(model.dimension());
  check_against(sample(model, calibration, {.start = start}).samples, "v1-" + kind + "-samples.npy");
}

TEST_CASE("Version 2 calibrations give the samples that they gave") {
  const auto calibration = io::read_calibration<float>(stored("v2-fitted-calibration.safetensors"));
  CHECK(calibration.notes.at("mixed.0") == "label=a1");
  const Model<float> model = formats::video_model("label=7");
  const Batch<float> start = formats::start(model.dimension());
  check_against(sample(model, calibration, {.start = start}).samples, "v2-fitted-samples.npy");
}

TEST_CASE(
    "Version 3 calibrations give the samples that they gave, with their own weights and the tied ones") {
  const auto calibration = io::read_calibration<float>(stored("v3-fitted-calibration.safetensors"));
  const Model<float> model = formats::video_model("label=7");
  check_against(
      sample(model, calibration.sampler, {.start = formats::mixed_start(model.dimension())}).samples,
      "v3-fitted-samples.npy");
}

TEST_CASE("A version 2 calibration that replaced a named sampler opens, and says which") {
  const auto calibration = io::read_calibration<float>(stored("v2-replaced-calibration.safetensors"));
  CHECK(calibration.notes.at("replaced").starts_with("ddim"));
  const Model<float> model =
      testing::example_mixture<float>("plane").model(Schedule::discrete(), calibration.model.id);
  check_against(sample(model, calibration, {.start = formats::start(2)}).samples, "v2-replaced-samples.npy");
}

TEST_CASE("Sketches and calibrations lose nothing on the way through float or double") {
  const testing::TemporaryFolder folder;
  const std::string kind = GENERATE("vector", "image");
  INFO(kind);
  const io::Path sketch = stored("v2-" + kind + "-sketch.safetensors");
  io::write_sketch(folder / "double", io::read_sketch<double>(sketch));
  io::write_sketch(folder / "float", io::read_sketch<float>(folder / "double"));
  CHECK(contents(folder / "double").size() > contents(sketch).size());
  CHECK((contents(folder / "float") == contents(sketch)));

  const io::Path calibration = stored("v1-" + kind + "-calibration.safetensors");
  io::write_calibration(folder / "double", io::read_calibration<double>(calibration));
  io::write_calibration(folder / "float", io::read_calibration<float>(folder / "double"));
  CHECK(contents(folder / "double").size() > contents(calibration).size());
  // Written again it has today's version, so it is compared tensor by tensor.
  detail::TensorReader before(calibration);
  detail::TensorReader after(folder / "float");
  for (const std::string& name : before.names())
    CHECK(same_values(before.matrix<double>(name), after.matrix<double>(name)));
  for (const auto& [key, value] : before.metadata())
    CHECK((after.get(key) == value || key == "version" || key == "checksum"));
}

}  // namespace files_released_tests
