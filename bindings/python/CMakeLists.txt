cmake_minimum_required(VERSION 3.22)
project(tadwise_python LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The package carries its own copy of the library: built here, or taken from TADWISE_LIBRARY.
set(TADWISE_LIBRARY "" CACHE FILEPATH "A libtadwise.so.1 that is built already")
if(TADWISE_LIBRARY)
  add_library(tadwise SHARED IMPORTED)
  file(REAL_PATH ${TADWISE_LIBRARY} library)
  set_target_properties(tadwise PROPERTIES IMPORTED_LOCATION ${library}
                        INTERFACE_INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/../../include)
else()
  add_subdirectory(../.. library EXCLUDE_FROM_ALL)
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT} NumPy)
find_package(nanobind CONFIG REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
# The module has a private C++ runtime. If it loaded the system's, a library imported later that
# needs a newer one, as conda's PyTorch does, would get the old one and fail. With a runtime of its
# own, it must not share nanobind's state with other modules, hence the domain.
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN tadwise ${sources})
target_link_options(_core PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
target_compile_options(_core PRIVATE -Wall -Wextra -O2)
target_link_libraries(_core PRIVATE tadwise Python::NumPy ${CMAKE_DL_LIBS})
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN")

install(TARGETS _core LIBRARY DESTINATION tadwise COMPONENT python)
install(FILES $<TARGET_FILE:tadwise> DESTINATION tadwise RENAME libtadwise.so.1 COMPONENT python)
