// The one file that chardiff::precompiled adds to a program: it defines what the others only declare.
#include "chardiff/chardiff.hpp"

#undef CHARDIFF_PRECOMPILED
#define CHARDIFF_PRECOMPILED
#include "chardiff/precompiled.hpp"
