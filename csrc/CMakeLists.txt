# libthops_kernels.so holds core/, cpu/ and cuda/, and links nothing of torch.

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS core/*.cpp)
file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS cpu/*.cpp)
list(FILTER cpu_sources EXCLUDE REGEX "/cpu/runtime/host\\.cpp$")

add_library(thops_kernels SHARED ${core_sources} cpu/runtime/host.cpp)
target_include_directories(thops_kernels PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>")
set_target_properties(thops_kernels PROPERTIES CXX_VISIBILITY_PRESET default
                      LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/kernels.map")
target_compile_options(thops_kernels PRIVATE ${THOPS_OPTIMIZE_LESS} -fno-semantic-interposition)
target_link_options(thops_kernels PRIVATE "LINKER:--no-undefined" "LINKER:-Bsymbolic-functions"
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/kernels.map")

set_source_files_properties(core/base/build_facts.cpp PROPERTIES COMPILE_DEFINITIONS
  "THOPS_VERSION=\"${PROJECT_VERSION}\";THOPS_CUDA_DESCRIPTION=\"${THOPS_CUDA_DESCRIPTION}\"")
# Its functors for single pixels take twice as long to compile with -O3.
set_source_files_properties(cpu/filters/router.cpp PROPERTIES
  COMPILE_OPTIONS "${THOPS_OPTIMIZE_LESS}")
target_link_libraries(thops_kernels PRIVATE ${CMAKE_DL_LIBS})

# The linker keeps the first copy of an inline function that it meets. The instruction sets are
# therefore added from the oldest up, so that shared code never needs more than its caller does.
# tools/check_instruction_sets.py confirms that.
function(add_cpu_kernels isa name)
  add_library(thops_${isa} OBJECT ${cpu_sources})
  target_include_directories(thops_${isa} PRIVATE .)
  target_compile_definitions(thops_${isa} PRIVATE THOPS_ISA=${isa} THOPS_ISA_NAME="${name}")
  # Kernels read floats through integer pointers. Nothing reads errno or the exception flags, and
  # keeping them would stop loops from vectorising.
  target_compile_options(thops_${isa} PRIVATE -fno-strict-aliasing -fopenmp-simd -fno-math-errno
                         -fno-trapping-math ${ARGN})
  target_precompile_headers(thops_${isa} PRIVATE cpu/runtime/precompiled.h)
  # CMake lists the precompiled header among the objects.
  set(objects "$<FILTER:$<TARGET_OBJECTS:thops_${isa}>,INCLUDE,\\.o$>")
  target_link_libraries(thops_kernels PRIVATE "$<BUILD_INTERFACE:${objects}>")
  add_dependencies(thops_kernels thops_${isa})
endfunction()

set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND THOPS_SANITIZE STREQUAL "QUICK")
  add_cpu_kernels(baseline avx2 ${avx2_flags})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(cpu/runtime/host.cpp PROPERTIES COMPILE_DEFINITIONS THOPS_WITH_AVX)
  # Only processors without AVX2 run these, so a short build matters more than their speed.
  add_cpu_kernels(baseline baseline ${THOPS_OPTIMIZE_LESS})
  add_cpu_kernels(avx2 avx2 ${avx2_flags})
  # GCC 12 warns about the deliberately undefined operands inside its own AVX-512 intrinsics.
  add_cpu_kernels(avx512 avx512 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl
                  -mprefer-vector-width=512
                  "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized$<SEMICOLON>-Wno-maybe-uninitialized>")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_cpu_kernels(baseline neon)
else()
  add_cpu_kernels(baseline baseline)
endif()

if(THOPS_WITH_CUDA)
  # The headers that generated kernels may include. They must do with cuda/runtime/nvrtc_std.cuh in
  # place of the standard library.
  set(nvrtc_headers
    core/base/arithmetic.h core/base/dtype.h core/base/float_formats.h
    core/base/portability.h core/fusion/arithmetic.h core/primitives/fold/order.h
    core/primitives/fold/rules.h core/primitives/fold/sinks.h core/primitives/fold/strided_source.h
    core/primitives/ordered_key.h core/strides/slice_plan.h core/fusion/reductions.h
    cuda/primitives/block.h cuda/primitives/fold/by_teams.cuh cuda/primitives/fold/shape.h
    cuda/primitives/fold/tree.cuh cuda/primitives/shared_arena.cuh cuda/primitives/team.cuh
    cuda/runtime/nvrtc_std.cuh core/filters/border.h core/filters/hazards.h
    core/filters/long_window.h core/filters/rounding.h core/filters/window_rank.h
    core/strides/index_map.h cuda/primitives/warp_transpose.cuh)
  file(GLOB whole_folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
       core/base/math/* cuda/filters/generated/* cuda/fusion/generated/*)
  list(APPEND nvrtc_headers ${whole_folders})
  set(embedded "${CMAKE_CURRENT_BINARY_DIR}/generated/embedded_headers.cpp")
  set(embedder "${PROJECT_SOURCE_DIR}/cmake/EmbedHeaders.cmake")
  add_custom_command(OUTPUT "${embedded}" DEPENDS ${nvrtc_headers} "${embedder}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DROOT=${CMAKE_CURRENT_SOURCE_DIR}" "-DHEADERS=${nvrtc_headers}"
            "-DOUTPUT=${embedded}" -P "${embedder}")

  file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS cuda/*.cu cuda/*.cpp)
  add_library(thops_cuda OBJECT ${cuda_sources} "${embedded}")
  target_include_directories(thops_cuda PRIVATE .)
  target_include_directories(thops_cuda SYSTEM PRIVATE
                             "$<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}>")
  # The CPU kernels contract nothing either; where both want an FMA they ask for it.
  # CUDA_STANDARD 20 would need CMake 3.25.2, which Debian 12 lacks.
  set(cuda_options -std=c++20 --expt-relaxed-constexpr -fmad=false -Xfatbin=-compress-all
                   -Xcompiler=-O2,-ffp-contract=off)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    # Drivers before CUDA 12.4 cannot read this format.
    list(APPEND cuda_options --compress-mode=size)
  endif()
  target_compile_options(thops_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")
  target_sources(thops_kernels PRIVATE $<TARGET_OBJECTS:thops_cuda>)
  # The static runtime loads the driver on first use, so the library loads where there is none.
  # FindCUDAToolkit would also insist on a libcudart.so, which the toolkit from PyPI lacks.
  find_library(cuda_runtime cudart_static REQUIRED NO_CACHE NO_DEFAULT_PATH
               PATHS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} "${THOPS_CUDA_ROOT}/lib")
  target_link_libraries(thops_kernels PRIVATE "${cuda_runtime}" pthread rt)
  set_target_properties(thops_kernels PROPERTIES LINKER_LANGUAGE CXX CUDA_RUNTIME_LIBRARY None)
endif()

# libthops.so is the binding: ops/, which fits one release of torch and needs no CUDA toolkit.
# _thops_setup/compiler.py builds it for other releases, and repeats these options.

file(GLOB_RECURSE ops_sources CONFIGURE_DEPENDS ops/*.cpp)
add_library(thops SHARED ${ops_sources})
target_include_directories(thops
  PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>"
  PRIVATE compat "${CMAKE_CURRENT_BINARY_DIR}/generated")
target_link_libraries(thops PUBLIC thops::torch PRIVATE thops_kernels ${CMAKE_DL_LIBS})
target_link_options(thops PRIVATE "LINKER:--no-undefined" "LINKER:--exclude-libs,ALL")
target_compile_options(thops PRIVATE ${THOPS_OPTIMIZE_LESS})
target_compile_definitions(thops PRIVATE AT_PER_OPERATOR_HEADERS
                           "$<$<BOOL:${THOPS_WITH_CUDA}>:THOPS_WITH_CUDA>")
target_precompile_headers(thops PRIVATE ops/support/precompiled.h)
# Every file would instantiate the same templates of the dispatcher, which takes longer than its own
# code. So each folder is compiled as one file, and its private names must not clash.
set_target_properties(thops PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS ops_sources)
  get_filename_component(folder "${source}" DIRECTORY)
  get_filename_component(folder "${folder}" NAME)
  set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${folder}")
endforeach()

set(builtin_tuning_file "${PROJECT_SOURCE_DIR}/tuning/builtin.txt")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${builtin_tuning_file}")
file(READ "${builtin_tuning_file}" builtin_tuning)
configure_file(ops/tuning/builtin_tuning.h.in generated/builtin_tuning.h @ONLY)
