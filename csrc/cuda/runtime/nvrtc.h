#pragma once

#include <span>
#include <string>

#include "core/base/portability.h"

// NVRTC and the driver are loaded on first use, so that the library loads where they are missing.
namespace thops::cuda {

struct Compiled {
  std::string image;
  bool was_on_disk;
};

// Whether NVRTC can be loaded. Operators that only gain speed from it ask first.
bool can_compile();

// Needs no GPU. `architecture` is 90 for sm_90. The source may include the headers that
// csrc/CMakeLists.txt lists for NVRTC, by the same names as in the build. Throws
// std::runtime_error.
THOPS_KERNELS_API Compiled compile(const std::string& source, int architecture);

// Looks a function up in a library that dlopen returned.
void* symbol_of(void* library, const char* name);

#define THOPS_LOAD_SYMBOL(library, name) \
  reinterpret_cast<decltype(&::name)>(symbol_of(library, #name))

struct EmbeddedHeader {
  const char* name;
  const char* text;
};

// cmake/EmbedHeaders.cmake defines these two.
std::span<const EmbeddedHeader> embedded_headers();
const char* digest_of_embedded_headers();

}  // namespace thops::cuda
