#pragma once

#include <benchmark/benchmark.h>

#include <string>

/// `prepare` makes the inputs once, and returns the work to time.
template <class Prepare>
void add(const std::string& name, Prepare prepare) {
  const auto run = [prepare](benchmark::State& state) {
    auto work = prepare();
    work();
    while (state.KeepRunning()) work();
  };
  benchmark::RegisterBenchmark(name.c_str(), run)->UseRealTime();
}

/// Registers the timings of whole jobs.
void add_jobs();
