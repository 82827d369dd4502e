include(../../cmake/ThopsGoogle.cmake)
thops_provide_googletest()

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(thops_tests ${test_sources})
target_link_libraries(thops_tests PRIVATE thops_core thops_bench_common GTest::gtest_main)
