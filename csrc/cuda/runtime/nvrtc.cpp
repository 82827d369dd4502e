#include "cuda/runtime/nvrtc.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

#include "core/base/environment.h"
#include "core/cache/disk_cache.h"
#include "core/cache/files.h"
#include "cuda/runtime/caps.h"

namespace thops::cuda {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kDefaultCacheMegabytes = 256;

constexpr const char* kStandardHeaders[] = {"cmath", "cstdint", "cstring", "limits", "type_traits"};

// The few functions that are used, declared here because a toolkit need not have NVRTC's header.
struct Nvrtc {
  using Program = void*;

  void* library = open_library();
  fs::path path;
  std::string identity;
  std::vector<const char*> shared_options = {"-std=c++20", "-default-device", "-fmad=false", "-w"};

  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(symbol_of(library, name))(arguments...);
  }

  Nvrtc() {
    int major = 0;
    int minor = 0;
    call("nvrtcVersion", &major, &minor);
    const std::string version = std::to_string(major) + '.' + std::to_string(minor);
    // These leave out what no kernel uses, and the driver's copy of what kernel_cache() keeps.
    if (std::pair(major, minor) >= std::pair(12, 4)) shared_options.push_back("--minimal");
    if (std::pair(major, minor) >= std::pair(12, 9)) shared_options.push_back("--no-cache");
    Dl_info found{};
    dladdr(symbol_of(library, "nvrtcVersion"), &found);
    path = found.dli_fname;
    // The size tells patch releases apart.
    std::error_code ignored;
    identity = "NVRTC " + version + ' ' + std::to_string(fs::file_size(path, ignored));
    // NVRTC opens this by name alone, which fails where pip installed the two.
    dlopen((path.parent_path() / ("libnvrtc-builtins.so." + version)).c_str(), RTLD_LAZY);
  }

  // The second is torch's own, which knows where pip, conda or LibTorch put the first.
  static void* open_library() {
    const std::string name = "libnvrtc.so." + std::to_string(CUDART_VERSION / 1000);
    const char* home = std::getenv("CUDA_HOME");
    for (const std::string& candidate :
         {name, std::string("libcaffe2_nvrtc.so"),
          std::string(home != nullptr ? home : "/usr/local/cuda") + "/lib64/" + name}) {
      if (void* library = dlopen(candidate.c_str(), RTLD_LAZY)) return library;
    }
    throw std::runtime_error("thops::fused(): cannot load " + name +
                             ", which compiles programs for the GPU. "
                             "Put its folder on LD_LIBRARY_PATH, or set CUDA_HOME");
  }

  // The newest that this NVRTC knows and the GPU runs.
  int nearest_architecture(int wanted) const {
    int count = 0;
    call("nvrtcGetNumSupportedArchs", &count);
    std::vector<int> known(count);
    call("nvrtcGetSupportedArchs", known.data());
    const auto after = std::ranges::upper_bound(known, wanted);
    return after == known.begin() ? wanted : *(after - 1);
  }

  std::string fetch(Program program, const std::string& what) const {
    size_t size = 0;
    call(("nvrtcGet" + what + "Size").c_str(), program, &size);
    std::string bytes(size, '\0');
    call(("nvrtcGet" + what).c_str(), program, bytes.data());
    return bytes;
  }
};

const Nvrtc& loaded_nvrtc() {
  static const Nvrtc nvrtc;
  return nvrtc;
}

DiskCache kernel_cache() {
  const uintmax_t megabytes = count_in_environment("THOPS_KERNEL_CACHE_MB", 0, "megabytes")
                                  .value_or(kDefaultCacheMegabytes);
  const fs::path folder = cache_folder();
  return {folder.empty() ? folder : folder / "kernels", megabytes << 20};
}

}  // namespace

void* symbol_of(void* library, const char* name) {
  void* symbol = library == nullptr ? nullptr : dlsym(library, name);
  if (symbol == nullptr)
    throw std::runtime_error(std::string("thops: cannot find ") + name +
                             "; CUDA 12 or newer is needed");
  return symbol;
}

bool can_compile() {
  static const bool is_loaded = [] {
    try {
      loaded_nvrtc();
      return true;
    } catch (const std::runtime_error&) {
      return false;
    }
  }();
  return is_loaded;
}

Compiled compile(const std::string& source, int architecture) {
  const Nvrtc& nvrtc = loaded_nvrtc();
  // For a GPU that is newer than NVRTC or than it pretends, the driver finishes the job from PTX.
  const int nearest = nvrtc.nearest_architecture(architecture);
  const bool is_native = nearest == architecture && !architecture_cap();
  const std::string target = (is_native ? "-arch=sm_" : "-arch=compute_") + std::to_string(nearest);
  std::vector<const char*> options = nvrtc.shared_options;
  options.push_back(target.c_str());
  std::string key = nvrtc.identity + ' ' + digest_of_embedded_headers();
  for (const char* option : options) key.append(" ").append(option);
  key.append("\n").append(source);

  const DiskCache cache = kernel_cache();
  if (std::optional<std::string> image = cache.find(key)) return {std::move(*image), true};

  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : embedded_headers()) {
    names.push_back(name);
    texts.push_back(text);
  }
  for (const char* name : kStandardHeaders) {
    names.push_back(name);
    texts.push_back("#include \"cuda/runtime/nvrtc_std.cuh\"\n");
  }
  Nvrtc::Program program = nullptr;
  if (nvrtc.call("nvrtcCreateProgram", &program, source.c_str(), "generated.cu",
                 static_cast<int>(names.size()), texts.data(), names.data()) != 0)
    throw std::bad_alloc();
  const auto destroy = [](Nvrtc::Program* made) {
    loaded_nvrtc().call("nvrtcDestroyProgram", made);
  };
  const std::unique_ptr<Nvrtc::Program, decltype(destroy)> owner(&program, destroy);
  if (nvrtc.call("nvrtcCompileProgram", program, static_cast<int>(options.size()),
                 options.data()) != 0)
    throw std::runtime_error("thops: NVRTC failed:\n" + nvrtc.fetch(program, "ProgramLog"));
  std::string image = nvrtc.fetch(program, is_native ? "CUBIN" : "PTX");
  cache.store(key, image);
  return {std::move(image), false};
}

}  // namespace thops::cuda
