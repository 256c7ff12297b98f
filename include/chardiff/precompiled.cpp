// Add this file to a program that defines CHARDIFF_PRECOMPILED as `extern`: it defines what the others
// declare.
#include "chardiff/chardiff.hpp"

#undef CHARDIFF_PRECOMPILED
#define CHARDIFF_PRECOMPILED
#include "chardiff/precompiled.hpp"
