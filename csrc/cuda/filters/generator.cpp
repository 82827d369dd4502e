#include "cuda/filters/generator.h"

#include <cstdlib>

#include "core/cache/memo.h"
#include "cuda/runtime/check.h"
#include "cuda/runtime/nvrtc.h"

namespace thops::cuda {
namespace {

const Memo<GeneratedKernel>& loaded_kernels() {
  static const Memo<GeneratedKernel> kernels(4096);
  return kernels;
}

}  // namespace

bool is_worth_generating(int64_t pixels, int64_t instructions) {
  // Below this, the kernels of the build take little longer than a launch.
  constexpr double kLeastInstructions = 1 << 25;
  static const bool is_allowed = [] {
    const char* setting = std::getenv("THOPS_COMPILE_FILTERS");
    return setting == nullptr || std::string_view(setting) != "0";
  }();
  return static_cast<double>(pixels) * static_cast<double>(instructions) >= kLeastInstructions &&
         is_allowed && can_compile();
}

const char* type_name(DType dtype) {
  constexpr const char* kNames[kDTypeCount] = {
      "uint8_t",  "uint8_t", "int8_t",  "uint16_t", "int16_t", "uint32_t", "int32_t",
      "uint64_t", "int64_t", "Float16", "BFloat16", "float",   "double"};
  return kNames[static_cast<int>(dtype)];
}

std::string instance_of(std::string_view name, std::initializer_list<std::string_view> arguments) {
  std::string text(name);
  for (const std::string_view argument : arguments)
    text.append(text.size() == name.size() ? "<" : ", ").append(argument);
  return text + '>';
}

void GeneratedFilter::set(std::string_view constant, int64_t value) {
  set(constant, std::to_string(value));
}

void GeneratedFilter::set(std::string_view constant, std::string_view expression) {
  members_.append("  static constexpr auto ").append(constant).append(" = ");
  members_.append(expression).append(";\n");
}

void GeneratedFilter::set_type(std::string_view alias, std::string_view type) {
  members_.append("  using ").append(alias).append(" = ").append(type).append(";\n");
}

std::string GeneratedFilter::key(int architecture) const {
  return name_ + std::to_string(architecture) + members_;
}

GeneratedKernel GeneratedFilter::kernel(int architecture,
                                        const std::function<std::string()>& write_members) const {
  return *loaded_kernels().get(key(architecture), [&] {
    const std::string name = name_;
    const std::string source =
        "#include \"cuda/filters/generated/" + name + ".cuh\"\nnamespace thops::cuda {\n" +
        "struct Shape {\n" + members_ + (write_members ? write_members() : "") + "};\n" +
        "extern \"C\" __global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks) thops_" +
        name + "(const __grid_constant__ " + arguments_type_ + " arguments) {\n  " + name +
        "<Shape>(arguments);\n}\n}\n";
    return GeneratedKernel(source, ("thops_" + name).c_str(), architecture);
  });
}

std::future<void> GeneratedFilter::compile_ahead(const Context& context) const {
  const int architecture = context.device.architecture;
  if (loaded_kernels().holds(key(architecture))) return {};
  int device = 0;
  check(cudaGetDevice(&device));
  return std::async(std::launch::async, [this, architecture, device] {
    check(cudaSetDevice(device));
    kernel(architecture, {});
  });
}

void GeneratedFilter::launch(const Context& context, int64_t blocks, BlockShape block,
                             const void* arguments,
                             const std::function<std::string()>& write_members) const {
  if (blocks > INT32_MAX) refuse_grid();
  const GeneratedKernel loaded = kernel(context.device.architecture, write_members);
  if (block.shared_bytes > 48 * 1024 - kStaticSharedBytes)
    loaded.allow_shared_memory(dynamic_shared_limit(context));
  void* addresses[] = {const_cast<void*>(arguments)};
  loaded.launch(context.stream, static_cast<int>(blocks), block.threads,
                static_cast<int>(block.shared_bytes), addresses);
}

}  // namespace thops::cuda
