// The libFuzzer target. Build and run it with tests/fuzz/run.
#include <array>
#include <cstring>
#include <limits>
#include <random>

#include "readers.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace {

using namespace chardiff;

const io::Path& store(const std::uint8_t* data, std::size_t size) {
  static const io::Path path = "input";  // In the scratch folder that the script runs us in.
  std::filesystem::remove(path);         // Truncating would wait for the disk.
  std::ofstream(path, std::ios::binary) << bytes_of(data, size);
  return path;
}

void mutate(std::string& word) {
  const std::size_t size = word.size();
  word.resize(size + 8);
  word.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(word.data()), size, word.size()));
}

void mutate(Batch<double>& tensor, std::minstd_rand& random) {
  using Limits = std::numeric_limits<double>;
  constexpr std::array values{0.0,
                              1.0,
                              -1.0,
                              2.0,
                              0.5,
                              3.0,
                              64.0,
                              1e-40,
                              1e-20,
                              1e6,
                              0x1p28,
                              1e20,
                              3e38,
                              -3e38,
                              1e300,
                              Limits::infinity(),
                              Limits::quiet_NaN()};
  const double value = values[random() % values.size()];
  const auto resized = [&](Index side) {
    return std::array<Index, 6>{side, side, side + 1, side / 2, 1, 0}[random() % 6];
  };
  const auto choice = random() % 4;
  if (choice == 0 || tensor.size() == 0) {
    tensor.conservativeResizeLike(
        Batch<double>::Constant(resized(tensor.rows()), resized(tensor.cols()), value));
  } else if (choice == 1) {
    tensor.setConstant(value);
  } else {
    tensor.data()[random() % tensor.size()] = value;
  }
}

/// The safetensors file with a few of its texts and tensors changed or dropped, under a checksum that holds.
std::string rewritten(const io::Path& path, unsigned seed) {
  std::minstd_rand random(seed);
  detail::TensorReader in(path);
  detail::TensorWriter out;
  const std::size_t parts = in.metadata().size() + in.names().size();
  for (auto [key, value] : in.metadata()) {
    if (random() % (4 * parts) == 0) mutate(value);
    if (random() % (16 * parts) != 0) out.set(key, value);
  }
  for (const std::string& name : in.names()) {
    Batch<double> tensor = in.matrix<double>(name, -1, -1, false);
    if (random() % parts == 0) mutate(tensor, random);
    if (random() % (16 * parts) == 0) continue;
    tensor.size() > 64 ? out.add(name, Batch<float>(tensor.cast<float>())) : out.add(name, tensor);
  }
  io::OutputFile file("mutant");
  out.write(file);
  file.commit();
  io::InputFile written("mutant");
  std::filesystem::remove("mutant");
  return written.read(0, written.size());
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  try {
    if (seed % 4 != 0 && bytes_of(data, size).find("__metadata__") != std::string_view::npos)
      return rewritten(store(data, size), seed).copy(reinterpret_cast<char*>(data), most);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): what cannot be read is changed byte by byte
  }
  return LLVMFuzzerMutate(data, size, most);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    fuzz::use(store(data, size), bytes_of(data, size));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): refusal is the right answer to most inputs
  }
  return 0;
}
