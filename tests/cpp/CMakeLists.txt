include(../../cmake/ThopsGoogle.cmake)
thops_provide_googletest()

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
# The library hides core/, so the tests compile their own copy.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ../../csrc/core/*.cpp)
add_executable(thops_tests ${test_sources} ${core_sources})
target_include_directories(thops_tests PRIVATE ../../csrc)
target_link_libraries(thops_tests PRIVATE thops_bench_common GTest::gtest_main)
