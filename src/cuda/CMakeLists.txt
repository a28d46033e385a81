file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS kernels/*)
foreach(shared_header scalar.h accumulators.h random.h reduce_op.h ranking.h combine.h)
  list(APPEND kernel_files ${PROJECT_SOURCE_DIR}/src/core/${shared_header})
endforeach()
list(JOIN kernel_files "|" joined)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)
add_custom_command(OUTPUT ${embedded} DEPENDS ${kernel_files} embed.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} -DFILES=${joined}
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)

file(GLOB sources CONFIGURE_DEPENDS plan/*.cpp codegen/*.cpp runtime/*.cpp)
tadwise_add_layer(tadwise_cuda ${sources} ${embedded})
tadwise_compile_as_one_unit(tadwise_cuda)
# Only the headers: the driver and NVRTC are opened at run time.
target_include_directories(tadwise_cuda SYSTEM PUBLIC ${TADWISE_CUDA_INCLUDE_DIR})
