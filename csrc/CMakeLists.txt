file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS core/*.cpp)
file(GLOB_RECURSE ops_sources CONFIGURE_DEPENDS ops/*.cpp)
file(GLOB_RECURSE cpu_kernel_sources CONFIGURE_DEPENDS cpu/*.cpp)
list(FILTER cpu_kernel_sources EXCLUDE REGEX "/cpu/runtime/host\\.cpp$")

# The library hides core/, so the tests link these objects too.
add_library(thops_core OBJECT ${core_sources})
target_include_directories(thops_core PUBLIC .)

add_library(thops SHARED ${ops_sources} cpu/runtime/host.cpp $<TARGET_OBJECTS:thops_core>)
target_include_directories(thops
  PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>"
  PRIVATE . compat)
target_link_libraries(thops PUBLIC thops::torch)
target_link_options(thops PRIVATE "LINKER:--no-undefined" "LINKER:--exclude-libs,ALL")
target_compile_definitions(thops PRIVATE AT_PER_OPERATOR_HEADERS)
set_source_files_properties(ops/support/config.cpp PROPERTIES COMPILE_DEFINITIONS
  "THOPS_VERSION=\"${PROJECT_VERSION}\";THOPS_CUDA_DESCRIPTION=\"${THOPS_CUDA_DESCRIPTION}\"")

set(builtin_tuning_file "${PROJECT_SOURCE_DIR}/tuning/builtin.txt")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${builtin_tuning_file}")
file(READ "${builtin_tuning_file}" builtin_tuning)
configure_file(ops/tuning/builtin_tuning.h.in generated/builtin_tuning.h @ONLY)
set_source_files_properties(ops/tuning/tables.cpp PROPERTIES
  INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}/generated")

# A second OpenMP runtime would keep its own threads and ignore torch.set_num_threads.
set_source_files_properties(cpu/runtime/host.cpp PROPERTIES COMPILE_OPTIONS -fopenmp)
file(GLOB torch_openmp "${THOPS_TORCH_LIB_DIR}/libgomp*.so*")
if(torch_openmp AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(GET torch_openmp 0 torch_openmp)
  target_link_libraries(thops PRIVATE "${torch_openmp}")
else()
  target_link_options(thops PRIVATE -fopenmp)
endif()

# Nothing reads errno or the exception flags, and keeping them would stop these loops vectorising.
set_source_files_properties(cpu/fusion/routines.cpp PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;-fno-math-errno;-fno-trapping-math")
target_link_libraries(thops PRIVATE ${CMAKE_DL_LIBS})

# The linker keeps the first copy of an inline function that it meets. The instruction sets are
# therefore added from the oldest up, so that shared code never needs more than its caller does.
function(add_cpu_kernels isa)
  add_library(thops_${isa} OBJECT ${cpu_kernel_sources})
  target_include_directories(thops_${isa} PRIVATE .)
  target_compile_definitions(thops_${isa} PRIVATE THOPS_ISA=${isa} THOPS_ISA_NAME="${isa}")
  # Kernels read floats through integer pointers, and a contracted a * b + c would differ by ISA.
  target_compile_options(thops_${isa} PRIVATE -fno-strict-aliasing -ffp-contract=off ${ARGN})
  target_link_libraries(thops PRIVATE "$<BUILD_INTERFACE:$<TARGET_OBJECTS:thops_${isa}>>")
  add_dependencies(thops thops_${isa})
endfunction()

add_cpu_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt)
  add_cpu_kernels(avx2 ${avx2_flags})
  add_cpu_kernels(avx512 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl
                  -mprefer-vector-width=512)
endif()

if(THOPS_WITH_CUDA)
  file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS cuda/*.cu)
  add_library(thops_cuda OBJECT ${cuda_sources})
  target_include_directories(thops_cuda PRIVATE .)
  # The CPU kernels contract nothing either; where both want an FMA they ask for it.
  # CUDA_STANDARD 20 would need CMake 3.25.2, which Debian 12 lacks.
  target_compile_options(thops_cuda PRIVATE -std=c++20 --expt-relaxed-constexpr -fmad=false)
  target_sources(thops PRIVATE $<TARGET_OBJECTS:thops_cuda>)
  target_compile_definitions(thops PRIVATE THOPS_WITH_CUDA)

  # The host side of the kernels that NVRTC compiles, which holds two headers as text
  file(GLOB_RECURSE cuda_host_sources CONFIGURE_DEPENDS cuda/*.cpp)
  target_sources(thops PRIVATE ${cuda_host_sources})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
               core/fusion/arithmetic.h cuda/fusion/prelude.cuh)
  file(READ core/fusion/arithmetic.h fuse_arithmetic)
  file(READ cuda/fusion/prelude.cuh fuse_prelude)
  configure_file(cuda/fusion/fuse_prelude.h.in generated/fuse_prelude.h @ONLY)
  set_source_files_properties(cuda/fusion/source.cpp PROPERTIES
    INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}/generated")

  # The static runtime loads the driver on first use, so the library loads where there is none.
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(thops PRIVATE CUDA::cudart_static "${THOPS_TORCH_LIB_DIR}/libc10_cuda.so")
endif()
