# Sets chardiff_unfit_compiler to a message, unless the C++ compiler has the C++23 that chardiff uses.
# The build and the installed package both read this file.
include(CheckSourceCompiles)
block(PROPAGATE chardiff_unfit_compiler)
  set(CMAKE_REQUIRED_QUIET ON)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
  set(CMAKE_CXX_STANDARD 23)
  unset(CHARDIFF_HAS_CXX23 CACHE) # New flags may have mended it.
  check_source_compiles(CXX [[
    #include <mdspan>
    #include <print>
    struct Deduces { int self(this const auto&) { return 0; } };
    int main() { return Deduces{}.self(); }
  ]] CHARDIFF_HAS_CXX23)
  set(chardiff_unfit_compiler "")
  if(NOT CHARDIFF_HAS_CXX23)
    string(CONCAT chardiff_unfit_compiler
           "chardiff needs GCC 16, or Clang 22 with GCC 16's library (--gcc-install-dir). ${CMAKE_CXX_COMPILER} is "
           "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}, and it or its library lacks parts of C++23. "
           "Set CXX to another compiler, and configure in a new folder.")
  endif()
endblock()
