# Defines the targets that depend on the machine where chardiff is used. The build and the installed package
# both read this file, so a component exists exactly where its library is found.

function(chardiff_component name)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "" "NEEDS;INCLUDE;LINK;DEFINE;SOURCE")
  foreach(variable IN LISTS the_NEEDS)
    if(NOT ${variable})
      set(chardiff_${name}_FOUND FALSE PARENT_SCOPE)
      set(chardiff_${name}_LACKS ${variable} PARENT_SCOPE)
      return()
    endif()
  endforeach()
  set(chardiff_${name}_FOUND TRUE PARENT_SCOPE)
  if(NOT TARGET chardiff::${name})
    add_library(chardiff::${name} INTERFACE IMPORTED GLOBAL)
    target_include_directories(chardiff::${name} INTERFACE ${the_INCLUDE})
    target_link_libraries(chardiff::${name} INTERFACE chardiff::chardiff ${the_LINK})
    target_compile_definitions(chardiff::${name} INTERFACE ${the_DEFINE})
    set_property(TARGET chardiff::${name} PROPERTY INTERFACE_SOURCES ${the_SOURCE})
  endif()
endfunction()

# Debian's package file for xsimd links a library that does not exist, so only its headers are looked for.
find_path(CHARDIFF_XSIMD_INCLUDE xsimd/xsimd.hpp)
if(NOT CHARDIFF_XSIMD_INCLUDE)
  return()
endif()

# Threads, and vector instructions if they are asked for, for the targets that link chardiff and no others.
if(NOT TARGET chardiff::vectors)
  add_library(chardiff::vectors INTERFACE IMPORTED GLOBAL)
  target_include_directories(chardiff::vectors INTERFACE ${CHARDIFF_XSIMD_INCLUDE})
  find_package(OpenMP QUIET COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(chardiff::vectors INTERFACE OpenMP::OpenMP_CXX)
  endif()
  if(CHARDIFF_NATIVE)
    target_compile_options(chardiff::vectors INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-march=native>)
  endif()
endif()

# The file is compiled as part of the user's target, so the two cannot disagree on flags.
chardiff_component(precompiled SOURCE ${chardiff_headers}/chardiff/precompiled.cpp DEFINE CHARDIFF_PRECOMPILED=extern)

find_path(CHARDIFF_JSON_INCLUDE json-c/json.h)
find_library(CHARDIFF_json-c json-c)
find_package(Iconv QUIET)
chardiff_component(io NEEDS CHARDIFF_JSON_INCLUDE CHARDIFF_json-c Iconv_FOUND INCLUDE ${CHARDIFF_JSON_INCLUDE}
                   LINK ${CHARDIFF_json-c} Iconv::Iconv)

find_package(PNG QUIET)
chardiff_component(png NEEDS PNG_FOUND LINK PNG::PNG)

find_path(CHARDIFF_STB_INCLUDE stb/stb_image.h)
find_path(CHARDIFF_MAGICK_INCLUDE magick/api.h PATH_SUFFIXES GraphicsMagick)
find_library(CHARDIFF_GraphicsMagick GraphicsMagick)
find_path(CHARDIFF_ZIP_INCLUDE zip.h)
find_library(CHARDIFF_zip zip)
chardiff_component(data
  NEEDS chardiff_io_FOUND PNG_FOUND CHARDIFF_STB_INCLUDE CHARDIFF_MAGICK_INCLUDE CHARDIFF_GraphicsMagick
        CHARDIFF_ZIP_INCLUDE CHARDIFF_zip
  INCLUDE ${CHARDIFF_STB_INCLUDE} ${CHARDIFF_MAGICK_INCLUDE} ${CHARDIFF_ZIP_INCLUDE}
  LINK ${CHARDIFF_GraphicsMagick} ${CHARDIFF_zip} chardiff::io chardiff::png)

find_path(CHARDIFF_FFTW_INCLUDE fftw3.h)
foreach(library fftw3 fftw3f fftw3_threads fftw3f_threads)
  find_library(CHARDIFF_${library} ${library})
endforeach()
chardiff_component(fft
  NEEDS CHARDIFF_FFTW_INCLUDE CHARDIFF_fftw3 CHARDIFF_fftw3f CHARDIFF_fftw3_threads CHARDIFF_fftw3f_threads
  INCLUDE ${CHARDIFF_FFTW_INCLUDE}
  LINK ${CHARDIFF_fftw3_threads} ${CHARDIFF_fftw3f_threads} ${CHARDIFF_fftw3} ${CHARDIFF_fftw3f}
  DEFINE CHARDIFF_WITH_FFT)

# ONNX Runtime's own package file is missing from some builds and has a wrong include path in others.
find_path(CHARDIFF_ONNX_INCLUDE onnxruntime_cxx_api.h HINTS ${ONNXRUNTIME_ROOT} ENV ONNXRUNTIME_ROOT ${chardiff_onnx_hint}
          PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session
                        onnxruntime onnxruntime/core/session)
find_library(CHARDIFF_ONNX_LIBRARY onnxruntime HINTS ${ONNXRUNTIME_ROOT} ENV ONNXRUNTIME_ROOT ${chardiff_onnx_hint} PATH_SUFFIXES lib)
# It is linked by folder, because conda-forge's build needs the newer C++ runtime that lies beside it.
get_filename_component(chardiff_onnx_folder "${CHARDIFF_ONNX_LIBRARY}" DIRECTORY)
chardiff_component(onnx NEEDS CHARDIFF_ONNX_INCLUDE CHARDIFF_ONNX_LIBRARY chardiff_io_FOUND
  INCLUDE ${CHARDIFF_ONNX_INCLUDE}
  LINK "-L\"${chardiff_onnx_folder}\"" -lonnxruntime "-Wl,-rpath,\"${chardiff_onnx_folder}\"" chardiff::io
  DEFINE CHARDIFF_WITH_ONNX)

find_package(MPI QUIET COMPONENTS CXX)
chardiff_component(mpi NEEDS MPI_CXX_FOUND LINK MPI::MPI_CXX DEFINE CHARDIFF_WITH_MPI)
