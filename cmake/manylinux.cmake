# The toolchain of the packages: conda-forge's GCC, with glibc 2.28's headers and libraries, for the
# architecture that TADWISE_ARCH names. `./dev` installs it under build/tools.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TADWISE_ARCH)
cmake_path(SET tools NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/tools)
set(triple ${TADWISE_ARCH}-conda-linux-gnu)
set(sysroot ${tools}/${TADWISE_ARCH}/${triple}/sysroot)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${TADWISE_ARCH})
set(CMAKE_C_COMPILER ${tools}/${TADWISE_ARCH}/bin/${triple}-gcc)
set(CMAKE_CXX_COMPILER ${tools}/${TADWISE_ARCH}/bin/${triple}-g++)
set(CMAKE_SHARED_LINKER_FLAGS_INIT -s)
set(CMAKE_MODULE_LINKER_FLAGS_INIT -s)

# The machine's own include folder would bring its newer glibc, so Highway has a folder apart.
set(HWY_INCLUDE_DIR ${tools}/highway CACHE PATH "")
list(PREPEND CMAKE_PREFIX_PATH ${tools}/cuda ${tools}/${TADWISE_ARCH}-cmocka)

# Tests run on that same glibc. x86-64 needs no emulator for that, only that glibc's loader.
if(TADWISE_ARCH STREQUAL "aarch64")
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${sysroot})
else()
  set(CMAKE_CROSSCOMPILING_EMULATOR ${sysroot}/lib64/ld-linux-x86-64.so.2
      --library-path ${sysroot}/lib64:${sysroot}/usr/lib64)
endif()
