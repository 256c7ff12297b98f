#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// What the command line says, as plain values. Only arguments.cpp knows how it is parsed.
namespace cli {

struct CommonOptions {
  std::uint64_t seed = 0;
  std::optional<int> threads;
  bool json = false;
};

struct ConditionOptions {
  std::vector<std::string> inputs;
  std::vector<std::string> unconditional;
  bool cycle = false;
  std::string name;
  std::optional<double> scale;
  std::optional<double> rescale;
  std::vector<double> interval;
  std::string observe;
  std::string linear_operator;
  std::optional<double> noise;
  std::optional<std::ptrdiff_t> pilot;
  std::optional<int> iterations;
};

struct ModelOptions {
  std::string path;
  std::string config;
  std::vector<std::ptrdiff_t> shape;
  ConditionOptions condition;
};

struct RunOptions {
  std::optional<std::string> solver;
  std::optional<double> eta;
  std::optional<std::string> grid;
  std::optional<int> steps;
  std::optional<double> sigma_max;
  std::optional<double> sigma_min;
  std::optional<double> shift;
  std::vector<double> sigmas;
  std::optional<std::ptrdiff_t> batch;

  [[nodiscard]] bool names_grid() const { return grid || sigma_max || sigma_min || shift || !sigmas.empty(); }
};

struct SampleOptions {
  ModelOptions model;
  RunOptions run;
  std::optional<std::ptrdiff_t> count;
  std::string out;
  std::string start;
  std::string guide = "none";
  std::optional<std::string> form;
  std::optional<double> strength;
  std::string calibration;
  std::string noise = "independent";
  std::optional<double> tolerance;
};

struct SketchOptions {
  std::string data;
  std::vector<std::ptrdiff_t> shape;
  std::string condition;
  std::string out;
};

struct CalibrateOptions {
  ModelOptions model;
  RunOptions run;
  std::string sketch;
  std::string cache;
  std::string report;
  bool sketch_model = false;
  bool any_size = false;
  std::optional<std::ptrdiff_t> count;
  std::string out;
};

struct CompareOptions {
  std::string first;
  std::string second;
  std::string features;
};

class Job;

void sample(Job& job, const CommonOptions& common, const SampleOptions& options);
void sketch(Job& job, const CommonOptions& common, const SketchOptions& options);
void calibrate(Job& job, const CommonOptions& common, const CalibrateOptions& options);
void compare(Job& job, const CommonOptions& common, const CompareOptions& options);

}  // namespace cli
