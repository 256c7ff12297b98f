#include "chardiff/schedule/schedule.hpp"

#include "support/check.hpp"

namespace schedule_tests {

using namespace chardiff;

bool near(double a, double b, double tolerance = 1e-10) { return std::abs(a - b) <= tolerance * std::abs(b); }

std::vector<Schedule> schedules() {
  return {Schedule::vp(),
          Schedule::vp(Betas::scaled_linear),
          Schedule::vp(Betas::cosine),
          Schedule::sub_vp(),
          Schedule::ve(),
          Schedule::flow(1000),
          Schedule::discrete()};
}

TEST_CASE("Continuous schedules have their closed forms") {
  const double t = GENERATE(0.001, 0.3, 0.99);
  const double alpha = std::exp(-(0.1 * t + 19.9 * t * t / 2) / 2);
  CHECK(near(Schedule::vp().at_time(t).alpha, alpha));
  CHECK(near(Schedule::vp().at_time(t).sigma, std::sqrt(1 - alpha * alpha)));
  CHECK(near(Schedule::sub_vp().at_time(t).alpha, alpha));
  CHECK(near(Schedule::sub_vp().at_time(t).sigma, 1 - alpha * alpha));

  // The rate is (1 + 3t)^2.
  CHECK(near(Schedule::vp(Betas::scaled_linear, 1, 16).at_time(t).alpha,
             std::exp(-(std::pow(1 + 3 * t, 3) - 1) / 18)));
  const auto cosine = [](double time) { return std::cos((time + 0.008) / 1.008 * std::numbers::pi / 2); };
  CHECK(near(Schedule::vp(Betas::cosine).at_time(t).alpha, cosine(t) / cosine(0)));

  CHECK(Schedule::ve().at_time(t) == Level{1, t, t});
  CHECK(near(Schedule::flow(1000).at_time(1000 * t).sigma, t));
  CHECK(near(Schedule::flow(1000).at_time(1000 * t).alpha, 1 - t));
}

TEST_CASE("A table holds the products of its betas, and is log-linear between them") {
  const Schedule table = Schedule::from_betas({0.1, 0.2, 0.5});
  CHECK(near(table.at_time(2).alpha, std::sqrt(0.9 * 0.8 * 0.5)));
  CHECK(near(table.ratio(0.5), std::sqrt(table.ratio(0) * table.ratio(1))));

  // Stable Diffusion's sigma_min and sigma_max.
  const Schedule latent = Schedule::discrete({Betas::scaled_linear, 0.00085, 0.012});
  CHECK(near(latent.ratio(0), 0.029167, 1e-4));
  CHECK(near(latent.ratio(999), 14.6146, 1e-5));
  CHECK(
      near(Schedule::discrete({.betas = Betas::cosine}).ratio(499), Schedule::vp(Betas::cosine).ratio(0.5)));
}

TEST_CASE("Zero terminal SNR keeps the first level and ends at pure noise") {
  const Schedule schedule = Schedule::discrete({.zero_terminal_snr = true});
  CHECK(near(schedule.ratio(0), Schedule::discrete().ratio(0)));
  CHECK(schedule.at_time(999) == Level{0, 1, 999});
  CHECK(near(schedule.time(schedule.ratio(998.5)), 998.5));
}

TEST_CASE("The time of a level is the inverse of its ratio") {
  for (const Schedule& schedule : schedules()) {
    for (const double share : {0.0, 0.0123, 0.6, 1.0}) {
      const double time = std::lerp(schedule.first_time, schedule.last_time, share);
      CAPTURE(schedule.process, share);
      CHECK(near(schedule.time(schedule.ratio(time)), time));
    }
  }
}

TEST_CASE("The diffusion over a step is the integral of alpha^2 d(sigma / alpha)^2") {
  for (const Schedule& schedule : schedules()) {
    constexpr int parts = 2000;
    const auto at = [&](double i) { return schedule.at_time((0.1 + 0.6 * i / parts) * schedule.last_time); };
    double integral = 0;
    for (int i = 0; i < parts; ++i) {
      integral +=
          std::pow(at(i + 0.5).alpha, 2) * (std::pow(at(i + 1).ratio(), 2) - std::pow(at(i).ratio(), 2));
    }
    CAPTURE(schedule.process, schedule.betas);
    CHECK(near(schedule.diffusion(at(parts), at(0)), integral, 1e-5));
  }
}

TEST_CASE("Bad schedules are refused") {
  CHECK_REFUSED(Schedule::from_betas({0.1, -0.2, 0.3}), "beta 1");
  CHECK_REFUSED(Schedule::from_betas({0.1, std::nan("")}), "beta 1");
  CHECK_REFUSED(Schedule::from_betas({0.1}), "entries");
  CHECK_REFUSED(Schedule::discrete({.beta_start = 0.9, .beta_end = 0.99}), "too extreme");
  CHECK_REFUSED(Schedule::discrete({.timesteps = -1}), "timesteps");
  CHECK_REFUSED(Schedule::vp(Betas::linear, 2, 1), "beta_min");
  CHECK_REFUSED(Schedule::ve(1, 1), "sigma_min");
  CHECK_REFUSED(Schedule::flow(0), "time_scale");
}

}  // namespace schedule_tests
