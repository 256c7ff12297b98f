#include "chardiff/io/picture.hpp"

#include "support/check.hpp"

namespace picture_tests {

using namespace chardiff;
using Colour = io::Picture::Colour;

constexpr Colour white{255, 255, 255};

TEST_CASE("A saved picture decodes to its pixels") {
  const testing::TemporaryFolder folder;
  io::Picture picture(3, 2);
  picture.at(2, 0) = {1, 2, 3};
  picture.save(folder / "p.png");

  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  REQUIRE(png_image_begin_read_from_file(&image, (folder / "p.png").c_str()) != 0);
  REQUIRE((image.width == 3 && image.height == 2 && image.format == PNG_FORMAT_RGB));
  std::vector<Colour> pixels(6);
  REQUIRE(png_image_finish_read(&image, nullptr, pixels.data(), 0, nullptr) != 0);
  CHECK(pixels == std::vector<Colour>{white, white, {1, 2, 3}, white, white, white});
}

TEST_CASE("A sheet puts each channel and pixel in its place, and clips") {
  Batch<float> x = Batch<float>::Constant(3, 3 * 2 * 2, -7);
  x(2, 4 + 1) = 9;  // Green, at the top right of the third image.
  io::Picture sheet = io::tile_sheet<float>(x, {3, 2, 2});
  REQUIRE((sheet.width() == 18 && sheet.height() == 18));  // Two tiles of 8 pixels, and a gap.
  CHECK(sheet.at(7, 10) == Colour{0, 255, 0});
  CHECK(sheet.at(0, 10) == Colour{0, 0, 0});
  CHECK(sheet.at(7, 17) == Colour{0, 0, 0});
  CHECK(sheet.at(17, 17) == white);
  CHECK_REFUSED(io::tile_sheet<float>(x, {1, 2, 2}), "the batch of images");
}

TEST_CASE("A scatter plot has y upwards, and leaves out what is beyond its frame") {
  const Batch<double> frame{{0, 0}, {1, 1}};
  const Batch<double> x{{0, 1}, {1e308, -1e308}};
  io::Picture plot = io::scatter_plot<double>(x, frame, 101);
  CHECK(plot.at(10, 10) != white);
  CHECK(plot.at(10, 90) == white);
  CHECK(plot.at(100, 100) == white);
  CHECK_REFUSED(io::scatter_plot<double>(ConstView<double>(x.data(), 4, 1), frame), "two coordinates");
  CHECK_REFUSED(io::Picture(1 << 20, 1 << 20), "a picture cannot be");
}

}  // namespace picture_tests
