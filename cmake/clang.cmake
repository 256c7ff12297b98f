# A toolchain for the checks: Clang 22 with the C++ library of the default GCC, which it may not find by itself.
set(CMAKE_C_COMPILER clang-22)
execute_process(COMMAND g++ -print-libgcc-file-name OUTPUT_VARIABLE libgcc COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET libgcc PARENT_PATH gcc_folder)
set(CMAKE_CXX_COMPILER clang++-22 --gcc-install-dir=${gcc_folder})
