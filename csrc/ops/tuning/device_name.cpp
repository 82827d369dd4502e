#include "ops/tuning/device_name.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/util/StringUtil.h>

#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "core/tuning/database.h"
#include "cuda/runtime/device.h"
#include "ops/support/device.h"

namespace thops::ops {
namespace {

// By number, because virtual machines give many models one brand string.
std::string cpu_name() {
  std::string vendor = "unknown";
  std::string model = "unknown";
#ifdef __x86_64__
  unsigned signature = 0;
  unsigned words[3] = {};
  __get_cpuid(0, &signature, &words[0], &words[2], &words[1]);
  const std::string id(reinterpret_cast<const char*>(words), sizeof words);
  vendor = id == "GenuineIntel" ? "intel" : (id == "AuthenticAMD" ? "amd" : device_name_part(id));
  __get_cpuid(1, &signature, &words[0], &words[1], &words[2]);
  model = c10::str("family-", (signature >> 8 & 0xf) + (signature >> 20 & 0xff), "-model-",
                   (signature >> 4 & 0xf) | (signature >> 12 & 0xf0));
#elif defined(__aarch64__)
  // Linux answers for this privileged register where it announces the capability.
  if ((getauxval(AT_HWCAP) & HWCAP_CPUID) != 0) {
    uint64_t id = 0;
    asm("mrs %0, midr_el1" : "=r"(id));
    const uint64_t implementer = id >> 24 & 0xff;
    vendor = implementer == 'A' ? "arm" : c10::str("implementer-", implementer);
    model = c10::str("part-", id >> 4 & 0xfff);
  }
#endif
  return c10::str("cpu/", vendor, "/", cpu_kernels().instruction_set, "/", model);
}

}  // namespace

std::string tuning_name([[maybe_unused]] c10::Device device) {
#ifdef THOPS_WITH_CUDA
  if (device.is_cuda()) {
    std::string name = device_name_part(cuda::model_name(device.index()));
    if (name.starts_with("nvidia-")) name.erase(0, std::strlen("nvidia-"));
    return c10::str("cuda/nvidia/sm_", cuda::properties_of(device.index()).architecture, "/", name);
  }
#endif
  return cpu_name();
}

std::vector<c10::Device> usable_devices() {
  std::vector<c10::Device> devices = {c10::kCPU};
#ifdef THOPS_WITH_CUDA
  const int count = at::detail::getCUDAHooks().getNumGPUs();
  for (int index = 0; index < count; ++index) {
    devices.emplace_back(c10::kCUDA, index);
  }
#endif
  return devices;
}

}  // namespace thops::ops
