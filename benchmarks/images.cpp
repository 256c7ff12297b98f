// Quality on the Fashion model: bench-images solvers|rivals TRAIN.npy TEST.npy SEEDS
// Prints one JSON object for each run. benchmarks/maps.py prepares the data, and makes tables and plots.

#include <iostream>
#include <map>

#include "chardiff/io/bytes/json_writer.hpp"
#include "chardiff/io/npy.hpp"
#include "chardiff/onnx/features.hpp"
#include "chardiff/onnx/model.hpp"
#include "rivals.hpp"

namespace {

using namespace chardiff;
using Draw = std::function<Result<float>(std::uint64_t seed)>;

constexpr Index count = 4096;

io::Path file(const char* name) { return io::Path(CHARDIFF_SOURCE_DIR) / "examples/models/fashion" / name; }

class Bench {
 public:
  Bench(const char* train, const char* test, std::uint64_t seeds)
      : train_(io::NpyReader(train).read<float>(0, 20000)), seeds_(seeds) {
    const Batch<float> images = io::NpyReader(test).read<float>();
    for (const int judge : {0, 1}) real_[judge] = features(judge, images);
  }

  /// The data, a long run, and each solver with the data-free guide.
  void solvers() const {
    report("training images", "", [&](std::uint64_t seed) {
      return Result<float>{train_.middleRows(static_cast<Index>(seed % 4) * count, count)};
    });
    report("plain", "dpmpp-2m, quadratic",
           plain({make_solver("dpmpp-2m"), make_grid(model_.schedule(), {.steps = 40})}));
    for (const char* solver : {"euler-maruyama", "ddpm", "ddim", "dpmpp-2m", "unipc-3"}) {
      const Sampler sampler{make_solver(solver), make_grid(model_.schedule(), {.steps = 10})};
      report("plain", text(solver, ", quadratic"), plain(sampler), 1);
      report("data-free", text(solver, ", quadratic"), plain(sampler, Gradient{}), 1);
    }
  }

  /// Every plain solver on its best grid, the other corrections on the best pair, and ours.
  void rivals(int calls) const {
    std::map<std::string, std::pair<double, rivals::Pair>> bests;
    for (const rivals::Pair& pair : rivals::plain_pairs(model_.schedule(), calls, {0.3, 0.1})) {
      keep_best(bests, pair.solver, trial(model_, pair.sampler), pair);
    }
    std::map<int, std::pair<double, rivals::Pair>> overall;
    for (const auto& [solver, best] : bests) {
      const auto distances =
          report("plain", text(solver, ", ", best.second.grid), plain(best.second.sampler), 1);
      for (const int judge : {0, 1}) keep_best(overall, judge, distances[judge], best.second);
    }
    for (const auto& [judge, best] : overall) {
      if (judge == 1 && best.second.solver == overall.at(0).second.solver) continue;
      report("best plain", text(best.second.solver, ", ", best.second.grid), plain(best.second.sampler));
    }
    corrections(overall.at(0).second.sampler);
    report("calibrated, same pair", "", calibrated(overall.at(0).second.sampler));
    report("calibrated", "default", calibrated(calls));
  }

 private:
  template <class Key, class Value>
  static void keep_best(std::map<Key, std::pair<double, Value>>& bests, const Given<Key>& key, double score,
                        const Value& value) {
    if (!bests.contains(key) || score < bests.at(key).first)
      bests.insert_or_assign(key, std::pair{score, value});
  }

  void corrections(const Sampler& best) const {
    const auto mmd = [&](double strength) -> GuideMaker<float> {
      return [this, strength](const Setting<float>&) {
        return std::make_unique<rivals::MmdGuide>(train_.topRows(8192), strength);
      };
    };
    std::map<std::string, std::pair<double, double>> tuned;
    for (const float divisor : {0.998F, 0.999F, 1.001F, 1.003F})
      keep_best(tuned, "epsilon", trial(rivals::epsilon_scaled(model_, divisor), best), double{divisor});
    for (const double strength : {0.5, 1.0, 2.0})
      keep_best(tuned, "mmd", trial(model_, best, mmd(strength)), strength);
    const Model<float> scaled = rivals::epsilon_scaled(model_, static_cast<float>(tuned["epsilon"].second));
    report("epsilon scaling", text(tuned["epsilon"].second),
           [&](std::uint64_t seed) { return sample(scaled, best, {.count = count, .seed = seed}); });
    report("MMD guidance", text(tuned["mmd"].second), plain(best, mmd(tuned["mmd"].second)));
    report("data-free", "", plain(best, Gradient{}));
    report("last step only", "", [&](std::uint64_t seed) {
      return sample(model_, rivals::last_step_only(model_, best, sketch_, seed),
                    {.count = count, .seed = seed});
    });
  }

  [[nodiscard]] Draw plain(const Sampler& sampler, const GuideMaker<float>& guide = {}) const {
    return [=, this](std::uint64_t seed) {
      return sample(model_, sampler, {.count = count, .seed = seed, .guide = guide});
    };
  }

  [[nodiscard]] Draw calibrated(const RunOutline& outline) const {
    return [=, this](std::uint64_t seed) {
      const Calibration<float> calibration = calibrate(model_, outline, sketch_, {.seed = seed});
      cost_ = calibration.model_evaluations;
      return sample(model_, calibration, {.count = count, .seed = seed});
    };
  }

  /// The first judge's distance for a small run on other noise, to choose between settings.
  [[nodiscard]] double trial(const Model<float>& model, const Sampler& sampler,
                             const GuideMaker<float>& guide = {}) const {
    return frechet_distance(
        features(0, sample(model, sampler, {.count = 768, .seed = 99, .guide = guide}).samples), real_[0]);
  }

  [[nodiscard]] Batch<float> features(int judge, const Batch<float>& x) const {
    return onnx::features<float>(judges_[judge], Batch<float>(x.cwiseMax(-1).cwiseMin(1)),
                                 model_.options().shape);
  }

  /// Prints a line for each seed, and returns the last seed's distances.
  std::array<double, 2> report(const char* method, const std::string& setting, const Draw& draw,
                               std::uint64_t seeds = 0) const {
    std::array<double, 2> distances{};
    for (std::uint64_t seed = 0; seed < (seeds > 0 ? seeds : seeds_); ++seed) {
      cost_ = 0;
      const Result<float> result = draw(seed);
      io::JsonWriter line;
      line.add("method", method).add("setting", setting).add("calls", result.model_calls).add("cost", cost_);
      for (const int judge : {0, 1}) {
        const Batch<float> generated = features(judge, result.samples);
        const auto [precision, recall] =
            precision_recall(generated.topRows(2048), real_[judge].topRows(2048));
        distances[judge] = frechet_distance(generated, real_[judge]);
        line.add(judge == 0 ? "judge" : "texture", std::array{distances[judge], precision, recall});
      }
      std::cout << line.finish() << '\n' << std::flush;
    }
    return distances;
  }

  Model<float> model_ = onnx::load_model<float>(file("unet.onnx"));
  std::array<onnx::Network, 2> judges_{onnx::Network(file("judge.onnx")),
                                       onnx::Network(file("judge-texture.onnx"))};
  Batch<float> train_;
  Sketch<float> sketch_ = make_sketch(train_, model_.options().shape);
  std::array<Batch<float>, 2> real_;
  std::uint64_t seeds_;
  mutable Index cost_ = 0;  // Of the latest calibration, in model evaluations.
};

}  // namespace

int main(int argc, char** argv) {
  require(argc == 5, "usage: bench-images solvers|rivals TRAIN.npy TEST.npy SEEDS");
  const Bench bench(argv[2], argv[3], std::stoul(argv[4]));
  if (std::string(argv[1]) == "solvers") {
    bench.solvers();
  } else {
    for (const int calls : {5, 10}) bench.rivals(calls);
  }
}
