#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <iostream>
#include <new>

#include "chardiff/core/parallel.hpp"
#include "chardiff/schedule/spacing.hpp"
#include "chardiff/solver/catalogue.hpp"
#include "condition_flags.hpp"
#include "console.hpp"
#include "options.hpp"

namespace {

CLI::Range up_to(std::ptrdiff_t most) { return {std::ptrdiff_t{1}, most}; }

constexpr std::ptrdiff_t max_count = 1'000'000'000;

void add_common(CLI::App& command, cli::CommonOptions& options) {
  command.add_option("--seed", options.seed, "Seed of all randomness (default 0)")
      ->check(CLI::NonNegativeNumber.description(""));
  command.add_option("--threads", options.threads, "Threads (default: all cores)")->check(up_to(1024));
  command.add_flag("--json", options.json, "Print the report as one JSON object");
}

void add_model(CLI::App& command, cli::ModelOptions& options) {
  command
      .add_option("--model", options.path, "A mixture .json, or an .onnx beside its scheduler_config.json")
      ->required();
  command.add_option("--config", options.config,
                     "A diffusers scheduler_config.json; without --solver, its run");
  command
      .add_option("--shape", options.shape,
                  "One sample's shape, such as 4,64,64, if the graph leaves it open")
      ->delimiter(',');
  cli::add_condition(command, options.condition);
}

void add_run(CLI::App& command, cli::RunOptions& options) {
  command.add_option("--solver", options.solver, chardiff::solver_names().list());
  command.add_option("--eta", options.eta, "How much noise a DDIM or DPM-Solver++ step renews");
  command.add_option("--grid", options.grid, chardiff::spacing_names().list());
  command.add_option("--steps", options.steps, "Steps (default 20)")->check(up_to(chardiff::Grid::max_steps));
  command.add_option("--sigma-max", options.sigma_max, "sigma/alpha at the first level");
  command.add_option("--sigma-min", options.sigma_min, "sigma/alpha at the last level before clean data");
  command.add_option("--shift", options.shift, "Flow shift of the grid");
  command.add_option("--batch", options.batch, "Samples in flight at once")->check(up_to(max_count));
}

void add_sample(CLI::App& command, cli::SampleOptions& options) {
  add_model(command, options.model);
  command.add_option("--count", options.count, "Samples to draw")->check(up_to(max_count));
  command.add_option("--out", options.out, "A .npy, or a .png of 2-D points or images")->required();
  command.add_option("--start", options.start, "A .npy of unit normal noise to start from; sets the count");
  add_run(command, options.run);
  command.add_option("--guide", options.guide, "The data-free guide")
      ->check(CLI::IsMember({"none", "gradient"}));
  command.add_option("--form", options.form, "The guide's form: exact, tweedie or published");
  command.add_option("--strength", options.strength, "Scales the guide's push");
}

int report_failure(std::string message, int status) {
  std::replace_if(
      message.begin(), message.end(), [](unsigned char c) { return c < ' '; }, ' ');
  std::cerr << "chardiff: " << message << '\n';
  return cli::interruption != 0 ? 128 + cli::interruption : status;
}

void handle_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    const auto before = std::signal(signal, [](int received) {
      cli::interruption = received;
      std::signal(received, SIG_DFL);  // A second one ends the program at once.
    });
    if (before == SIG_IGN) std::signal(signal, SIG_IGN);  // As under nohup.
  }
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit then fails the write, like a full disk.
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Diffusion sampling, measured and corrected with characteristic functions", "chardiff");
  app.set_version_flag("--version", CHARDIFF_VERSION);
  app.require_subcommand(1);
  cli::CommonOptions common;
  const auto add_command = [&](const char* name, const char* summary, auto& options, auto describe,
                               auto run) {
    CLI::App& command = *app.add_subcommand(name, summary);
    describe(command, options);
    add_common(command, common);
    command.callback([&common, &options, run] {
      if (common.threads) chardiff::set_thread_count(*common.threads);
      run(common, options);
    });
  };
  cli::SampleOptions sample;
  add_command("sample", "Draw samples from a model", sample, add_sample, cli::sample);

  handle_signals();
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return report_failure(std::string(error.what()) + " (see --help)", 2);
  } catch (const std::bad_alloc&) {
    return report_failure("out of memory; try a smaller --batch or --count", 1);
  } catch (const std::exception& error) {
    return report_failure(error.what(), 1);
  }
  return 0;
}
