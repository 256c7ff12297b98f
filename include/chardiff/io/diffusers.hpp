#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "chardiff/io/diffusers/grid.hpp"
#include "chardiff/model/wrappers.hpp"
#include "chardiff/solver/catalogue.hpp"

namespace chardiff::io {

/// A `scheduler_config.json` of diffusers. Reading checks what describes the model: its schedule and its
/// outputs. What only describes the run is checked by `sampler`.
class SchedulerConfig {
 public:
  /// Errors name the file. In the folder of a pipeline, it is read as that pipeline reads it.
  static SchedulerConfig read(const Path& path) {
    const std::string pipeline = pipeline_in(path.parent_path() / "../model_index.json");
    return within([&] { return SchedulerConfig(detail::Json::read(path), pipeline); }, path.string());
  }

  /// The places where the config of a model's file may be: beside it, or in its pipeline's `scheduler`
  /// folder.
  static std::array<Path, 2> places(const Path& model) {
    return {model.parent_path() / "scheduler_config.json",
            model.parent_path() / "../scheduler/scheduler_config.json"};
  }

  /// The config in the first of those.
  static SchedulerConfig beside(const Path& model) {
    for (const Path& place : places(model)) {
      if (exists(place)) return read(place);
    }
    fail(model.string(), " has no scheduler_config.json beside it");
  }

  static SchedulerConfig parse(std::string_view json) { return {detail::Json::parse(json), ""}; }

  [[nodiscard]] Schedule schedule() const { return schedule_; }
  [[nodiscard]] Prediction prediction() const { return prediction_; }

  /// What the class does to each estimate of x0. Apply it to the model with `clipped`.
  [[nodiscard]] std::optional<Clipping> clipping() const { return clipping_; }

  /// Whether the model's output is followed by variance channels.
  [[nodiscard]] bool learned_variance() const { return learned_variance_; }

  /// All four of those. A model made with these still has to be `clipped`.
  [[nodiscard]] ModelOptions model_options() const {
    return {.predicts = prediction_,
            .schedule = schedule_,
            .learned_variance = learned_variance_,
            .clipped_to = clipping_};
  }

  /// The class's solver, for a run of this many steps. `eta` is the argument of DDIMScheduler's `step`. A
  /// setting that changes the run and is not implemented is refused by name.
  [[nodiscard]] Solver solver(int steps, std::optional<double> eta = {}) const {
    Solver method = own_solver(steps, eta.value_or(0));
    const auto own = method.settings().find("eta");
    require(!eta || *eta == (own == method.settings().end() ? 0 : own->second), settings_.name(),
            " has no eta to set");
    return method;
  }

  /// The run that the class makes from this file. Fails if a pipeline may set other levels: then pair
  /// `solver` with `Grid::from_sigmas`.
  [[nodiscard]] Sampler sampler(int steps, std::optional<double> eta = {}) const {
    Solver method = solver(steps, eta);
    const std::string doubt = settings_.is_flow() ? flow_doubt() : "";
    require(doubt.empty(), "this config does not fix the run's levels, since ", doubt,
            ". Give the pipeline's scheduler.sigmas, which chardiff.diffusers.grid finds: as --sigmas, or to "
            "Grid::from_sigmas");
    return {std::move(method), detail::diffusers::GridMaker(settings_, schedule_, steps).make()};
  }

 private:
  using Kind = detail::diffusers::Kind;

  static std::string pipeline_in(const Path& index) {
    const auto pipeline = [&] {
      const detail::Json name = detail::Json::read(index)["_class_name"];
      return name.is_null() ? "" : name.string();
    };
    std::error_code absent;
    return exists(index, absent) ? within(pipeline, index.string()) : "";
  }

  /// Why a flow's levels may not be its scheduler's own. Empty if they are. Most flow pipelines bring theirs,
  /// so only those that are tested not to are trusted.
  [[nodiscard]] std::string flow_doubt() const {
    if (settings_.flag("use_dynamic_shifting"))
      return "use_dynamic_shifting leaves the shift to the pipeline";
    if (pipeline_ == "StableDiffusion3Pipeline" || pipeline_ == "SanaPipeline" || pipeline_ == "WanPipeline")
      return "";
    if (!pipeline_.empty()) return pipeline_ + " may set its own";
    return settings_.number("shift", 0) == 1 && settings_.states("base_image_seq_len")
               ? "it has no shift of its own, and pipelines with such a config set their own levels"
               : "";
  }

  /// Early Stable Diffusion configs ask for clipped latents, and the pipeline overrules them.
  SchedulerConfig(const detail::Json& file, const std::string& pipeline)
      : pipeline_(pipeline),
        settings_(file, detail::Json::parse(pipeline.ends_with("StableDiffusionPipeline")
                                                ? R"({"clip_sample": false, "steps_offset": 1})"
                                                : "{}")),
        schedule_(detail::diffusers::schedule(settings_)),
        prediction_(read_prediction()),
        clipping_(read_clipping()),
        learned_variance_(settings_.word("variance_type").starts_with("learned")) {}

  [[nodiscard]] Prediction read_prediction() const {
    if (settings_.is_edm()) {
      const auto prediction = settings_.choice<Prediction>(
          "prediction_type", {{"epsilon", Prediction::edm}, {"v_prediction", Prediction::v}});
      require(prediction == Prediction::edm || schedule_.deviation == 1,
              "v_prediction needs a sigma_data of 1");
      return prediction;
    }
    if (!settings_.has_betas()) return Prediction::flow;
    const auto prediction =
        settings_.choice<Prediction>("prediction_type", {{"epsilon", Prediction::noise},
                                                         {"sample", Prediction::clean},
                                                         {"original_sample", Prediction::clean},
                                                         {"v_prediction", Prediction::v},
                                                         {"flow_prediction", Prediction::flow}});
    require(prediction != (settings_.is_flow() ? Prediction::v : Prediction::flow), "prediction_type '",
            settings_.word("prediction_type"), "' is not supported ",
            settings_.is_flow() ? "with" : "without", " use_flow_sigmas");
    require(
        !settings_.flag("rescale_betas_zero_snr") || prediction != Prediction::noise,
        "rescale_betas_zero_snr cannot be used with prediction_type epsilon: at zero terminal SNR the noise "
        "says nothing about the data");
    return prediction;
  }

  [[nodiscard]] std::optional<Clipping> read_clipping() const {
    if (settings_.flag("thresholding")) {
      const double quantile = settings_["dynamic_thresholding_ratio"].number();
      require(quantile > 0 && quantile <= 1, "dynamic_thresholding_ratio must be in (0, 1], got ", quantile);
      return Clipping{settings_["sample_max_value"].number(), quantile};
    }
    if (settings_.flag("clip_sample")) return Clipping{settings_["clip_sample_range"].number()};
    return std::nullopt;
  }

  [[nodiscard]] Solver own_solver(int steps, double eta) const {
    switch (settings_.kind()) {
      case Kind::ddpm:
        return ddpm();
      case Kind::ddim:
        return Ddim{.eta = eta, .unclipped_noise = clipping_.has_value()};
      case Kind::pndm:
        return Pndm{.heun_start = settings_.flag("skip_prk_steps"),
                    .runge_kutta_start = !settings_.flag("skip_prk_steps"),
                    .euler_final = false,
                    .extrapolate_v = prediction_ == Prediction::v};
      case Kind::euler:
        return Ddim{};
      case Kind::euler_ancestral:
        return Ddim{.eta = 1};
      case Kind::heun:
        return Heun{};
      case Kind::dpm:
        return dpm(steps);
      case Kind::unipc:
        return unipc();
      case Kind::lcm:
      case Kind::flow_euler:
        // Stochastic sampling renews all the noise at each step, which is the limit of a large eta.
        return settings_.flag("stochastic_sampling") || settings_.is(Kind::lcm)
                   ? Solver(Dpmpp{.points = 1, .eta = 1e30})
                   : Ddim{};
      case Kind::other:
        break;
    }
    fail("the solver of ", settings_.name(), " is not implemented; choose a solver to run on its schedule");
  }

  [[nodiscard]] int points() const { return static_cast<int>(settings_["solver_order"].integer(1, 3)); }

  [[nodiscard]] Ddim ddpm() const {
    using Variance = Ddim::Variance;
    return {.eta = 1,
            .variance =
                settings_.choice<Variance>("variance_type", {{"fixed_small", Variance::small},
                                                             {"fixed_small_log", Variance::small},
                                                             {"fixed_large", Variance::large},
                                                             {"fixed_large_log", Variance::large},
                                                             {"learned", Variance::learned},
                                                             {"learned_range", Variance::learned_range}})};
  }

  // Both multistep classes read the words of their relatives as their own defaults.
  [[nodiscard]] std::string solver_type() const {
    (void)settings_.choice<bool>(
        "solver_type", {{"midpoint", true}, {"heun", true}, {"bh1", true}, {"bh2", true}, {"logrho", true}});
    return settings_.word("solver_type");
  }

  [[nodiscard]] Dpmpp dpm(int steps) const {
    return {.points = points(),
            .eta = settings_.is_cosine()
                       ? 1
                       : settings_.choice<double>("algorithm_type",
                                                  {{"dpmsolver++", 0}, {"sde-dpmsolver++", 1}, {"deis", 0}}),
            .midpoint = solver_type() != "heun",
            .taper = settings_.flag("lower_order_final") && steps < 15,
            .euler_final = settings_.flag("euler_at_final")};
  }

  [[nodiscard]] UniPc unipc() const {
    require(settings_.flag("predict_x0"), "predict_x0 false is not supported");
    require(settings_["solver_p"].is_null(), "solver_p is not supported");
    const std::vector<double> disabled = settings_["disable_corrector"].numbers();
    int uncorrected = 0;
    while (std::count(disabled.begin(), disabled.end(), uncorrected) > 0) ++uncorrected;
    require(std::ranges::all_of(disabled, [&](double step) { return step < uncorrected; }),
            "disable_corrector is supported only for the first steps: [0], [0, 1] and so on");
    return {.points = points(),
            .taper = settings_.flag("lower_order_final"),
            .bh1 = solver_type() == "bh1",
            .uncorrected = uncorrected};
  }

  std::string pipeline_;
  detail::diffusers::Settings settings_;
  Schedule schedule_;
  Prediction prediction_;
  std::optional<Clipping> clipping_;
  bool learned_variance_;
};

}  // namespace chardiff::io
