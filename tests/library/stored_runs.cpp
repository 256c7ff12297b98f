#include <set>

#include "chardiff/condition/classifier_free.hpp"
#include "chardiff/io/memory.hpp"
#include "support/fields.hpp"
#include "support/quality.hpp"

// Long runs that are kept for another try, or in a user's folder.
namespace stored_run_tests {

using namespace chardiff;

constexpr Index count = 32;
/// The steps of all long runs but the last are asked again for a quarter of them only.
constexpr Index spared = 31 * count * 3 / 4;

CalibrateOptions unchecked() { return {.count = count, .validate = false, .refine = false}; }

Model<float> in_folder(const Model<float>& model, const io::Path& folder, bool lasting = true) {
  return model.with_memory(std::make_shared<io::FolderMemory<float>>(folder, lasting));
}

std::set<io::Path> files_in(const io::Path& folder) {
  return {std::filesystem::directory_iterator(folder), std::filesystem::directory_iterator()};
}

void interrupt(const Model<float>& model) {
  CalibrateOptions options = unchecked();
  options.reporter = [](std::string_view stage, double /*share*/) {
    require(stage != "fitting", "interrupted");
  };
  CHECK_REFUSED(calibrate(model, 3, options), "interrupted");
}

/// The evaluations that a model's memory saves. The result must be the same as without it.
Index saved(const Model<float>& model, int steps = 3) {
  const auto resumed = calibrate(model, steps, unchecked());
  const auto anew = calibrate(model.with_memory(std::make_shared<Memory<float>>()), steps, unchecked());
  CHECK(resumed.sampler.solver == anew.sampler.solver);
  return anew.model_evaluations - resumed.model_evaluations;
}

TEST_CASE("A calibration that fails keeps its long runs, unless the model then changes at some levels") {
  const bool on_disk = GENERATE(false, true);
  const testing::TemporaryFolder folder;
  double scale = 2;
  const Model<float> plain = testing::elementwise<float>({{2, 3}}, [&](double y, double ratio, auto...) {
    return testing::two_modes(y, ratio, ratio > 3 && ratio < 8 ? 0.01 * scale : 0, 0.6, 0.3);
  });
  // On disk, each try is as if in a new process.
  const auto model = [&] { return on_disk ? in_folder(plain, folder / "runs", false) : plain; };
  interrupt(model());
  CHECK(saved(model()) == spared);
  CHECK(!exists(folder / "runs"));
  interrupt(model());
  scale = 6;
  CHECK(saved(model()) <= 0);
}

TEST_CASE(
    "A lasting folder serves another step count, unless one prompt has changed below the highest noise") {
  const testing::TemporaryFolder folder;
  const auto model = [&](Index odd) {
    const auto clean = [=](double y, double ratio, Index sample, Index /*j*/) {
      const double size = sample % 256 == odd ? 0.4 : 1;
      return testing::two_modes(y, ratio, 0, 0.6 * size, 0.3 * size);
    };
    return in_folder(
        testing::elementwise<float>(
            {.shape = {2, 4}, .predicts = Prediction::clean, .schedule = Schedule::flow(), .conditions = 256},
            clean),
        folder / "runs");
  };
  CHECK(saved(model(-1)) == 0);
  CHECK(saved(model(-1), 4) == spared);
  CHECK(saved(model(0), 4) <= 0);
  CHECK(saved(model(0), 5) > 0);
  CHECK(saved(model(-1), 5) == spared);
}

TEST_CASE("Nothing that another calibration stored is removed from a folder") {
  const testing::TemporaryFolder folder;
  const auto model = [&](const char* id, double tone, bool lasting = true) {
    return in_folder(testing::two({.shape = {2, 3}, .id = id}, 0, tone), folder.path(), lasting);
  };
  std::set<io::Path> stored{folder.write("notes.txt", "mine")};
  const auto still_there = [&] {
    const std::set<io::Path> now = files_in(folder.path());
    const std::set<io::Path> before = std::exchange(stored, now);
    return std::ranges::includes(now, before);
  };
  interrupt(model("", 0.59, false));
  for (const auto& each : {model("named", 0.6), model("", 0.6), model("", 0.61), model("", 0.6, false)}) {
    CHECK(still_there());
    (void)calibrate(each, 3, unchecked());
  }
  CHECK_REFUSED(calibrate(model("", 0.6), 3, make_sketch(Batch<float>(9 * Noise{}.batch<float>(500, 6))),
                          {.count = 256}),
                "does not make this data");
  CHECK(still_there());
  CHECK(saved(model("named", 0.6)) == spared);
  CHECK(saved(model("", 0.6)) == spared);
}

TEST_CASE("A wrapper keeps its model's folder") {
  const Model<float> plain = testing::two({{2, 3}});
  const auto memory = std::make_shared<io::FolderMemory<float>>("unused", true);
  const Model<float> model = plain.with_memory(memory);
  for (const auto& wrapped :
       {clipped(model), chunked(model, 2), classifier_free(branches(model, plain), {.scale = 2})})
    CHECK(&wrapped.memory() == memory.get());
}

}  // namespace stored_run_tests
