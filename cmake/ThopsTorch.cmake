# Defines the imported target thops::torch from an installed torch's folders. The build and the
# installed package both use it: torch's own CMake package rewrites the CUDA flags, and needs a CUDA
# toolkit even to link a program that has no CUDA code.
#
# Reads  THOPS_TORCH_DIR      torch's Python package or a LibTorch folder; else asks Python_EXECUTABLE
# Sets   THOPS_TORCH_VERSION  major.minor
#        THOPS_TORCH_LIB_DIR
#        THOPS_TORCH_HAS_CUDA
#        THOPS_TORCH_HAS_ROCM
#        THOPS_TORCH_CUDA     the CUDA version that torch was built with, where it says

function(thops_find_torch)
  set(root "${THOPS_TORCH_DIR}")
  if(NOT root)
    if(NOT Python_EXECUTABLE)
      find_program(Python_EXECUTABLE NAMES python3 python REQUIRED)
    endif()
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -c
              "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
      OUTPUT_VARIABLE root OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    if(NOT root)
      message(FATAL_ERROR "${Python_EXECUTABLE} has no torch. Install it, or pass "
                          "-DTHOPS_TORCH_DIR=<torch package or LibTorch folder>.")
    endif()
  endif()

  # conda keeps headers and libraries in the environment's prefix, not inside the package.
  get_filename_component(prefix "${root}/../../../.." ABSOLUTE)
  find_path(include_dir ATen/ATen.h PATHS "${root}/include" "${prefix}/include" NO_DEFAULT_PATH NO_CACHE)
  find_path(lib_dir libtorch_cpu.so PATHS "${root}/lib" "${prefix}/lib" NO_DEFAULT_PATH NO_CACHE)
  if(NOT include_dir OR NOT lib_dir)
    message(FATAL_ERROR "No torch headers and libraries under ${root}.")
  endif()

  # Through conda's links, the libraries would look for their dependencies in the wrong folder.
  file(REAL_PATH "${lib_dir}/libtorch_cpu.so" library)
  get_filename_component(lib_dir "${library}" DIRECTORY)

  set(version "")
  foreach(header torch/headeronly/version.h torch/csrc/api/include/torch/version.h)
    if(NOT version AND EXISTS "${include_dir}/${header}")
      file(STRINGS "${include_dir}/${header}" lines REGEX "define TORCH_VERSION_(MAJOR|MINOR) ")
      string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
      list(JOIN numbers "." version)
    endif()
  endforeach()
  if(version VERSION_LESS 2.11)
    message(FATAL_ERROR "thops needs torch 2.11 or newer, but ${root} is ${version}.")
  endif()

  set(libraries "${lib_dir}/libtorch_cpu.so" "${lib_dir}/libc10.so")
  set(has_cuda OFF)
  set(cuda_version "")
  if(EXISTS "${lib_dir}/libc10_cuda.so")
    set(has_cuda ON)
    if(EXISTS "${root}/version.py")
      file(STRINGS "${root}/version.py" line REGEX "^cuda")
      string(REGEX MATCH "[0-9]+\\.[0-9]+" cuda_version "${line}")
    endif()
  endif()

  set(has_rocm OFF)
  if(EXISTS "${lib_dir}/libc10_hip.so")
    set(has_rocm ON)
  endif()

  if(NOT TARGET thops::torch)
    add_library(thops::torch INTERFACE IMPORTED)
    set_target_properties(thops::torch PROPERTIES
      INTERFACE_INCLUDE_DIRECTORIES "${include_dir};${include_dir}/torch/csrc/api/include"
      INTERFACE_COMPILE_FEATURES cxx_std_20
      # torch's own dependencies (cuDNN, MKL) are found by its RPATH at run time, not by the linker.
      INTERFACE_LINK_OPTIONS "LINKER:--allow-shlib-undefined"
      INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
  set(THOPS_TORCH_VERSION "${version}" PARENT_SCOPE)
  set(THOPS_TORCH_LIB_DIR "${lib_dir}" PARENT_SCOPE)
  set(THOPS_TORCH_HAS_CUDA "${has_cuda}" PARENT_SCOPE)
  set(THOPS_TORCH_HAS_ROCM "${has_rocm}" PARENT_SCOPE)
  set(THOPS_TORCH_CUDA "${cuda_version}" PARENT_SCOPE)
endfunction()

# Links a shared library that registers operators. Linkers that default to --as-needed drop it when
# the program names none of its symbols.
function(thops_keep_linked target library)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES
               "-Wl,--push-state,--no-as-needed,\"${library}\",--pop-state")
endfunction()
