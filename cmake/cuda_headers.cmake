# Finds CUDA's headers, which are all that the CUDA back end needs to build. They come from NVIDIA's
# wheels where CMAKE_PREFIX_PATH has those, as it does in a pip build, and otherwise from a Toolkit.
# It sets TADWISE_CUDA_INCLUDE_DIR and cuda_major, or else turns TADWISE_CUDA off.
find_path(TADWISE_CUDA_INCLUDE_DIR nvrtc.h PATHS ${CMAKE_PREFIX_PATH} PATH_SUFFIXES nvidia/cu13/include
          NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH DOC "The folder that holds cuda.h and nvrtc.h")
# The wheel of NVRTC may be installed without the one that has the driver's header.
if(NOT EXISTS ${TADWISE_CUDA_INCLUDE_DIR}/cuda.h)
  unset(TADWISE_CUDA_INCLUDE_DIR CACHE)
  find_package(CUDAToolkit 12 QUIET)
  if(CUDAToolkit_FOUND)
    find_path(TADWISE_CUDA_INCLUDE_DIR nvrtc.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH)
  endif()
endif()

if(TADWISE_CUDA_INCLUDE_DIR)
  file(STRINGS ${TADWISE_CUDA_INCLUDE_DIR}/cuda.h version_line REGEX "^#define CUDA_VERSION ")
  string(REGEX REPLACE "[^0-9]*([0-9]+)[0-9][0-9][0-9].*" "\\1" cuda_major "${version_line}")
  message(STATUS "tadwise: building for CPUs and GPUs, with CUDA ${cuda_major}'s headers")
elseif(SKBUILD)
  # pip hides a build's messages unless it fails, so a CPU-only package would go unnoticed.
  message(FATAL_ERROR "tadwise found no CUDA headers. Build with pip's isolation, which fetches them; "
                      "or install the requirements under [build-system] in pyproject.toml; or, for the "
                      "CPU alone, pass -Ccmake.define.TADWISE_CUDA=OFF to pip")
else()
  message(STATUS "tadwise: no CUDA Toolkit (12 or later) found: "
                 "building a CPU-only library with the same ABI")
  set(TADWISE_CUDA OFF)
endif()
