#include "chardiff/io/npy.hpp"

#include <limits>

#include "support/check.hpp"

namespace npy_tests {

using namespace chardiff;

std::string npy(const std::string& descr, const std::string& shape, std::string_view data) {
  const std::string header = "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + ", }\n";
  return text("\x93NUMPY\x01", '\0', static_cast<char>(header.size()), '\0', header, data);
}

std::string zeros(std::size_t floats) { return std::string(4 * floats, '\0'); }

Batch<double> counting(Index rows, Index columns) {
  return Batch<double>::NullaryExpr(rows, columns, [=](Index i, Index j) { return double(i * columns + j); });
}

TEST_CASE("Every form that NumPy writes reads as NumPy reads it") {
  const std::string form = GENERATE("float16", "float64", "int64", "uint8", "big-endian", "fortran",
                                    "fortran-big-endian-float16", "version-2", "version-3");
  INFO(form);
  io::NpyReader reader(testing::source_path("tests/data/npy/" + form + ".npy"));
  Batch<double> expected = counting(2, 12);
  if (form == "uint8") expected = expected.array() / 127.5 - 1;
  REQUIRE(reader.count() == 2);
  REQUIRE(reader.shape() == Shape{3, 2, 2});
  CHECK(testing::relative_error(reader.read<double>(), expected) < 1e-15);
  CHECK(testing::relative_error(reader.read<float>(1, 1).cast<double>(), expected.row(1)) < 1e-6);
  CHECK_REFUSED(reader.read<float>(1, 2), "has 2 samples");
}

TEST_CASE("bfloat16, which NumPy saves as pairs of bytes, is read") {
  const testing::TemporaryFolder folder;
  CHECK(io::NpyReader(folder.write("x.npy", npy("'<V2'", "(1, 2)", "\xC0\x3F\x20\xC1"))).read<float>() ==
        Batch<float>{{1.5, -10}});
}

TEST_CASE("Samples of another shape are refused with the likely cause") {
  const testing::TemporaryFolder folder;
  const io::NpyReader reader(folder.write("x.npy", npy("'<f4'", "(1, 6, 7, 16)", zeros(672))));
  CHECK_REFUSED(reader.require_shape({16, 6, 7}, "the model's"), "use array.transpose(0, 3, 1, 2)");
  CHECK_REFUSED(reader.require_shape({7, 16}, "the model's"), "each looks like a batch");
}

TEST_CASE("uint8 spans -1 to 1, and other whole numbers are kept") {
  const testing::TemporaryFolder folder;
  const auto last = [&](const char* descr) {
    io::NpyReader reader(folder.write("x.npy", npy(descr, "(2L,)", text('\0', '\xFF'))));
    CHECK(reader.shape() == Shape{1});
    return reader.read<float>()(1, 0);
  };
  CHECK(last("'|u1'") == 1);
  CHECK(last("'|i1'") == -1);
}

TEST_CASE("A written .npy is byte for byte what NumPy writes") {
  const testing::TemporaryFolder folder;
  const Batch<double> x = counting(2, 12);
  io::NpyWriter<double> writer(folder / "x.npy", 2, {3, 2, 2});
  writer.write(x.topRows(1));
  CHECK_REFUSED(writer.commit(), "1 samples have not been written");
  CHECK_REFUSED(writer.write(x), "the batch to write");
  writer.write(x.bottomRows(1));
  writer.commit();
  io::InputFile ours(folder / "x.npy");
  io::InputFile theirs(testing::source_path("tests/data/npy/float64.npy"));
  CHECK(ours.read(0, ours.size()) == theirs.read(0, theirs.size()));
}

TEST_CASE("A .npy that cannot be used is refused by its cause") {
  const testing::TemporaryFolder folder;
  const auto read = [&](const std::string& bytes) {
    return io::NpyReader(folder.write("bad.npy", bytes)).read<float>();
  };
  const std::string good = npy("'<f4'", "(3, 2)", zeros(6));
  CHECK(read(good).rows() == 3);
  for (std::size_t size = 0; size < good.size(); ++size)
    CHECK_REFUSED(read(good.substr(0, size)), "bad.npy: ");

  CHECK_REFUSED(read("1.0,2.0\n3.0,4.0\n"), "numpy.save");
  CHECK_REFUSED(read(std::string(good).replace(6, 1, "\x04")), "version 4");
  CHECK_REFUSED(read("\x93NUMPY\x02\x01\xFF\xFF\xFF\xFF{}"), "header is corrupt");
  CHECK_REFUSED(read(npy("'<f4'", "(3, 2", zeros(6))), "header is corrupt");
  CHECK_REFUSED(read(npy("'<f4'", "(1000000000000, 2)", zeros(6))), "claims 1000000000000 samples");
  CHECK_REFUSED(read(npy("'<f4'", "(1, 4294967296, 4294967296)", zeros(6))), "cannot have the shape");
  CHECK_REFUSED(read(npy("'<f4'", "(-3, 2)", zeros(6))), "shape[0]");
  CHECK_REFUSED(read(npy("'<f4'", "(0, 2)", "")), "no samples");
  CHECK_REFUSED(read(npy("'<f4'", "()", zeros(1))), "0 axes");
  CHECK_REFUSED(read(npy("[('x', '<f4')]", "(3,)", zeros(3))), "structured");
  for (const char* descr : {"'<c8'", "'|O'", "'<U1'", "'<f16'", "'<M8[ns]'", "'<f0'"})
    CHECK_REFUSED(read(npy(descr, "(1,)", zeros(4))), "element type");

  const float nan = std::numeric_limits<float>::quiet_NaN();
  io::NpyReader spoilt(folder.write("nan.npy", npy("'<f4'", "(3, 2)", text(zeros(5), bytes_of(&nan, 1)))));
  CHECK_REFUSED(spoilt.read<float>(2, 1), "nan.npy: the data is not finite: nan in sample 2, coordinate 1");
}

TEST_CASE("Channels-last images are refused by name, unless they are grey") {
  const testing::TemporaryFolder folder;
  const auto shape = [&](const char* axes) {
    return io::NpyReader(folder.write("x.npy", npy("'<f4'", axes, zeros(256)))).shape();
  };
  CHECK_REFUSED(shape("(1, 8, 8, 3)"), "channels-last");
  CHECK_REFUSED(shape("(1, 8, 8, 4)"), "channels-last");
  CHECK(shape("(1, 8, 6, 1)") == Shape{1, 8, 6});
  CHECK(shape("(1, 3, 8, 3)") == Shape{3, 8, 3});
}

}  // namespace npy_tests
