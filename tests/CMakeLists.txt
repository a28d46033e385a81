find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
add_compile_options(-Wall -Wextra -ffp-contract=off)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# The build folder can then be run on another machine.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support PUBLIC _GNU_SOURCE)
target_link_libraries(test_support PUBLIC tadwise PkgConfig::CMOCKA Threads::Threads m ${CMAKE_DL_LIBS})

# tadwise_add_test(name "labels" COMMAND ... [ENVIRONMENT ...]); exit code 77 means skipped.
function(tadwise_add_test name labels)
  cmake_parse_arguments(PARSE_ARGV 2 test "" "" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" SKIP_RETURN_CODE 77 TIMEOUT 900
                       ENVIRONMENT "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache;${test_ENVIRONMENT}")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS ops/test_*.c host/test_*.c)
foreach(source ${suites})
  cmake_path(GET source STEM program)
  string(REPLACE "test_" "" suite ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE test_support)
  foreach(device cpu cuda)
    tadwise_add_test(${device}.${suite} ${device} COMMAND ${program}
                     ENVIRONMENT TADWISE_TEST_DEVICE=${device})
  endforeach()
endforeach()

if(TADWISE_CUDA)
  add_subdirectory(cuda)
  add_subdirectory(emulator)
endif()
