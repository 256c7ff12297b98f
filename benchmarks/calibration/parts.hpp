#pragma once

#include <cstddef>
#include <string>

/// Whether no setting came out worse than the plain sampler.
bool sweep(std::size_t settings);

bool sweep_guide();

void ablate_mixtures();
void ablate_images(const std::string& train, const std::string& test);
