include(../../cmake/ThopsGoogle.cmake)
thops_provide_googletest()

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(thops_tests ${test_sources})
target_link_libraries(thops_tests PRIVATE thops_kernels thops_bench_common GTest::gtest_main)
target_precompile_headers(thops_tests PRIVATE <ATen/ATen.h> <gtest/gtest.h>)
