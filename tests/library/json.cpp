#include "chardiff/io/bytes/json.hpp"

#include "chardiff/io/bytes/json_writer.hpp"
#include "support/check.hpp"

namespace json_tests {

using chardiff::detail::Json;

TEST_CASE("JSON reads the same however it was saved") {
  std::string utf16 = "\xFF\xFE";
  for (const char c : std::string(R"({"a": [1, 20]})")) utf16 += {c, '\0'};
  for (const std::string& saved :
       std::vector<std::string>{R"({"a": [1.0, 2e1]})", "\xEF\xBB\xBF{\r\n\t\"a\": [1, 20]\r\n}\r\n", utf16,
                                "{/* note */ \"a\": [1, 20,],}", R"({"a": 0, "a": [1, 20]})"}) {
    INFO(saved);
    CHECK(Json::parse(saved)["a"].numbers() == std::vector{1.0, 20.0});
  }
  CHECK(Json::parse("[1000.0]").at(0).integer() == 1000);
  CHECK(Json::parse("[-Infinity]").at(0).number() < -1e308);
  CHECK(Json::parse("[0.9868011474609375, 2.2250738585072014e-308, 0.11111111111111111111e-2147483639]")
            .numbers() == std::vector{0.9868011474609375, 2.2250738585072014e-308, 0.0});
}

TEST_CASE("Bad JSON is refused by its place") {
  CHECK_REFUSED(Json::parse(""), "not valid JSON");
  CHECK_REFUSED(Json::parse(R"({"a": [1, 2)"), "at byte 11");
  CHECK_REFUSED(Json::parse(std::string(200'000, '[')), "not valid JSON");
  const chardiff::detail::Json json = Json::parse(R"({"a": [1.5, "2", NaN, 1e30]})");
  CHECK_REFUSED(json["b"].number(), "b is missing");
  CHECK_REFUSED(json["a"].numbers(), "a[1] must be a number");
  CHECK_REFUSED(json["a"].at(4).number(), "a[4] is missing");
  for (const std::size_t i : {0, 2, 3}) CHECK_REFUSED(json["a"].at(i).integer(), "must be a whole number");
}

TEST_CASE("Written JSON is valid whatever it is given") {
  const std::string written = chardiff::io::JsonWriter()
                                  .add("text", "\"é\\\n")
                                  .add("latin-1", "caf\xE9.npy\xF0")
                                  .add("nan", std::nan(""))
                                  .finish();
  const chardiff::detail::Json json = Json::parse(written);
  CHECK(json["text"].string() == "\"é\\\n");
  CHECK(json["latin-1"].string() == "caf\uFFFD.npy\uFFFD");
  CHECK(written.ends_with("\"nan\":null}"));
}

}  // namespace json_tests
