# A user's project, which `check` builds against a moved install.
cmake_minimum_required(VERSION 3.22)
project(consumer C)
find_package(tadwise 1.0 REQUIRED)
add_executable(client ../abi/frozen_1_0/client.c)
target_link_libraries(client PRIVATE tadwise::tadwise)
