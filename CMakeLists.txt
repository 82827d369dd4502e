cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
if(NOT CMAKE_HOST_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "thops supports only Linux, on x86-64 or 64-bit Arm. On Windows, use WSL 2.")
endif()
project(thops VERSION ${version} LANGUAGES CXX)

set(oldest_GNU 11)
set(oldest_Clang 14)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${oldest_${CMAKE_CXX_COMPILER_ID}}")
  message(FATAL_ERROR "thops needs GCC 11 or Clang 14 or newer, but ${CMAKE_CXX_COMPILER} is "
                      "${CMAKE_CXX_COMPILER_VERSION}. Name another compiler in CXX.")
endif()

option(THOPS_BUILD_TESTS "Build the GoogleTest suite" OFF)
option(THOPS_BUILD_BENCHMARKS "Build the Google Benchmark suite" OFF)
option(THOPS_WERROR "Treat compiler warnings as errors" OFF)
set(THOPS_SANITIZE OFF CACHE STRING
    "Build the host code with AddressSanitizer and UBSan: ON, OFF, or QUICK for one instruction set")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

include(cmake/ThopsTorch.cmake)
thops_find_torch()
message(STATUS "thops torch: ${THOPS_TORCH_VERSION} in ${THOPS_TORCH_LIB_DIR}")
include(cmake/ThopsCuda.cmake)

find_program(THOPS_CCACHE ccache)
if(THOPS_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without these, ccache gives up on every file that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros "${THOPS_CCACHE}")
  set(CMAKE_CUDA_COMPILER_LAUNCHER "${THOPS_CCACHE}")
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")
# A contracted a * b + c would differ by processor. On Arm, even the baseline could contract it.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>")
# The largest sorting network is a fold expression of 394 terms.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang>:-fbracket-depth=512>")
if(THOPS_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>"
                      "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>")
endif()
if(THOPS_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize=address,undefined;-fno-sanitize-recover=all;-O1;-g1>")
  add_link_options(-fsanitize=address,undefined)
else()
  # This is for code that gains little from -O3. With sanitizers, GCC 12 crashes on mixed levels.
  set(THOPS_OPTIMIZE_LESS -O2)
endif()
if(THOPS_SANITIZE STREQUAL "QUICK")
  # In unrolled kernels, these checks take two thirds of the compile time.
  add_compile_options(-fno-sanitize-address-use-after-scope
                      -fno-sanitize=null,pointer-overflow,vptr,object-size
                      "$<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>")
endif()

if(NOT DEFINED CMAKE_INSTALL_RPATH)
  set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib;${THOPS_TORCH_LIB_DIR}")
endif()

add_subdirectory(csrc)
add_subdirectory(bench)
if(THOPS_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()

include(CMakePackageConfigHelpers)
configure_package_config_file(cmake/thopsConfig.cmake.in thopsConfig.cmake
                              INSTALL_DESTINATION lib/cmake/thops)
write_basic_package_version_file(thopsConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS thops thops_kernels LIBRARY DESTINATION lib)
install(TARGETS th_thc RUNTIME DESTINATION bin)
install(DIRECTORY csrc/include/ DESTINATION include)
install(FILES cmake/ThopsTorch.cmake "${PROJECT_BINARY_DIR}/thopsConfig.cmake"
              "${PROJECT_BINARY_DIR}/thopsConfigVersion.cmake" DESTINATION lib/cmake/thops)
configure_file(cmake/InstallBindingSources.cmake.in InstallBindingSources.cmake @ONLY)
install(SCRIPT "${PROJECT_BINARY_DIR}/InstallBindingSources.cmake")
