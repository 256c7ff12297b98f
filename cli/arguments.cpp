#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>
#include <limits>
#include <new>

#include "chardiff/core/parallel.hpp"
#include "chardiff/schedule/spacing.hpp"
#include "chardiff/solver/catalogue.hpp"
#include "condition_flags.hpp"
#include "job.hpp"
#include "options.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace {

/// A whole number in decimal. Left to itself, CLI11 reads 010 as 8.
CLI::Validator whole(std::uint64_t least, std::uint64_t most) {
  return {[least, most](std::string& word) -> std::string {
            std::uint64_t value = 0;
            const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
            if (error != std::errc() || end != word.data() + word.size() || value < least || value > most)
              return chardiff::text("must be a whole number from ", least, " to ", most, ", got '", word,
                                    "'");
            word = std::to_string(value);
            return {};
          },
          ""};
}

CLI::Validator up_to(std::uint64_t most) { return whole(1, most); }

/// An unset shell variable must not pass for an option that was left out.
std::string named(const std::string& path) { return path.empty() ? "the file name is empty" : ""; }

constexpr std::uint64_t max_count = 1'000'000'000;
constexpr std::uint64_t max_calibration_count = 1 << 20;
constexpr std::uint64_t max_calibration_steps = 1000;

void add_common(CLI::App& command, cli::CommonOptions& options) {
  command.add_option("--seed", options.seed, "Seed of all randomness (default 0)")
      ->transform(whole(0, std::numeric_limits<std::uint64_t>::max()));
  command.add_option("--threads", options.threads, "Threads (default: all cores)")->transform(up_to(1024));
  command.add_flag("--json", options.json, "Print the report as one JSON object");
}

void add_model(CLI::App& command, cli::ModelOptions& options) {
  command
      .add_option("--model", options.path, "A mixture .json, or an .onnx beside its scheduler_config.json")
      ->required();
  command
      .add_option("--config", options.config, "A diffusers scheduler_config.json; without --solver, its run")
      ->check(named);
  command
      .add_option("--shape", options.shape,
                  "One sample's shape, such as 4,64,64, if the graph leaves it open")
      ->delimiter(',');
  cli::add_condition(command, options.condition);
}

void add_run(CLI::App& command, cli::RunOptions& options, std::uint64_t max_steps) {
  command.add_option("--solver", options.solver, chardiff::solver_names().list());
  command.add_option("--eta", options.eta, "How much noise a DDIM or DPM-Solver++ step renews");
  command.add_option("--grid", options.grid, chardiff::spacing_names().list());
  command.add_option("--steps", options.steps, "Steps (default 20)")->transform(up_to(max_steps));
  command.add_option("--sigma-max", options.sigma_max, "sigma/alpha at the first level");
  command.add_option("--sigma-min", options.sigma_min, "sigma/alpha at the last level before clean data");
  command.add_option("--shift", options.shift, "Flow shift of the grid");
  command.add_option("--sigmas", options.sigmas, "The levels, as a pipeline's scheduler.sigmas lists them")
      ->delimiter(',')
      ->excludes("--grid", "--steps", "--sigma-max", "--sigma-min", "--shift");
  command.add_option("--batch", options.batch, "Samples in flight at once")->transform(up_to(max_count));
}

void add_sample(CLI::App& command, cli::SampleOptions& options) {
  add_model(command, options.model);
  command.add_option("--count", options.count, "Samples to draw")->transform(up_to(max_count));
  command.add_option("--out", options.out, "A .npy, or a .png of 2-D points or images")->required();
  command.add_option("--start", options.start, "A .npy of unit normal noise to start from; sets the count")
      ->check(named);
  add_run(command, options.run, chardiff::Grid::max_steps);
  command.add_option("--guide", options.guide, "The data-free guide")
      ->check(CLI::IsMember({"none", "gradient"}));
  command.add_option("--form", options.form,
                     "The guide's form: moments (default), patches, exact, tweedie or published");
  command.add_option("--strength", options.strength, "Scales the guide's push");
  command
      .add_option("--calibration", options.calibration, "Replay this calibration, with its solver and grid")
      ->check(named);
  command
      .add_option("--noise", options.noise, "With brownian, a seed gives one picture at any number of steps")
      ->check(CLI::IsMember({"independent", "brownian"}));
  command.add_option("--tolerance", options.tolerance, "Of --solver adaptive (default 0.001)");
}

void add_sketch(CLI::App& command, cli::SketchOptions& options) {
  command.add_option("data", options.data, "A folder of images, or a .npy, .npz or .safetensors file")
      ->required();
  command.add_option("--out", options.out, "The sketch to write, a safetensors file")->required();
  command
      .add_option("--shape", options.shape,
                  "One sample's shape, such as 1,28,28, if the rows are flat images")
      ->delimiter(',');
  command.add_option("--condition", options.condition,
                     "The name of the condition that this data is drawn under");
}

void add_calibrate(CLI::App& command, cli::CalibrateOptions& options) {
  add_model(command, options.model);
  command
      .add_option("--sketch", options.sketch,
                  "A sketch of the data (default: learn from long runs of the model)")
      ->check(named);
  command
      .add_option("--count", options.count,
                  "Long runs to fit a solver to (default 256), or samples to fit maps on (4096)")
      ->transform(up_to(max_calibration_count));
  command.add_option("--out", options.out, "The calibration to write, a safetensors file")->required();
  add_run(command, options.run, max_calibration_steps);
  command.add_option("--cache", options.cache, "A folder that keeps the long runs, for other step counts")
      ->check(named);
  command.add_option("--report", options.report, "A .png to write, of samples and errors before and after")
      ->check(named);
  command
      .add_flag("--sketch-model", options.sketch_model, "Fit maps to a sketch of the model's own long runs")
      ->excludes("--sketch");
  command.add_flag("--any-size", options.any_size, "Fit a solver that also serves other values of --shape");
}

void add_compare(CLI::App& command, cli::CompareOptions& options) {
  command.add_option("generated", options.first, "A folder of images, or a .npy, .npz or .safetensors file")
      ->required();
  command.add_option("real", options.second, "Another, to compare them with")->required();
  command
      .add_option("--features", options.features,
                  "An .onnx network: compare in its features, of images clipped to [-1, 1]")
      ->check(named);
}

/// A misspelt word comes first, because it is usually why something else seems to be missing.
std::string usage_error(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<std::string> unknown = app.remaining(true);
  if (app.get_subcommands().empty()) {
    return (unknown.empty() ? "a command is needed" : "unknown command '" + unknown[0] + "'") +
           "; choose from sample, sketch, calibrate, compare (see chardiff --help)";
  }
  const std::string cause =
      unknown.empty()
          ? error.what()
          : (unknown[0].starts_with('-') ? "unknown option '" : "unexpected argument '") + unknown[0] + "'";
  return cause + " (see chardiff " + app.get_subcommands()[0]->get_name() + " --help)";
}

}  // namespace

[[gnu::visibility("default")]] int run_command(int argc, char** argv) {
  CLI::App app("Diffusion sampling, measured and corrected with characteristic functions", "chardiff");
  app.set_version_flag("--version", CHARDIFF_VERSION);
  app.require_subcommand(1);
  cli::CommonOptions common;
  const auto add_command = [&](const char* name, const char* summary, auto& options, auto describe,
                               auto run) {
    CLI::App& command = *app.add_subcommand(name, summary);
    describe(command, options);
    add_common(command, common);
    command.callback([&common, &options, run, argc, argv] {
      if (common.threads) chardiff::set_thread_count(*common.threads);
      cli::Job job(common.json, {argv + 1, argv + argc});
      run(job, common, options);
      job.finish();
    });
  };
  cli::SampleOptions sample;
  add_command("sample", "Draw samples from a model", sample, add_sample, cli::sample);
  cli::SketchOptions sketch;
  add_command("sketch", "Summarise a data set for calibration", sketch, add_sketch, cli::sketch);
  cli::CalibrateOptions calibrate;
  add_command("calibrate", "Fit a solver to a model, or maps to a sketch", calibrate, add_calibrate,
              cli::calibrate);
  cli::CompareOptions compare;
  add_command("compare", "Measure how two sets of samples differ", compare, add_compare, cli::compare);

#ifdef __GLIBC__
  // glibc reaches these limits by itself in a long run. Until then it spends a third of the time on page
  // faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
#endif
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size then fails the write, as a full disk does.
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return cli::Job::abandon(usage_error(app, error), 2);
  } catch (const std::bad_alloc&) {
    return cli::Job::abandon("out of memory; try a smaller --batch, --count or input", 1);
  } catch (const std::exception& error) {
    return cli::Job::abandon(error.what(), 1);
  }
  return 0;
}
