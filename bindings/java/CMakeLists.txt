# Builds java/ in the build folder as a Maven repository: the jar with the natives inside, its
# sources, its Javadoc and its pom.
find_package(Java 17 REQUIRED COMPONENTS Development)
file(REAL_PATH ${Java_JAVAC_EXECUTABLE} javac)
cmake_path(GET javac PARENT_PATH jdk_bin)
set(java_compile ${javac} --release 17 -Xlint:all -Werror -encoding UTF-8)
set(here ${CMAKE_CURRENT_BINARY_DIR})
set(stem ${PROJECT_BINARY_DIR}/java/org/tadwise/tadwise/${PROJECT_VERSION}/tadwise-${PROJECT_VERSION})
configure_file(pom.xml.in ${stem}.pom @ONLY)
configure_file(maven-metadata.xml.in ${PROJECT_BINARY_DIR}/java/org/tadwise/tadwise/maven-metadata.xml @ONLY)

file(GLOB sources CONFIGURE_DEPENDS src/main/java/module-info.java src/main/java/org/tadwise/*.java)
add_custom_command(OUTPUT ${here}/org_tadwise_Native.h DEPENDS ${sources}
                   COMMAND ${CMAKE_COMMAND} -E rm -rf classes
                   COMMAND ${java_compile} -d classes -h . ${sources}
                   COMMAND ${CMAKE_COMMAND} -E touch org_tadwise_Native.h)
add_library(tadwise_jni MODULE src/main/c/native.c ${here}/org_tadwise_Native.h)
target_include_directories(tadwise_jni SYSTEM PRIVATE ${here} ${jdk_bin}/../include ${jdk_bin}/../include/linux)
target_compile_options(tadwise_jni PRIVATE -Wall)
target_link_libraries(tadwise_jni PRIVATE tadwise)
set_target_properties(tadwise_jni PROPERTIES SKIP_BUILD_RPATH ON)

string(REPLACE "x86_64" "amd64" platform "Linux-${CMAKE_SYSTEM_PROCESSOR}")
set(natives classes/org/tadwise/${platform})
add_custom_command(OUTPUT ${stem}.jar DEPENDS tadwise tadwise_jni ${here}/org_tadwise_Native.h
                   COMMAND ${CMAKE_COMMAND} -E make_directory ${natives}
                   COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_SONAME_FILE:tadwise> $<TARGET_FILE:tadwise_jni> ${natives}
                   COMMAND ${jdk_bin}/jar --create --file ${stem}.jar --module-version ${PROJECT_VERSION} -C classes .)
add_custom_command(OUTPUT ${stem}-sources.jar ${stem}-javadoc.jar DEPENDS ${sources}
                   COMMAND ${jdk_bin}/jar cf ${stem}-sources.jar -C ${CMAKE_CURRENT_SOURCE_DIR}/src/main/java .
                   COMMAND ${jdk_bin}/javadoc -quiet -Werror -Xdoclint:all,-missing -d javadoc ${sources}
                   COMMAND ${jdk_bin}/jar cf ${stem}-javadoc.jar -C javadoc .)
file(GLOB programs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/java/*.java ${PROJECT_SOURCE_DIR}/bench/*.java)
add_custom_command(OUTPUT ${here}/programs/Demo.class DEPENDS ${stem}.jar ${programs}
                   COMMAND ${java_compile} -cp ${stem}.jar -d programs ${programs})
add_custom_target(tadwise_java ALL DEPENDS ${stem}-javadoc.jar ${here}/programs/Demo.class)

if(BUILD_TESTING AND NOT CMAKE_CROSSCOMPILING)
  set(junit_jars /usr/share/java/junit-jupiter-api.jar /usr/share/java/junit-jupiter-engine.jar
      /usr/share/java/junit-jupiter-params.jar /usr/share/java/junit-platform-console.jar
      /usr/share/java/junit-platform-commons.jar /usr/share/java/junit-platform-engine.jar
      /usr/share/java/junit-platform-launcher.jar /usr/share/java/junit-platform-reporting.jar
      /usr/share/java/apiguardian-api.jar /usr/share/java/opentest4j.jar /usr/share/java/picocli.jar)
  list(JOIN junit_jars ":" junit)
  file(GLOB tests CONFIGURE_DEPENDS src/test/java/org/tadwise/*.java)
  # Debian's jars name others in their manifests that may be missing.
  add_custom_command(OUTPUT ${here}/tests/org/tadwise/OperationsTest.class DEPENDS ${tests} ${stem}.jar
                     COMMAND ${java_compile} -Xlint:-path -cp ${stem}.jar:${junit} -d tests ${tests})
  add_custom_target(tadwise_java_tests ALL DEPENDS ${here}/tests/org/tadwise/OperationsTest.class)
  add_dependencies(tadwise_java_tests tadwise_java)
  tadwise_add_test(java.junit java COMMAND ${jdk_bin}/java -Xcheck:jni -cp ${stem}.jar:${here}/tests:${junit}
                   org.junit.platform.console.ConsoleLauncher --disable-ansi-colors --fail-if-no-tests -p org.tadwise)
  set_tests_properties(java.junit PROPERTIES FAIL_REGULAR_EXPRESSION "WARNING in native method")
  tadwise_add_test(java.demo java COMMAND ${jdk_bin}/java -cp ${stem}.jar:${here}/programs Demo)
  tadwise_add_test(java.classifier java COMMAND ${jdk_bin}/java -cp ${stem}.jar:${here}/programs Classifier)
endif()
