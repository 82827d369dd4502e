# GoogleTest and Google Benchmark: the installed ones if there are any, else built from a release.
include_guard(GLOBAL)
include(FetchContent)

macro(thops_provide_googletest)
  find_package(GTest CONFIG QUIET)
  if(NOT GTest_FOUND)
    message(STATUS "Downloading GoogleTest; offline, install it (Debian: libgtest-dev)")
    set(INSTALL_GTEST OFF CACHE BOOL "")
    set(BUILD_GMOCK OFF CACHE BOOL "")
    FetchContent_Declare(googletest SYSTEM DOWNLOAD_EXTRACT_TIMESTAMP ON
      URL https://github.com/google/googletest/archive/refs/tags/v1.15.2.tar.gz)
    FetchContent_MakeAvailable(googletest)
  endif()
endmacro()

macro(thops_provide_benchmark)
  find_package(benchmark CONFIG QUIET)
  if(NOT benchmark_FOUND)
    message(STATUS "Downloading Google Benchmark; offline, install it (Debian: libbenchmark-dev)")
    set(BENCHMARK_ENABLE_TESTING OFF CACHE BOOL "")
    set(BENCHMARK_ENABLE_INSTALL OFF CACHE BOOL "")
    set(BENCHMARK_ENABLE_WERROR OFF CACHE BOOL "")
    FetchContent_Declare(benchmark SYSTEM DOWNLOAD_EXTRACT_TIMESTAMP ON
      URL https://github.com/google/benchmark/archive/refs/tags/v1.9.1.tar.gz)
    FetchContent_MakeAvailable(benchmark)
  endif()
endmacro()
