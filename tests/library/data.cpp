#include "chardiff/io/data.hpp"

#include "chardiff/core/noise.hpp"
#include "chardiff/io/npy.hpp"
#include "chardiff/io/picture.hpp"
#include "support/check.hpp"

// The Python tests hold these readers to Pillow, NumPy and safetensors.
namespace data_tests {

using namespace chardiff;

Batch<float> all_of(const io::Path& path) {
  const Source<float> source = io::data_source<float>(path);
  return source.read(0, source.count);
}

TEST_CASE("A folder of images gives its pixels in order of name, and passes over other files") {
  const testing::TemporaryFolder folder;
  CHECK_REFUSED(all_of(folder.path()), "holds no images");
  std::filesystem::create_directories(folder / "b");
  std::filesystem::create_directory_symlink(folder.path(), folder / "b/loop");
  io::Picture picture(3, 2);
  picture.save(folder / "b/white.PNG");
  picture.at(2, 1) = {0, 255, 51};
  picture.save(folder / "a.png");
  for (const char* name : {"labels.csv", "._a.png", ".DS_Store"}) (void)folder.write(name, "stray");

  Batch<float> expected = Batch<float>::Ones(2, 18);
  expected(0, 5) = -1;
  expected(0, 17) = -0.6F;
  CHECK(io::data_source<float>(folder.path()).shape == Shape{3, 2, 3});
  CHECK(all_of(folder.path()).isApprox(expected));

  io::Picture(2, 3).save(folder / "c.png");
  CHECK_REFUSED(all_of(folder.path()), "c.png is 2 x 3 pixels");
  (void)folder.write("c.png", picture.png().substr(0, 50));
  CHECK_REFUSED(all_of(folder.path()), "c.png cannot be read as an image");
}

TEST_CASE("Channels-last arrays get their channels first") {
  const testing::TemporaryFolder folder;
  const Batch<float> x = Noise{}.batch<float>(2, 90);
  io::write_npy(folder / "x.npy", x, {5, 6, 3});
  CHECK(io::data_source<float>(folder / "x.npy").shape == Shape{3, 5, 6});
  CHECK(all_of(folder / "x.npy")(1, (2 * 5 + 4) * 6 + 1) == x(1, (4 * 6 + 1) * 3 + 2));
}

TEST_CASE("Among several arrays, the samples are named, or have only labels beside them") {
  const testing::TemporaryFolder folder;
  const Batch<float> x = Noise{}.batch<float>(4, 3);
  const auto write = [&](Index columns) {
    detail::TensorWriter tensors;
    tensors.add("x", x);
    tensors.add("y", Batch<double>(Batch<double>::Ones(4, columns)));
    io::OutputFile file(folder / "a.safetensors");
    tensors.write(file);
    file.commit();
  };
  write(1);
  CHECK(all_of(folder / "a.safetensors") == x);
  write(2);
  CHECK_REFUSED(all_of(folder / "a.safetensors"), "several arrays that could be the samples, among x, y");
  CHECK(all_of(folder / "a.safetensors:x") == x);
  CHECK_REFUSED(all_of(folder / "a.safetensors:z"), "no array 'z', only x, y");
  CHECK_REFUSED(all_of(folder.write("a.csv", "1,2,3,4,5")), "or a folder of images");
  CHECK_REFUSED(all_of(folder.write("a.npz", "no archive")), "not a whole .npz file");
}

}  // namespace data_tests
