# What is installed: the library, its header, and packages for pkg-config and CMake. Every path in
# them is relative, so that the install can be moved.
include(CMakePackageConfigHelpers)

install(TARGETS tadwise EXPORT tadwise LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/tadwise DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" pc_to_prefix ${pc_to_prefix})
file(RELATIVE_PATH relative_libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH relative_includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(tadwise.pc.in tadwise.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tadwise.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tadwise)
write_basic_package_version_file(tadwise-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT tadwise NAMESPACE tadwise:: FILE tadwise-config.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tadwise-config-version.cmake DESTINATION ${package_dir})
