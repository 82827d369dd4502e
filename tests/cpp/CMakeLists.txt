include(../../cmake/ThopsGoogle.cmake)
thops_provide_googletest()

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(thops_tests ${test_sources})
target_link_libraries(thops_tests PRIVATE thops_kernels thops_bench_common GTest::gtest_main)
target_precompile_headers(thops_tests PRIVATE <ATen/ATen.h> <gtest/gtest.h>)
target_compile_definitions(thops_tests PRIVATE "$<$<BOOL:${THOPS_WITH_CUDA}>:THOPS_WITH_CUDA>")
# This file compiles kernels, which need the same options as the library's.
set_source_files_properties(fold_engine_test.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_OPTIONS "-fno-strict-aliasing;-fopenmp-simd")
