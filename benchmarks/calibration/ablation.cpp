// What each stage adds at five calls, with no check after them.

#include <cstdio>
#include <functional>
#include <map>
#include <print>

#include "chardiff/chardiff.hpp"
#include "chardiff/io/npy.hpp"
#include "chardiff/onnx/features.hpp"
#include "chardiff/onnx/model.hpp"
#include "parts.hpp"
#include "support/targets.hpp"

namespace {

using namespace chardiff;
using Measure =
    std::function<std::string(const std::function<Batch<float>(Index count, std::uint64_t seed)>&)>;

class Table {
 public:
  /// Adds a column. With no sketch, it is of the fitted solver.
  void add(const std::string& title, const Model<float>& model, const Sketch<float>* sketch,
           const Measure& measure) {
    titles_.push_back(title);
    const auto row = [&](const std::string& name, const auto& run) {
      cell(name) = measure([&](Index count, std::uint64_t seed) {
        return sample(model, run, {.count = count, .seed = seed}).samples;
      });
    };
    row("The default sampler", default_sampler(model.options(), 5));
    if (sketch == nullptr) {
      row("Fitted, not refined", calibrate(model, 5, {.validate = false, .refine = false}));
      return row("Calibrated", calibrate(model, 5));
    }
    cell("The clusters alone, with no model call") = measure([&](Index count, std::uint64_t seed) {
      Batch<float> x = Noise{seed}.batch<float>(count, model.dimension());
      sketch->clusters.draw(x, {});
      return x;
    });
    for (const bool start : {false, true}) {
      const Calibration<float> whole = calibrate(model, 5, *sketch, {.validate = false, .start = start});
      const std::string name = whole.clusters ? "From the clusters" : "Fitted, with no start";
      Calibration<float> part = whole;
      part.corrections.assign(5, {});
      row(name, part);
      part = whole;
      part.corrections.back().texture.clear();
      row(name + ", maps", part);
      if (!whole.corrections.back().texture.empty()) row(name + ", maps, texture", whole);
    }
    row("Calibrated", calibrate(model, 5, *sketch));
  }

  void print() {
    std::string head = "\n| Run |";
    std::string rule = "|---|";
    for (const std::string& title : titles_) {
      head += text(' ', title, " |");
      rule += "---|";
    }
    std::println("{}\n{}", head, rule);
    for (const std::string& name : names_) {
      std::print("| {} |", name);
      for (const std::string& title : titles_) std::print(" {} |", cells_[{name, title}]);
      std::println("");
    }
    std::fflush(stdout);
  }

 private:
  std::string& cell(const std::string& name) {
    if (std::find(names_.begin(), names_.end(), name) == names_.end()) names_.push_back(name);
    return cells_[{name, titles_.back()}];
  }

  std::vector<std::string> titles_;
  std::vector<std::string> names_;
  std::map<std::pair<std::string, std::string>, std::string> cells_;
};

}  // namespace

void ablate_mixtures() {
  const std::vector<std::pair<std::string, std::vector<Component>>> targets{
      {"`plane`", testing::example_mixture<float>("plane").components()},
      {"`d32`", testing::example_mixture<float>("d32").components()},
      {"Ring", testing::ring()},
      {"Thin plane", testing::thin_plane()},
      {"Sparse bits", testing::sparse_bits()},
      {"Heavy tails", testing::heavy_tails()},
      {"Rare mode", testing::rare_mode()}};
  for (const bool with_data : {true, false}) {
    Table table;
    for (const auto& [name, components] : targets) {
      const Mixture<float> mixture(components);
      const Batch<float> truth = mixture.draw(1 << 18, 1000);
      const Sketch<float> sketch = make_sketch(mixture.draw(50000, 1001));
      table.add(name, mixture.model(), with_data ? &sketch : nullptr, [&](const auto& draw) {
        double w2 = 0;
        double off = 0;
        for (const std::uint64_t seed : {0, 1}) {
          const Batch<float> x = draw(1 << 16, seed);
          w2 += sliced_wasserstein(x, truth, 32) / 2;
          off += testing::share_off(mixture, x) / 2;
        }
        return text(std::fixed, std::setprecision(1), 1000 * w2, " / ", 100 * off);
      });
    }
    table.print();
  }
}

void ablate_images(const std::string& train, const std::string& test) {
  const auto file = [](const char* name) {
    return io::Path(CHARDIFF_SOURCE_DIR) / "examples/models/fashion" / name;
  };
  const std::array judges{onnx::Network(file("judge.onnx")), onnx::Network(file("judge-texture.onnx"))};
  const auto against = [&](const Batch<float>& images, Index count, std::uint64_t seed) -> Measure {
    const auto features = [&](int judge, const Batch<float>& x) {
      return onnx::features<float>(judges[judge], Batch<float>(x.cwiseMax(-1).cwiseMin(1)), {1, 28, 28});
    };
    return [=, real = std::array{features(0, images), features(1, images)}](const auto& draw) {
      const Batch<float> x = draw(count, seed);
      return text(std::setprecision(3), frechet_distance(features(0, x), real[0]), " / ",
                  frechet_distance(features(1, x), real[1]));
    };
  };
  const onnx::Graph flow(file("flow.onnx"),
                         io::SchedulerConfig::read(file("flow_config.json")).model_options(),
                         {{"class_labels", Batch<double>{{10}}}});
  Table table;
  for (const auto& [name, model] :
       {std::pair{"UNet", onnx::load_model<float>(file("unet.onnx"))}, {"Flow", flow.model<float>()}}) {
    const Sketch<float> sketch = make_sketch(io::NpyReader(train).read<float>(0, 20000),
                                             model.options().shape, {.condition = model.options().condition});
    table.add(text(name, ", with data"), model, &sketch, against(io::NpyReader(test).read<float>(), 4096, 2));
    const Sampler exact{UniPc{.points = 3}, make_grid(model.schedule(), {.steps = 48})};
    table.add(text(name, ", without"), model, nullptr,
              against(sample(model, exact, {.count = 2048, .seed = 2}).samples, 2048, 2));
  }
  table.print();
}
