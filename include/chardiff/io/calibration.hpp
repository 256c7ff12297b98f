#pragma once

#include <iomanip>
#include <sstream>

#include "chardiff/calibrate/calibration.hpp"
#include "chardiff/io/fitted.hpp"
#include "chardiff/solver/catalogue.hpp"

namespace chardiff::io {

namespace records {

template <class Scalar>
void write_sampler(Writer<Scalar>& out, const Sampler& sampler) {
  out.set("solver", sampler.solver.name());
  for (const auto& [key, value] : sampler.solver.settings())
    out.set("solver." + key, text(std::setprecision(17), value));
  if (const FittedTable* table = sampler.solver.table()) write_table(out, *table);
  const Schedule& schedule = sampler.grid.schedule;
  out.set("schedule.process", process_names().name(schedule.process));
  out.set("schedule.betas", betas_names().name(schedule.betas));
  out.numbers("schedule.range",
              {schedule.beta_min, schedule.beta_max, schedule.first_time, schedule.last_time});
  out.numbers("schedule.ratios", schedule.ratios);
  Batch<double> levels(sampler.grid.levels.size(), 3);
  for (Index i = 0; i < levels.rows(); ++i) {
    const Level& level = sampler.grid.levels[i];
    levels.row(i) << level.alpha, level.sigma, level.time;
  }
  out.add("grid.levels", levels);
  out.numbers("grid.scales", {sampler.grid.start_scale, sampler.grid.end_scale});
}

template <class Scalar>
Grid read_grid(Reader<Scalar>& in) {
  const std::vector<double> range = in.numbers("schedule.range", 4);
  const std::vector<double> scales = in.numbers("grid.scales", 2);
  Grid grid{{process_names().parse(in.get("schedule.process")), betas_names().parse(in.get("schedule.betas")),
             range[0], range[1], range[2], range[3], in.numbers("schedule.ratios", -1, false)},
            {},
            scales[0],
            scales[1]};
  const Schedule& schedule = grid.schedule;
  require(range[2] >= 0 && range[2] < range[3] &&
              (!schedule.is_discrete() || range[3] + 1 == static_cast<double>(schedule.ratios.size())),
          "the schedule cannot run from time ", range[2], " to ", range[3]);
  for (std::size_t i = 0; i < schedule.ratios.size(); ++i) {
    require(schedule.ratios[i] > 0, "the schedule's sigma/alpha at timestep ", i, " is ", schedule.ratios[i]);
  }
  const Batch<double> levels = in.template matrix<double>("grid.levels", -1, 3);
  for (Index i = 0; i < levels.rows(); ++i) grid.levels.push_back({levels(i, 0), levels(i, 1), levels(i, 2)});
  grid.check();
  return grid;
}

template <class Scalar>
Solver read_solver(Reader<Scalar>& in, const Grid& grid, const Names<SolverMaker>& solvers) {
  if (in.has("bands.volume")) return read_fitted(in, grid.levels);
  SolverSettings settings;
  for (const auto& [key, value] : in.metadata()) {
    if (!key.starts_with("solver.")) continue;
    std::istringstream stream(value);
    stream.imbue(std::locale::classic());
    require(stream >> settings[key.substr(7)] && stream.eof(), key, " is not a number");
  }
  return solvers.parse(in.get("solver"))(settings);
}

}  // namespace records

/// Writes a calibration as a safetensors file, and commits it.
template <class Scalar>
void write_calibration(OutputFile& file, const Calibration<Scalar>& calibration) {
  const ModelOptions& model = calibration.model;
  records::Writer<Scalar> out(calibration_format(), model.shape, model.condition);
  out.set("model", model.id);
  out.set("prediction", prediction_names().name(model.predicts));
  if (model.clipped_to) out.numbers("clipping", {model.clipped_to->range, model.clipped_to->quantile});
  out.numbers("model_flags", {double(model.integer_time), double(model.learned_variance)});
  for (std::size_t i = 0; i < model.mixed.size(); ++i) out.set(text("mixed.", i), model.mixed[i]);
  records::write_sampler(out, calibration.sampler);
  if (calibration.clusters) out.clusters(*calibration.clusters);
  for (std::size_t step = 0; step < calibration.corrections.size(); ++step) {
    const Correction<Scalar>& correction = calibration.corrections[step];
    for (std::size_t i = 0; i < correction.maps.size(); ++i) {
      const std::string key = text("step.", step, ".map.", i);
      out.frame(key, correction.maps[i].frame());
      out.add(key, correction.maps[i].coefficients());
    }
    out.texture(text("step.", step, ".texture"), correction.texture);
  }
  const auto& [kept, before, after, chance, plain, worth] = calibration.validation;
  out.set("validation.kept", verdict_names().name(kept));
  out.numbers("validation.scores", {before.chf_distance, before.sliced_w2, before.off_share,
                                    after.chf_distance, after.sliced_w2, after.off_share, chance});
  out.set("validation.plain", plain);
  out.numbers("validation.pairs", {before.error, after.error, worth});
  out.numbers("model_evaluations", {static_cast<double>(calibration.model_evaluations)});
  out.write(file);
  file.commit();
}

template <class Scalar>
void write_calibration(const Path& path, const Calibration<Scalar>& calibration) {
  OutputFile file(path);
  write_calibration(file, calibration);
}

/// Reads a calibration that was written in either precision. Frames and solvers of your own need makers.
template <class Scalar>
Calibration<Scalar> read_calibration(const Path& path, const FrameMaker<Scalar>& make = make_frame<Scalar>,
                                     const Names<SolverMaker>& solvers = solver_names()) {
  const auto read = [&] {
    records::Reader<Scalar> in(path, calibration_format(), make);
    const Grid grid = records::read_grid(in);
    Calibration<Scalar> calibration{{in.shape(), prediction_names().parse(in.get("prediction")),
                                     grid.schedule, in.get("model"), in.get("condition")},
                                    {records::read_solver(in, grid, solvers), grid}};
    const std::vector<double> flags = in.numbers("model_flags", 2);
    calibration.model.integer_time = flags[0] != 0;
    calibration.model.learned_variance = flags[1] != 0;
    if (in.has("clipping")) {
      const std::vector<double> clipping = in.numbers("clipping", 2, false);
      require(clipping[0] > 0 && clipping[1] >= 0 && clipping[1] <= 1, "the clipping cannot have the range ",
              clipping[0], " and the quantile ", clipping[1]);
      calibration.model.clipped_to = {clipping[0], clipping[1]};
    }
    for (std::string key; in.metadata().contains(key = text("mixed.", calibration.model.mixed.size()));)
      calibration.model.mixed.push_back(in.get(key));
    if (in.has("clusters.span")) calibration.clusters = in.clusters();
    for (int step = 0; step < grid.steps(); ++step) {
      Correction<Scalar>& correction = calibration.corrections.emplace_back();
      for (std::string key; in.has(key = text("step.", step, ".map.", correction.maps.size()));) {
        Batch<Scalar> coefficients = in.template matrix<Scalar>(key);
        FramePointer<Scalar> frame = in.frame(key, coefficients.cols());
        correction.maps.emplace_back(std::move(frame), std::move(coefficients));
      }
      correction.texture = in.texture(text("step.", step, ".texture"));
    }
    const std::vector<double> scores = in.numbers("validation.scores", 7, false);
    calibration.validation = {verdict_names().parse(in.get("validation.kept")),
                              {scores[0], scores[1], scores[2]},
                              {scores[3], scores[4], scores[5]},
                              scores[6]};
    if (in.version() >= 2) {
      const std::vector<double> pairs = in.numbers("validation.pairs", 3, false);
      calibration.validation.plain = in.get("validation.plain");
      calibration.validation.before.error = pairs[0];
      calibration.validation.after.error = pairs[1];
      calibration.validation.worth = pairs[2];
    }
    calibration.model_evaluations = in.whole(in.numbers("model_evaluations", 1)[0], "the cost");
    return calibration;
  };
  return within(read, path.string());
}

}  // namespace chardiff::io
