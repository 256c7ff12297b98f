// bench-calibration sweep [SETTINGS] | harm | ablation [TRAIN.npy TEST.npy]. Each prints Markdown.

#include <iostream>
#include <string>
#include <vector>

#include "parts.hpp"

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (!words.empty() && words[0] == "sweep")
    return sweep(words.size() > 1 ? std::stoul(words[1]) : 240) ? 0 : 1;
  if (words.size() == 1 && words[0] == "harm") return sweep_guide() ? 0 : 1;
  if (words.size() == 1 && words[0] == "ablation") {
    ablate_mixtures();
  } else if (words.size() == 3 && words[0] == "ablation") {
    ablate_images(words[1], words[2]);
  } else {
    std::cerr << "usage: bench-calibration sweep [SETTINGS] | harm | ablation [TRAIN.npy TEST.npy]\n";
    return 2;
  }
}
