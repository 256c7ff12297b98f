#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chardiff/core/names.hpp"
#include "chardiff/io/bytes/json.hpp"
#include "chardiff/schedule/schedule.hpp"

namespace chardiff::detail::diffusers {

/// The classes whose runs we reproduce. Any `other` only supplies a schedule and a prediction type.
enum class Kind { ddpm, ddim, pndm, euler, euler_ancestral, heun, dpm, unipc, flow_euler, lcm, other };

struct SchedulerClass {
  Kind kind;
  std::string defaults;  ///< The members of a JSON object: each key that the class reads. The last counts.
};

/// The classes of diffusers 0.44.
inline Names<SchedulerClass> scheduler_classes() {
  const std::string table = R"("num_train_timesteps": 1000, "beta_start": 0.0001, "beta_end": 0.02,
      "beta_schedule": "linear", "trained_betas": null, "prediction_type": "epsilon",
      "timestep_spacing": "linspace", "steps_offset": 0,)";
  const std::string latent = table + R"("beta_start": 0.00085, "beta_end": 0.012,)";
  const std::string leading = R"("timestep_spacing": "leading",)";
  const std::string zero_snr = R"("rescale_betas_zero_snr": false,)";
  const std::string clip = R"("clip_sample": false, "clip_sample_range": 1,)";
  const std::string threshold =
      R"("thresholding": false, "dynamic_thresholding_ratio": 0.995, "sample_max_value": 1,)";
  const std::string sigmas = R"("use_karras_sigmas": false, "use_exponential_sigmas": false,
      "use_beta_sigmas": false, "sigma_min": null, "sigma_max": null,)";
  const std::string ddpm = table + leading + zero_snr + threshold + clip + R"("clip_sample": true,)";
  const std::string variance = R"("variance_type": "fixed_small",)";
  const std::string dynamic = R"("use_dynamic_shifting": false,)";
  const std::string multistep = table + sigmas + threshold + R"("solver_order": 2, "lower_order_final": true,
      "use_flow_sigmas": false, "flow_shift": 1, "final_sigmas_type": "zero",)" +
                                dynamic;
  const std::string edm =
      R"("sigma_min": 0.002, "sigma_max": 80, "sigma_data": 0.5, "sigma_schedule": "karras", "rho": 7,
      "prediction_type": "epsilon", "final_sigmas_type": "zero",)";
  const std::string edm_dpm =
      edm + R"("solver_order": 2, "solver_type": "midpoint", "lower_order_final": true,
      "euler_at_final": false, "algorithm_type": "dpmsolver++",)";
  const std::string video =
      latent + leading + zero_snr + R"("beta_schedule": "scaled_linear", "snr_shift_scale": 3,
      "set_alpha_to_one": true)";
  const std::string distilled = latent + zero_snr + R"("beta_schedule": "scaled_linear",)";
  const std::string flow = R"("num_train_timesteps": 1000, "invert_sigmas": false,)";
  return {
      "_class_name",
      {{"DDPMScheduler", {Kind::ddpm, ddpm + variance}},
       {"DDIMScheduler", {Kind::ddim, ddpm + R"("set_alpha_to_one": true)"}},
       {"PNDMScheduler",
        {Kind::pndm, table + leading + R"("set_alpha_to_one": false, "skip_prk_steps": false)"}},
       {"EulerDiscreteScheduler", {Kind::euler, table + sigmas + zero_snr + R"("final_sigmas_type": "zero",
            "interpolation_type": "linear", "timestep_type": "discrete")"}},
       {"EulerAncestralDiscreteScheduler", {Kind::euler_ancestral, table + zero_snr}},
       {"HeunDiscreteScheduler", {Kind::heun, latent + sigmas + clip}},
       {"DPMSolverMultistepScheduler",
        {Kind::dpm, multistep + zero_snr + variance + R"("use_lu_lambdas": false,
            "algorithm_type": "dpmsolver++", "solver_type": "midpoint", "euler_at_final": false,
            "lambda_min_clipped": -Infinity)"}},
       {"UniPCMultistepScheduler", {Kind::unipc, multistep + zero_snr + R"("solver_type": "bh2",
            "predict_x0": true, "disable_corrector": [], "solver_p": null, "shift_terminal": null)"}},
       {"FlowMatchEulerDiscreteScheduler", {Kind::flow_euler, flow + sigmas + dynamic + R"("shift": 1,
            "shift_terminal": null, "stochastic_sampling": false)"}},
       {"CogVideoXDDIMScheduler", {Kind::ddim, video}},
       {"EDMEulerScheduler", {Kind::euler, edm}},
       {"EDMDPMSolverMultistepScheduler", {Kind::dpm, edm_dpm + threshold}},
       {"CosineDPMSolverMultistepScheduler", {Kind::dpm, edm_dpm + R"("sigma_min": 0.3, "sigma_max": 500,
            "sigma_data": 1, "sigma_schedule": "exponential", "prediction_type": "v_prediction")"}},
       {"LCMScheduler", {Kind::lcm, distilled + threshold + clip + R"("original_inference_steps": 50,
            "timestep_scaling": 10)"}},
       {"CogVideoXDPMScheduler", {Kind::other, video}},
       {"LTXEulerAncestralRFScheduler", {Kind::other, flow}},
       {"DDPMParallelScheduler", {Kind::other, ddpm + variance}},
       {"DDIMParallelScheduler", {Kind::other, ddpm}},
       {"LMSDiscreteScheduler", {Kind::other, table}},
       {"DEISMultistepScheduler", {Kind::other, multistep}},
       {"DPMSolverSinglestepScheduler", {Kind::other, multistep + variance}},
       {"SASolverScheduler", {Kind::other, multistep + variance}},
       {"DPMSolverSDEScheduler", {Kind::other, latent}},
       {"KDPM2DiscreteScheduler", {Kind::other, latent}},
       {"KDPM2AncestralDiscreteScheduler", {Kind::other, latent}},
       {"TCDScheduler", {Kind::other, distilled}},
       {"FlowMatchHeunDiscreteScheduler", {Kind::other, flow}},
       {"FlowMatchLCMScheduler", {Kind::other, flow}}}};
}

/// A config as its class sees it: missing keys take the class's defaults, and those of other classes are
/// null.
class Settings {
 public:
  /// `forced` holds the keys that a pipeline sets whatever the file says.
  Settings(Json file, Json forced)
      : file_(std::move(file)),
        forced_(std::move(forced)),
        defaults_(file_),
        name_(file_["_class_name"].string()) {
    if (name_.starts_with("Flax")) name_.erase(0, 4);
    const SchedulerClass found = scheduler_classes().parse(name_);
    kind_ = found.kind;
    defaults_ = Json::parse('{' + found.defaults + '}');
  }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is(auto... kinds) const { return ((kind_ == kinds) || ...); }

  Json operator[](std::string_view key) const {
    if (defaults_[key].is_missing()) return defaults_[key];
    return (!forced_[key].is_missing() ? forced_ : !file_[key].is_missing() ? file_ : defaults_)[key];
  }

  /// Null is false, as in Python.
  [[nodiscard]] bool flag(std::string_view key) const {
    return !(*this)[key].is_null() && (*this)[key].flag();
  }

  [[nodiscard]] double number(std::string_view key, double if_null) const {
    return (*this)[key].is_null() ? if_null : (*this)[key].number();
  }

  /// Empty for null.
  [[nodiscard]] std::string word(std::string_view key) const {
    return (*this)[key].is_null() ? "" : (*this)[key].string();
  }

  /// The value that the key's word stands for. Any other word is refused, with the key's name.
  template <class Value>
  [[nodiscard]] Value choice(std::string_view key,
                             std::vector<std::pair<std::string_view, Value>> words) const {
    const Names<Value> names{key, std::move(words)};
    const std::string given = word(key);
    const auto found =
        std::ranges::find_if(names.entries, [&](const auto& entry) { return entry.first == given; });
    if (found == names.entries.end())
      fail(key, " '", given, "' is not supported; choose from ", names.list());
    return found->second;
  }

  [[nodiscard]] int timesteps() const {
    return static_cast<int>((*this)["num_train_timesteps"].integer(2, Schedule::max_timesteps));
  }

  [[nodiscard]] bool has_betas() const { return !defaults_["beta_schedule"].is_missing(); }
  [[nodiscard]] bool is_flow() const { return (!has_betas() && !is_edm()) || flag("use_flow_sigmas"); }
  [[nodiscard]] bool is_edm() const { return !defaults_["sigma_data"].is_missing(); }
  [[nodiscard]] bool is_cosine() const { return name_.starts_with("Cosine"); }

  /// Whether the file itself has this key.
  [[nodiscard]] bool states(std::string_view key) const { return !file_[key].is_missing(); }

 private:
  Json file_;
  Json forced_;
  Json defaults_;
  std::string name_;
  Kind kind_ = Kind::other;
};

}  // namespace chardiff::detail::diffusers
