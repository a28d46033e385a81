file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*)
list(APPEND kernel_files ${PROJECT_SOURCE_DIR}/src/core/scalar.h ${PROJECT_SOURCE_DIR}/src/core/accumulators.h)
list(JOIN kernel_files "|" joined)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)
add_custom_command(OUTPUT ${embedded} DEPENDS ${kernel_files} embed.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} -DFILES=${joined}
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)

file(GLOB sources CONFIGURE_DEPENDS plan/*.cpp runtime/*.cpp)
tadwise_add_layer(tadwise_cuda ${sources} ${embedded})
# Only the headers: the driver and NVRTC are opened at run time.
target_include_directories(tadwise_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
