#include "chardiff/io/mixture.hpp"
#include "support/check.hpp"

namespace mixture_file_tests {

using namespace chardiff;

Mixture<float> read(const std::string& weights, const std::string& means = "[[0.0, 1.0], [2.0, 3.0]]",
                    const std::string& second = "[[2.0, 1.0], [1.0, 2.0]]") {
  const testing::TemporaryFolder folder;
  return io::read_mixture<float>(
      folder.write("m.json", text("{\"weights\": ", weights, ", \"means\": ", means,
                                  ", \"covariances\": [[[1, 0], [0, 1]], ", second, "]}")));
}

TEST_CASE("A mixture and its id depend on its numbers, not on their spelling or the weights' sum") {
  const auto clean = read("[0.25, 0.75]");
  const auto typed = read("[1, 3]", "[[-0.0, 1], [2, 3e0]]", "[[2, 1], [1, 2]]");
  CHECK(clean.components()[1].mean == Eigen::Vector2d(2, 3));
  CHECK(typed.draw(50) == clean.draw(50));
  CHECK(io::mixture_id(typed.components()) == io::mixture_id(clean.components()));
  CHECK(io::mixture_id(read("[1, 3.001]").components()) != io::mixture_id(clean.components()));
}

TEST_CASE("A bad mixture file is refused by its cause") {
  CHECK_REFUSED(read("[1]"), "m.json: there are 1 weights, 2 means and 2 covariances");
  CHECK_REFUSED(read("[0, 0]"), "weights sum to 0");
  CHECK_REFUSED(read("[2, -1]"), "component 1: the weight is -1");
  CHECK_REFUSED(read("[1, NaN]"), "component 1: the weight");
  CHECK_REFUSED(read("[1, 1]", "[[0, 1], [2]]"), "means[1] has 1 coordinates");
  CHECK_REFUSED(read("[1, 1]", "[[0, 1], [2, Infinity]]"), "not finite");
  const auto with_covariance = [](const char* second) { return read("[1, 1]", "[[0, 1], [2, 3]]", second); };
  CHECK_REFUSED(with_covariance("[1, 1]"), "covariances[1][0] must be a list");
  CHECK_REFUSED(with_covariance("[[1, 0], [0]]"), "covariances[1][1] has 1 entries");
  CHECK_REFUSED(with_covariance("[[1, 2], [2, 1]]"), "negative eigenvalue");
}

}  // namespace mixture_file_tests
