#include "job.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <ranges>
#include <xsimd/xsimd.hpp>

#include "chardiff/io/diffusers.hpp"
#include "chardiff/onnx/files.hpp"

#ifdef CHARDIFF_WITH_MPI
#include "chardiff/mpi/team.hpp"
#endif

namespace cli {

namespace {

std::array<char, 4096> partial_path{};
bool progress_on_screen = false;

/// The number of ranks that a launcher such as mpirun or srun started, or 0 if there is none.
long launched_ranks() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const char* value = std::getenv(name)) return std::strtol(value, nullptr, 10);
  }
  return std::getenv("PMIX_RANK") != nullptr ? 1 : 0;
}

#ifdef CHARDIFF_WITH_MPI
bool joined = false;

chardiff::Team join() {
  if (launched_ranks() == 0) return {};  // Starting MPI takes longer than many whole runs.
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  joined = true;
  return chardiff::mpi::make_team();
}

void leave(int status) {
  if (joined) status == 0 ? MPI_Finalize() : MPI_Abort(MPI_COMM_WORLD, status);
}
#else
chardiff::Team join() {
  chardiff::require(launched_ranks() <= 1,
                    "this chardiff was built without MPI; run scripts/install mpi, then build again");
  return {};
}

void leave(int /*status*/) {}
#endif

void clear_progress() {
  if (progress_on_screen) std::cerr << "\r\033[K" << std::flush;
}

}  // namespace

Job::Job(bool json, const std::vector<std::string>& arguments) : json_(json), team_(join()) {
  if (team_.size == 1) return;
  chardiff::Fingerprint all;
  for (const std::string& word : arguments) all.add({word.c_str(), word.size() + 1});
  const auto own = static_cast<double>(
      std::stoull(all.add(std::filesystem::current_path().native()).hex(), nullptr, 16) >> 12);
  chardiff::require(team_.total(team_.agreed(own) != own) == 0,
                    "the MPI ranks were given different arguments or folders, but they share one job; start "
                    "separate jobs without mpirun");
  // Ranks decide for themselves what to do next, and must round alike to decide alike.
  constexpr auto width = static_cast<double>(xsimd::batch<float>::size);
  chardiff::require(team_.total(team_.agreed(width) != width) == 0,
                    "the MPI ranks' processors have vectors of different widths; use one kind");
}

void Job::progress(std::string_view stage, double share, std::string_view total) {
  // A log gets a line now and then, and a quick run none, so that an error stands alone.
  static const bool terminal = isatty(STDERR_FILENO) != 0;
  const bool due =
      (terminal && !total.empty() && !progress_on_screen) || seconds() >= shown_at_ + (terminal ? 0.1 : 5);
  if (!leads() || !due) return;
  shown_at_ = seconds();
  clear_progress();
  const auto filled = static_cast<std::size_t>(30 * std::clamp(share, 0.0, 1.0));
  if (terminal) std::cerr << '[' << std::string(filled, '#') << std::string(30 - filled, ' ') << "] ";
  std::cerr << stage << ' ' << static_cast<int>(100 * share) << '%' << total << (terminal ? "" : "\n")
            << std::flush;
  progress_on_screen = terminal;
}

void Job::report_candidates(const chardiff::Validation& validation) {
  if (validation.candidates.empty()) return;
  lines_ += chardiff::text(validation);
  object_.open("candidates");
  for (const auto& [name, score, outcome, width] : validation.candidates) {
    object_.open(name).add("sliced_w2", score.sliced_w2).add("chf_distance", score.chf_distance);
    object_.add("off_share", score.off_share).add("error", score.error).add("width", width);
    object_.add("outcome", outcome).close();
  }
  object_.close();
}

void Job::finish() {
  report("seconds", seconds());
  clear_progress();
  if (leads()) std::cout << (json_ ? object_.finish() + '\n' : lines_) << std::flush;
  chardiff::require(std::cout.good(), "the report could not be written to standard output");
  leave(0);
}

int Job::abandon(std::string message, int status) {
  std::replace_if(message.begin(), message.end(), [](unsigned char c) { return c < ' '; }, ' ');
  clear_progress();
  std::cerr << "chardiff: " + message + '\n';
  leave(status);
  return status;
}

void Job::remove_if_cut_short(const chardiff::io::Path& partial) {
  // Its first letter is written last, so that a signal in between finds no path at all.
  const std::string path = partial.native().substr(0, partial_path.size() - 1);
  partial_path.fill(0);
  path.copy(partial_path.data() + 1, path.size(), 1);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  partial_path[0] = path[0];
  std::atexit([] { unlink(partial_path.data()); });  // OpenMP calls exit if it cannot start a thread.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU, SIGABRT}) {
    const auto before = std::signal(signal, [](int received) {
      unlink(partial_path.data());
      std::signal(received, SIG_DFL);
      std::raise(received);
    });
    if (before == SIG_IGN) std::signal(signal, SIG_IGN);  // As under nohup.
  }
}

void Job::require_writable(const std::string& out, const std::vector<std::string>& inputs) const {
  if (!leads()) return;
  std::error_code missing;
  if (std::filesystem::exists(out, missing)) {
    for (const std::string& input : inputs)
      chardiff::require(!std::filesystem::equivalent(out, input, missing), out, " would overwrite the input ",
                        input);
  }
  const chardiff::io::OutputFile trial(out);
}

std::vector<std::string> input_files(const ModelOptions& model, std::vector<std::string> others) {
  const ConditionOptions& condition = model.condition;
  const std::string& matrix = condition.linear_operator;
  others.insert(others.end(), {model.path, model.config, condition.observe,
                               matrix.starts_with("mask:") ? matrix.substr(5) : matrix});
  for (const auto* assignments : {&condition.inputs, &condition.unconditional}) {
    for (const std::string& input : *assignments) others.push_back(input.substr(input.find('=') + 1));
  }
  for (const chardiff::io::Path& config : chardiff::io::SchedulerConfig::places(model.path)) {
    others.insert(others.end(), {config, config.parent_path() / "../model_index.json"});
  }
  if (chardiff::io::extension(model.path) == ".onnx" && std::filesystem::is_regular_file(model.path))
    others.append_range(chardiff::onnx::files_of(model.path));
  return others;
}

}  // namespace cli
