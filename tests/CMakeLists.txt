find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
# A test that its file's list leaves out is an unused function, and would silently never run.
add_compile_options(-Wall -Wextra -Werror=unused-function -ffp-contract=off)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# The build folder can then be run on another machine.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c support/formula/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support PUBLIC _GNU_SOURCE)
if(TADWISE_SANITIZE)
  target_compile_definitions(test_support PUBLIC SANITIZED)
endif()
target_link_libraries(test_support PUBLIC tadwise PkgConfig::CMOCKA Threads::Threads m ${CMAKE_DL_LIBS})

# tadwise_add_test(name "labels" COMMAND ... [ENVIRONMENT ...]); exit code 77 means skipped.
function(tadwise_add_test name labels)
  cmake_parse_arguments(PARSE_ARGV 2 test "" "" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" SKIP_RETURN_CODE 77 TIMEOUT 900
                       ENVIRONMENT "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache;${test_ENVIRONMENT}")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS ops/test_*.c host/test_*.c)
if(TADWISE_SANITIZE)
  list(FILTER suites EXCLUDE REGEX "test_(failures|large|millions).c$")
endif()
foreach(source ${suites})
  cmake_path(GET source STEM program)
  string(REPLACE "test_" "" suite ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE test_support)
  if(TADWISE_SANITIZE)
    # For the sanitizers' C++ runtime, which the library needs.
    set_target_properties(${program} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
  foreach(device cpu cuda)
    if("${device}.${suite}" MATCHES "^(cpu.gpu|cuda.streaming)$")
      continue()
    endif()
    set(label ${device})
    if(suite STREQUAL "large")
      set(label large)
    endif()
    tadwise_add_test(${device}.${suite} ${label} COMMAND ${program}
                     ENVIRONMENT TADWISE_TEST_DEVICE=${device} LOCPATH=${PROJECT_BINARY_DIR}/locales)
  endforeach()
endforeach()

if(NVTX_INCLUDE_DIR)
  add_library(profiler MODULE host/profiler.c)
  target_include_directories(profiler SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
  add_dependencies(test_tracing profiler)
  set_property(TEST cpu.tracing cuda.tracing APPEND PROPERTY ENVIRONMENT
               NVTX_INJECTION64_PATH=$<TARGET_FILE:profiler>)
endif()

# The longest starts first, so that no core is idle at the end.
set_tests_properties(cpu.softmax PROPERTIES COST 1000)

# Where the system has its sources (Debian's "locales"), a locale with a decimal comma.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/locales)
if(NOT EXISTS ${PROJECT_BINARY_DIR}/locales/de_DE.UTF-8)
  execute_process(COMMAND localedef -i de_DE -f UTF-8 ${PROJECT_BINARY_DIR}/locales/de_DE.UTF-8 ERROR_QUIET)
endif()

if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_subdirectory(fuzz)
if(TADWISE_SANITIZE)
  return()
endif()

tadwise_add_test(abi abi COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/abi/check $<TARGET_SONAME_FILE:tadwise>)
tadwise_add_test(install abi COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check ${PROJECT_BINARY_DIR})
# A refusal must be quick and small, whatever size the call claims.
foreach(suite refusals language)
  tadwise_add_test(capped.${suite} capped COMMAND prlimit --cpu=5 --data=48000000 $<TARGET_FILE:test_${suite}>
                   ENVIRONMENT TADWISE_TEST_DEVICE=cpu)
endforeach()

add_executable(test_cgroups internal/test_cgroups.cpp ${PROJECT_SOURCE_DIR}/src/cpu/runtime/system_files.cpp)
target_include_directories(test_cgroups PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_cgroups PRIVATE test_support)
tadwise_add_test(cgroups internal COMMAND test_cgroups)

# An empty libmvec stands for an older glibc's, so that the portable math functions are used.
file(GENERATE OUTPUT empty.c CONTENT "int empty;\n")
add_library(empty_mvec SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
set_target_properties(empty_mvec PROPERTIES OUTPUT_NAME mvec SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY no_libmvec)
foreach(suite math random_numbers)
  tadwise_add_test(no_libmvec.${suite} no_libmvec COMMAND test_${suite}
                   ENVIRONMENT TADWISE_TEST_DEVICE=cpu LD_PRELOAD=$<TARGET_SONAME_FILE:empty_mvec>)
endforeach()

if(TADWISE_CUDA)
  add_subdirectory(cuda)
endif()

# The rest is for x86-64 alone.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
endif()

# A CPU with nothing past SSE2 stops at any wider instruction that has leaked into shared code.
foreach(suite softmax reduce copy repeat math random_expressions)
  tadwise_add_test(no_avx.${suite} no_avx COMMAND qemu-x86_64 -cpu qemu64 $<TARGET_FILE:test_${suite}>
                   ENVIRONMENT TADWISE_TEST_DEVICE=cpu TADWISE_TEST_SHARD=4/17)
endforeach()

# These two models write large outputs in different ways.
foreach(model Haswell Skylake-Server)
  tadwise_add_test(stores.${model} stores COMMAND qemu-x86_64 -cpu ${model} $<TARGET_FILE:test_streaming>
                   ENVIRONMENT TADWISE_TEST_DEVICE=cpu TADWISE_TEST_ISA=avx2 TADWISE_TEST_SHARD=2/17
                               TADWISE_TEST_FILTER=*s_in_rows_*)
endforeach()

if(TADWISE_CUDA AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_subdirectory(emulator)
endif()
