# A separate project that uses an installed thops, as test_ways_in.py builds it.
cmake_minimum_required(VERSION 3.25)
project(thops_consumer LANGUAGES CXX)

find_package(thops REQUIRED)

foreach(program call_api dispatcher_only)
  add_executable(${program} ${program}.cpp)
  target_link_options(${program} PRIVATE "LINKER:--as-needed")
  target_link_libraries(${program} PRIVATE thops::thops)
endforeach()
