#pragma once

#include <CLI/CLI.hpp>

#include "options.hpp"

namespace cli {

/// Part of the parser, and so for main.cpp alone.
inline void add_condition(CLI::App& command, ConditionOptions& options) {
  const auto add = [&](const char* name, auto& field, const char* help) {
    return command.add_option(name, field, help)->group("Conditioning");
  };
  auto* input = add("--input", options.inputs, "NAME=FILE.npy or NAME=NUMBER: a further input of the graph");
  command.add_flag("--cycle", options.cycle, "Samples take the rows of each input in turn, over and over")
      ->group("Conditioning")
      ->needs(input);
  add("--condition", options.name, "A name for the inputs, which calibrations record in place of their hash")
      ->needs(input);
  auto* unconditional = add("--unconditional", options.unconditional,
                            "NAME=FILE.npy or NAME=NUMBER: an input without the condition");
  auto* scale = add("--cfg-scale", options.scale, "Classifier-free guidance; 1 is none");
  unconditional->needs(input)->needs(scale);
  scale->needs(unconditional);
  add("--cfg-rescale", options.rescale, "From 0 to 1: restores the guided prediction's spread")->needs(scale);
  add("--cfg-interval", options.interval, "LOW,HIGH: guide only where sigma/alpha is between these")
      ->delimiter(',')
      ->expected(2)
      ->needs(scale);

  auto* observe =
      add("--observe", options.observe, "A .npy of y = A x + noise; samples are then of p(x | y)");
  observe->needs(add("--operator", options.linear_operator,
                     "A: a .npy of shape (m, d), mask:FILE.npy, blur:PIXELS or downsample:FACTOR")
                     ->needs(observe));
  observe->needs(
      add("--observation-noise", options.noise, "The noise's standard deviation, or 0")->needs(observe));
  add("--pilot", options.pilot, "Prior draws that weigh the posterior's modes; 0 for none")->needs(observe);
  add("--iterations", options.iterations, "The most conjugate-gradient iterations in a step")->needs(observe);
}

}  // namespace cli
