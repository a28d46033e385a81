# The real CUDA runtime layer and kernel sources, run on the host. Nothing here is installed.
add_library(emulated_cuda SHARED driver.cpp threads.cpp)
set_target_properties(emulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
add_library(emulated_nvrtc SHARED nvrtc.cpp)
target_compile_definitions(emulated_nvrtc PRIVATE EMULATOR_COMPILER="${CMAKE_CXX_COMPILER}"
                           EMULATOR_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}"
                           EMULATOR_DRIVER="$<TARGET_SONAME_FILE:emulated_cuda>")
foreach(target emulated_cuda emulated_nvrtc)
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endforeach()

execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE libasan
                OUTPUT_STRIP_TRAILING_WHITESPACE)
configure_file(emulate.in ${PROJECT_BINARY_DIR}/emulate @ONLY)
