#pragma GCC visibility push(default)
#include "chardiff/chardiff.h"
#pragma GCC visibility pop

#include <memory>
#include <string>
#include <vector>

#include "chardiff/io/calibration.hpp"

using chardiff::require;
using Calibration = chardiff::Calibration<float>;

struct chardiff_calibration {
  std::shared_ptr<const Calibration> held;
  std::vector<size_t> shape{};
  std::string predicts{};
  chardiff_info info{};
};

struct chardiff_run {
  std::shared_ptr<const Calibration> calibration;
  chardiff::ModelOptions network;
  chardiff::Index count;
  chardiff::GuidedStepper<float> stepper;

  [[nodiscard]] chardiff::View<float> state(float* x) const {
    require(x != nullptr, "x is NULL");
    return {x, count, network.shape.dimension()};
  }
};

namespace {

thread_local std::string latest_error;

/// No exception may reach C.
template <class Result, class Work>
Result guarded(Result failed, const Work& work) noexcept try {
  return work();
} catch (const std::exception& error) {
  latest_error = error.what();
  return failed;
}

/// How the calibrated samples were made from a pipeline's latents, if their values were put in another order.
std::string order_of(const Calibration& calibration) {
  const auto note = calibration.notes.find("order");
  return note == calibration.notes.end() ? "" : ", which is " + note->second;
}

chardiff_run* begin(const std::shared_ptr<const Calibration>& held, float* x, size_t count,
                    const char* predicts, uint64_t seed) {
  require(!held->part_way, "the calibration was fitted to runs from data, and cannot start from noise");
  require(count >= 1 && count <= (size_t{1} << 36) / held->model.shape.dimension(),
          "count must be at least 1, and a batch at most 2^36 values; got ", count);
  chardiff::ModelOptions network = held->model;
  if (predicts != nullptr) network.predicts = chardiff::prediction_names().parse(predicts);
  const chardiff::Plan possible(held->sampler, network.predicts);
  auto run = std::make_unique<chardiff_run>(chardiff_run{
      held, network, static_cast<chardiff::Index>(count), {held->sampler, {.seed = seed}, held->replay()}});
  chardiff::require_finite(run->state(x), "the noise");
  chardiff::start_state(held->sampler, run->state(x));
  return run.release();
}

}  // namespace

const char* chardiff_error() { return latest_error.c_str(); }

chardiff_calibration* chardiff_load(const char* path) {
  return guarded<chardiff_calibration*>(nullptr, [&] {
    require(path != nullptr, "the path is NULL");
    auto loaded = std::make_unique<chardiff_calibration>(chardiff_calibration{
        std::make_shared<const Calibration>(chardiff::io::read_calibration<float>(path))});
    const chardiff::ModelOptions& model = loaded->held->model;
    loaded->shape.assign(model.shape.begin(), model.shape.end());
    loaded->predicts = chardiff::prediction_names().name(model.predicts);
    loaded->info = {
        static_cast<size_t>(model.shape.dimension()),
        loaded->shape.size(),
        loaded->shape.data(),
        static_cast<int>(chardiff::Plan(loaded->held->sampler, chardiff::Prediction::clean).calls().size()),
        model.learned_variance ? 1 : 0,
        loaded->predicts.c_str(),
        model.id.c_str(),
        model.condition.c_str()};
    return loaded.release();
  });
}

const chardiff_info* chardiff_describe(const chardiff_calibration* calibration) {
  return guarded<const chardiff_info*>(nullptr, [&] {
    if (calibration == nullptr) chardiff::fail("the calibration is NULL");
    return &calibration->info;
  });
}

void chardiff_free(chardiff_calibration* calibration) { delete calibration; }

chardiff_run* chardiff_begin(const chardiff_calibration* calibration, float* x, size_t count,
                             size_t dimension, const char* predicts, uint64_t seed) {
  return guarded<chardiff_run*>(nullptr, [&] {
    if (calibration == nullptr) chardiff::fail("the calibration is NULL");
    const Calibration& held = *calibration->held;
    require(dimension == calibration->info.dimension, "a sample has ", dimension,
            " values, but the calibration is for the shape ", held.model.shape);
    require(order_of(held).empty(), "call chardiff_begin_shaped, as the calibration is for the shape ",
            held.model.shape, order_of(held));
    return begin(calibration->held, x, count, predicts, seed);
  });
}

chardiff_run* chardiff_begin_shaped(const chardiff_calibration* calibration, float* x, size_t count,
                                    size_t axes, const size_t* shape, const char* predicts, uint64_t seed) {
  return guarded<chardiff_run*>(nullptr, [&] {
    if (calibration == nullptr || shape == nullptr) chardiff::fail("the calibration or the shape is NULL");
    const Calibration& held = *calibration->held;
    const chardiff::Shape sides(shape, shape + axes);
    if (sides == held.model.shape) return begin(calibration->held, x, count, predicts, seed);
    require(sides.dimension() > 0 && held.resizes_to(sides) && sides[0] == held.model.shape[0],
            "a sample has the shape ", sides, ", but the calibration is for ", held.model.shape,
            order_of(held));
    return begin(std::make_shared<const Calibration>(held.resized(sides)), x, count, predicts, seed);
  });
}

int chardiff_prepare(chardiff_run* run, float* x, chardiff_level* level) {
  return guarded(-1, [&] {
    if (run == nullptr || level == nullptr) chardiff::fail("the run or the level is NULL");
    if (run->stepper.done()) return 0;
    const chardiff::Level next = run->stepper.prepare(run->state(x));
    *level = {next.alpha, next.sigma, next.time};
    return 1;
  });
}

int chardiff_advance(chardiff_run* run, float* x, const float* output) {
  return guarded(-1, [&] {
    if (run == nullptr || output == nullptr) chardiff::fail("the run or the output is NULL");
    chardiff::View<float> state = run->state(x);
    run->stepper.advance(
        state, {output, state.rows(), state.cols() * (run->network.learned_variance ? 2 : 1)}, run->network);
    if (run->stepper.done()) state *= static_cast<float>(run->calibration->sampler.grid.end_scale);
    return 0;
  });
}

void chardiff_end(chardiff_run* run) { delete run; }
