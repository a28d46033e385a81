# The real CUDA runtime layer and kernel sources, run on the host. Nothing here is installed.
add_library(emulated_cuda SHARED driver.cpp threads.cpp)
set_target_properties(emulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
add_library(emulated_nvrtc SHARED nvrtc.cpp)
target_compile_definitions(emulated_nvrtc PRIVATE EMULATOR_COMPILER="${CMAKE_CXX_COMPILER}"
                           EMULATOR_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}"
                           EMULATOR_DRIVER="$<TARGET_SONAME_FILE:emulated_cuda>")
# `check_nvrtc` installs copies of these two as CUDA 12's.
set_target_properties(emulated_nvrtc PROPERTIES NO_SONAME ON LINK_OPTIONS LINKER:-soname,libnvrtc.so.12)
file(GENERATE OUTPUT builtins.c CONTENT "int builtins;\n")
add_library(emulated_builtins SHARED ${CMAKE_CURRENT_BINARY_DIR}/builtins.c)
set_target_properties(emulated_builtins PROPERTIES OUTPUT_NAME nvrtc-builtins SOVERSION 0
                      LIBRARY_OUTPUT_DIRECTORY builtins)
foreach(target emulated_cuda emulated_nvrtc)
  target_include_directories(${target} SYSTEM PRIVATE ${TADWISE_CUDA_INCLUDE_DIR})
endforeach()

execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE libasan
                OUTPUT_STRIP_TRAILING_WHITESPACE)
configure_file(emulate.in ${PROJECT_BINARY_DIR}/emulate @ONLY)

# `every_route` must not count the kernels of an earlier run. Their compiled forms stay, as a cache.
add_test(NAME emulated.setup COMMAND sh -c "rm -f kernels/*.cpp")
set_tests_properties(emulated.setup PROPERTIES LABELS emulated FIXTURES_SETUP no_emulated_kernels)

# Each kernel takes half a second to compile, so these run a share of each sweep: name:suite:share.
function(add_emulated_tests environment)
  foreach(entry ${ARGN})
    string(REPLACE ":" ";" fields ${entry})
    list(POP_FRONT fields name suite shard)
    tadwise_add_test(emulated.${name} emulated COMMAND ${PROJECT_BINARY_DIR}/emulate $<TARGET_FILE:test_${suite}>
                     ENVIRONMENT TADWISE_TEST_SHARD=${shard} ${environment})
    set_tests_properties(emulated.${name} PROPERTIES FIXTURES_REQUIRED no_emulated_kernels
                         FIXTURES_SETUP emulated_kernels COST 100)
  endforeach()
endfunction()
add_emulated_tests("" softmax:softmax:1/11 reduce:reduce:3/13 copy:copy:6/19 repeat:repeat:2/7
                   random_expressions:random_expressions:0/17 overlap:overlap:0/9 refusals:refusals:0/1
                   gpu:gpu:0/1 tracing:tracing:0/1 hostile_reductions:hostile_reductions:5/23 hostile_softmax:hostile_softmax:4/19
                   apply_random:apply_random:3/13 apply_steps:apply_steps:5/29 gather:gather:2/7
                   apply_rules:apply_rules:4/7 hostile_apply:hostile_apply:5/23
                   top_k:top_k:1/9 sample:sample:2/11 scatter:scatter:1/9 segments:segments:1/9 each:each:3/9
                   layouts:layouts:1/7 graphs:graphs:1/5 events:events:0/1)
add_emulated_tests("EMULATOR_ARCH=75;EMULATOR_INDEX_LIMIT=64" sm_75_wide.softmax:softmax:16/25
                   sm_75_wide.reduce:reduce:8/31 sm_75_wide.copy:copy:20/53 sm_75_wide.repeat:repeat:3/23
                   sm_75_wide.apply_random:apply_random:7/31 sm_75_wide.top_k:top_k:5/17
                   sm_75_wide.layouts:layouts:3/23 sm_75_wide.sample:sample:6/23 sm_75_wide.scatter:scatter:4/17 sm_75_wide.segments:segments:3/17)
add_emulated_tests("TADWISE_TEST_FILTER=long_scans" long_scans:apply_steps:2/3)
add_emulated_tests("EMULATOR_POOLS=0" no_pools.gpu:gpu:0/1 no_pools.overlap:overlap:0/9)

foreach(program test_machines first_call)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE test_support)
endforeach()
add_emulated_tests("EMULATOR_DEVICES=2" machines:machines:0/1)
tadwise_add_test(emulated.nvrtc emulated COMMAND ${PROJECT_BINARY_DIR}/emulate ${CMAKE_CURRENT_SOURCE_DIR}/check_nvrtc
                 $<TARGET_FILE:first_call> $<TARGET_SONAME_FILE:emulated_builtins>)

tadwise_add_test(emulated.every_route emulated COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_routes ${CMAKE_CURRENT_BINARY_DIR}/kernels)
set_tests_properties(emulated.every_route PROPERTIES FIXTURES_REQUIRED emulated_kernels)

# The emulator must notice these, and in this way.
function(add_planted_fault name fault symptom)
  tadwise_add_test(emulated.catches_${name} emulated COMMAND ${PROJECT_BINARY_DIR}/emulate $<TARGET_FILE:test_softmax>
                   ENVIRONMENT "EMULATOR_PLANT=${fault}" EMULATOR_KERNELS=${CMAKE_CURRENT_BINARY_DIR}/faulty
                               TADWISE_TEST_FILTER=every_row_length TADWISE_TEST_SHARD=61/1000)
  set_tests_properties(emulated.catches_${name} PROPERTIES PASS_REGULAR_EXPRESSION "${symptom}")
endfunction()
add_planted_fault(an_index_off_by_one "return head + vector * kVector=>return head + (vector + 1) * kVector" "heap-buffer-overflow")
add_planted_fault(a_missing_barrier "sync_block()=>(void)0" "is -?nan, not")
