#include <iterator>

#include "chardiff/io/bytes/safetensors.hpp"
#include "fuzz/readers.hpp"
#include "support/check.hpp"

namespace files_tests {

using namespace chardiff;
namespace fs = std::filesystem;

std::string contents(const io::Path& path) {
  io::InputFile file(path);
  return file.read(0, file.size());
}

auto entries(const testing::TemporaryFolder& folder) {
  return std::distance(fs::directory_iterator(folder.path()), fs::directory_iterator());
}

TEST_CASE("An output replaces the old file only when it is committed") {
  const testing::TemporaryFolder folder;
  const io::Path path = folder.write("out", "old");
  const auto permissions = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, permissions);
  io::OutputFile(path).write("abandoned");
  CHECK(contents(path) == "old");
  CHECK(entries(folder) == 1);

  fs::create_symlink("out", folder / "link");
  io::OutputFile file(folder / "link");
  file.write("new");
  file.commit();
  CHECK(contents(path) == "new");
  CHECK(fs::status(path).permissions() == permissions);
  CHECK(entries(folder) == 2);
}

TEST_CASE("Files that cannot be read or written are refused before any work") {
  const testing::TemporaryFolder folder;
  CHECK_REFUSED(io::InputFile(folder / "none"), "cannot be read");
  CHECK_REFUSED(io::InputFile(folder.path()), "cannot be read");
  CHECK_REFUSED(io::OutputFile(folder / "none/out"), "cannot write");
  CHECK_REFUSED(io::OutputFile(folder.path()), "not a regular file");
  CHECK_REFUSED(io::NpyWriter<float>(folder / "x.npy", Index{1} << 50, {64}), "but the disk has");
  CHECK(entries(folder) == 0);
}

TEST_CASE("No truncation or flipped bit of a safetensors file goes unnoticed") {
  const testing::TemporaryFolder folder;
  detail::TensorWriter writer;
  writer.set("eta", "0.5");
  CHECK_REFUSED(writer.set("condition", "caf\xE9"), "not UTF-8");
  writer.add("a", Batch<float>{{1, 2}});
  writer.add("b", Batch<double>{{3}, {4}});
  io::OutputFile file(folder / "good");
  writer.write(file);
  file.commit();
  const std::string good = contents(folder / "good");

  const auto open = [&](const std::string& bytes) {
    fs::remove(folder / "copy");
    detail::TensorReader reader(folder.write("copy", bytes));
    reader.verify();
    return reader;
  };
  CHECK(open(good).matrix<float>("b") == Batch<float>{{3}, {4}});
  CHECK_REFUSED(open(good).matrix<float>("a", 2, 1), "tensor 'a': it has shape (1, 2)");
  CHECK_REFUSED(open(good + "more"), "no tensor accounts for");
  for (std::size_t at = 0; at < good.size(); ++at) {
    INFO("byte " << at);
    std::string flipped = good;
    flipped[at] ^= 1;
    CHECK_THROWS_AS(open(flipped), Error);
    CHECK_THROWS_AS(open(good.substr(0, at)), Error);
  }
}

TEST_CASE("The fuzzer's inputs are read, or refused with an Error, as their names say") {
  int count = 0;
  for (const auto& entry : fs::directory_iterator(testing::source_path("tests/fuzz/corpus"))) {
    const std::string message = testing::refusal([&] { fuzz::use(entry.path(), contents(entry.path())); });
    INFO(entry.path().filename().string() << ": " << message);
    CHECK((message == testing::refusal([] {})) == entry.path().filename().string().starts_with("good-"));
    ++count;
  }
  CHECK(count > 0);
}

}  // namespace files_tests
