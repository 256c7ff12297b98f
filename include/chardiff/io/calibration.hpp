#pragma once

#include <iomanip>
#include <sstream>

#include "chardiff/calibrate/calibration.hpp"
#include "chardiff/io/formats/fitted.hpp"
#include "chardiff/solver/catalogue.hpp"

namespace chardiff::detail::records {

template <class Scalar>
void write_schedule(Writer<Scalar>& out, const Schedule& schedule) {
  out.set("schedule.process", process_names().name(schedule.process));
  out.set("schedule.betas", betas_names().name(schedule.betas));
  out.numbers("schedule.range",
              {schedule.beta_min, schedule.beta_max, schedule.first_time, schedule.last_time});
  out.numbers("schedule.ratios", schedule.ratios);
  if (schedule.is_edm()) out.numbers("schedule.deviation", {schedule.deviation});
}

template <class Scalar>
void write_sampler(Writer<Scalar>& out, const Sampler& sampler) {
  out.set("solver", sampler.solver.name());
  for (const auto& [key, value] : sampler.solver.settings())
    out.set("solver." + key, text(std::setprecision(17), value));
  Batch<double> levels(sampler.grid.levels.size(), 3);
  for (Index i = 0; i < levels.rows(); ++i) {
    const Level& level = sampler.grid.levels[i];
    levels.row(i) << level.alpha, level.sigma, level.time;
  }
  out.add("grid.levels", levels);
  out.numbers("grid.scales", {sampler.grid.start_scale, sampler.grid.end_scale});
}

template <class Scalar>
Grid read_grid(Reader<Scalar>& in, const std::string& prefix) {
  const std::vector<double> range = in.numbers("schedule.range", 4);
  const std::vector<double> scales = in.numbers(prefix + "grid.scales", 2);
  Grid grid{{process_names().parse(in.get("schedule.process")), betas_names().parse(in.get("schedule.betas")),
             range[0], range[1], range[2], range[3], in.numbers("schedule.ratios", -1, false)},
            {},
            scales[0],
            scales[1]};
  Schedule& schedule = grid.schedule;
  if (schedule.is_edm()) schedule.deviation = in.numbers("schedule.deviation", 1)[0];
  require(schedule.deviation > 0, "the schedule's data deviation is ", schedule.deviation);
  require((range[2] >= 0 || schedule.process == Process::edm) && range[2] < range[3] &&
              (!schedule.is_discrete() || range[3] + 1 == static_cast<double>(schedule.ratios.size())),
          "the schedule cannot run from time ", range[2], " to ", range[3]);
  for (std::size_t i = 0; i < schedule.ratios.size(); ++i) {
    require(schedule.ratios[i] > 0, "the schedule's sigma/alpha at timestep ", i, " is ", schedule.ratios[i]);
  }
  const Batch<double> levels = in.template matrix<double>(prefix + "grid.levels", -1, 3);
  for (Index i = 0; i < levels.rows(); ++i) grid.levels.push_back({levels(i, 0), levels(i, 1), levels(i, 2)});
  grid.check();
  return grid;
}

template <class Scalar>
Sampler read_sampler(Reader<Scalar>& in, const std::string& prefix, const Names<SolverMaker>& solvers) {
  const Grid grid = read_grid(in, prefix);
  if (prefix.empty() && in.has("bands.volume")) return {read_fitted(in, grid.levels), grid};
  SolverSettings settings;
  for (const auto& [key, value] : in.metadata_under(prefix + "solver.")) {
    std::istringstream stream(value);
    stream.imbue(std::locale::classic());
    require(stream >> settings[key] && stream.eof(), prefix, "solver.", key, " is not a number");
  }
  return {solvers.parse(in.get(prefix + "solver"))(settings), grid};
}

template <class Scalar>
void write_report(Writer<Scalar>& out, const Validation& report) {
  const auto& [kept, before, after, chance, plain, worth, at_least, unfitted, candidates, trends, previews] =
      report;
  out.set("validation.kept", verdict_names().name(kept));
  out.numbers("validation.scores", {before.chf_distance, before.sliced_w2, before.off_share,
                                    after.chf_distance, after.sliced_w2, after.off_share, chance});
  out.set("validation.plain", plain);
  out.numbers("validation.pairs", {before.error, after.error, worth});
  if (at_least) out.set("validation.worth", "at least");
  if (!unfitted.empty()) out.set("validation.unfitted", unfitted);
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    const auto& [name, score, outcome, width] = candidates[i];
    if (width != 0) out.numbers(text("candidate.", i, ".width"), {width});
    out.numbers(text("candidate.", i), {score.chf_distance, score.sliced_w2, score.off_share, score.error});
    out.set(text("candidate.", i, ".name"), name);
    out.set(text("candidate.", i, ".outcome"), outcome);
  }
}

template <class Scalar>
Validation read_report(Reader<Scalar>& in) {
  const std::vector<double> scores = in.numbers("validation.scores", 7, false);
  const std::vector<double> pairs =
      in.version() > 1 ? in.numbers("validation.pairs", 3, false) : std::vector<double>(3);
  Validation report{
      verdict_names().parse(in.get("validation.kept")),   {scores[0], scores[1], scores[2], pairs[0]},
      {scores[3], scores[4], scores[5], pairs[1]},        scores[6],
      in.version() > 1 ? in.get("validation.plain") : "", pairs[2],
      in.metadata().contains("validation.worth")};
  if (in.metadata().contains("validation.unfitted")) report.unfitted = in.get("validation.unfitted");
  for (std::string key; in.has(key = text("candidate.", report.candidates.size()));) {
    const std::vector<double> score = in.numbers(key, 4, false);
    report.candidates.push_back({in.get(key + ".name"),
                                 {score[0], score[1], score[2], score[3]},
                                 in.get(key + ".outcome"),
                                 in.has(key + ".width") ? in.numbers(key + ".width", 1, false)[0] : 0});
  }
  return report;
}

/// Version 2 listed the inputs that varied in the fit, and any named sampler that had lost. Both become
/// notes.
template <class Scalar>
void migrate_from_2(Reader<Scalar>& in, Calibration<Scalar>& calibration, const Names<SolverMaker>& solvers) {
  for (const auto& [index, part] : in.metadata_under("mixed.")) {
    calibration.notes["mixed." + index] = part;
    calibration.any_condition = true;
  }
  if (!in.has("replaced.grid.levels")) return;
  const auto [solver, grid] = read_sampler(in, "replaced.", solvers);
  std::string& note = calibration.notes["replaced"] = text(solver, " at sigma/alpha");
  for (const Level& level : grid.levels) note += text(' ', std::setprecision(17), level.ratio());
}

}  // namespace chardiff::detail::records

namespace chardiff::io {

/// Writes a calibration as a safetensors file, and commits it.
template <class Scalar>
void write_calibration(OutputFile& file, const Calibration<Scalar>& calibration) {
  const ModelOptions& model = calibration.model;
  detail::records::Writer<Scalar> out(detail::calibration_format(), model.shape, model.condition);
  out.set("model", model.id);
  out.set("prediction", prediction_names().name(model.predicts));
  if (model.clipped_to) out.numbers("clipping", {model.clipped_to->range, model.clipped_to->quantile});
  out.numbers("model_flags", {double(model.integer_time), double(model.learned_variance)});
  if (calibration.any_condition) out.set("serves", "any condition");
  detail::records::write_schedule(out, calibration.sampler.grid.schedule);
  detail::records::write_sampler(out, calibration.sampler);
  if (const detail::FittedTable* table = calibration.sampler.solver.table())
    detail::records::write_table(out, *table);
  if (calibration.part_way) out.set("start", "data");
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
  detail::records::write_report(out, calibration.validation);
  if (const auto& signature = calibration.signature) {
    const Level& level = signature->level;
    out.numbers("signature.probe", {level.alpha, level.sigma, level.time, signature->centre});
    out.add("signature.answers", signature->answers);
  }
  for (const auto& [key, value] : calibration.notes) out.set("note." + key, value);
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
    detail::records::Reader<Scalar> in(path, detail::calibration_format(), make);
    const Sampler sampler = detail::records::read_sampler(in, "", solvers);
    const Grid& grid = sampler.grid;
    Calibration<Scalar> calibration{{in.shape(), prediction_names().parse(in.get("prediction")),
                                     grid.schedule, in.get("model"), in.get("condition")},
                                    sampler};
    const std::vector<double> flags = in.numbers("model_flags", 2);
    calibration.model.integer_time = flags[0] != 0;
    calibration.model.learned_variance = flags[1] != 0;
    if (in.has("clipping")) {
      const std::vector<double> clipping = in.numbers("clipping", 2, false);
      require(clipping[0] > 0 && clipping[1] >= 0 && clipping[1] <= 1, "the clipping cannot have the range ",
              clipping[0], " and the quantile ", clipping[1]);
      calibration.model.clipped_to = {clipping[0], clipping[1]};
    }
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
    calibration.validation = detail::records::read_report(in);
    if (in.has("signature.probe")) {
      const std::vector<double> probe = in.numbers("signature.probe", 4);
      require(probe[0] > 0 && probe[1] > 0, "the signature's level is not one");
      calibration.signature = {
          {probe[0], probe[1], probe[2]}, probe[3], in.template matrix<double>("signature.answers")};
    }
    calibration.part_way = in.metadata().contains("start");
    calibration.any_condition = in.metadata().contains("serves");
    calibration.notes = in.metadata_under("note.");
    if (in.version() == 2) detail::records::migrate_from_2(in, calibration, solvers);
    calibration.model_evaluations = in.whole(in.numbers("model_evaluations", 1)[0], "the cost");
    return calibration;
  };
  return within(read, path.string());
}

}  // namespace chardiff::io
