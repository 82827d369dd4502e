#pragma once

#include <string>

// NVRTC and the driver are loaded on first use, so that the library loads where they are missing.
namespace thops::cuda {

struct Compiled {
  std::string image;
  bool was_on_disk;
};

// Needs no GPU. `architecture` is 90 for sm_90. Throws std::runtime_error.
Compiled compile(const std::string& source, int architecture);

// Looks a function up in a library that dlopen returned.
void* symbol_of(void* library, const char* name);

#define THOPS_LOAD_SYMBOL(library, name) \
  reinterpret_cast<decltype(&::name)>(symbol_of(library, #name))

}  // namespace thops::cuda
