#pragma once

// The standard headers that RapidJSON includes come first, so that the exemption below does not reach them.
#include <cmath>
#include <iterator>
#include <limits>
#include <new>
#include <utility>

// RapidJSON 1.1.0 adds an offset to a null pointer when it first grows a stack, which stops Clang's UBSan.
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("pointer-overflow"))), apply_to = function)
#endif
#include <rapidjson/document.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>
#ifdef __clang__
#pragma clang attribute pop
#endif
