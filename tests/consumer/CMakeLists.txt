# Separate projects that use an installed thops, as test_ways_in.py builds them.
cmake_minimum_required(VERSION 3.25)
project(thops_consumer LANGUAGES CXX)

find_package(thops REQUIRED)
add_link_options("LINKER:--as-needed")

add_executable(dispatcher_only dispatcher_only.cpp)
target_link_libraries(dispatcher_only PRIVATE thops::thops)
add_subdirectory(../../examples/libtorch example)
