#include "cuda/filters/generator.h"

#include <cstdio>
#include <cstdlib>

#include "core/cache/memo.h"
#include "cuda/runtime/check.h"
#include "cuda/runtime/generated_kernel.h"
#include "cuda/runtime/nvrtc.h"

namespace thops::cuda {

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

void GeneratedFilter::launch(const Context& context, int64_t blocks, BlockShape block,
                             const void* arguments,
                             const std::function<std::string()>& write_members) {
  if (blocks > INT32_MAX) refuse_grid();
  set("kThreads", block.threads);
  set("kBlocks", block.per_multiprocessor);
  const int architecture = context.device.architecture;
  static const Memo<GeneratedKernel> kernels(4096);
  const auto kernel = kernels.get(name_ + std::to_string(architecture) + members_, [&] {
    const std::string name = name_;
    const std::string source =
        "#include \"cuda/filters/generated/" + name + ".cuh\"\nnamespace thops::cuda {\n" +
        "struct Shape {\n" + members_ + (write_members ? write_members() : "") + "};\n" +
        "extern \"C\" __global__ void __launch_bounds__(Shape::kThreads, Shape::kBlocks) thops_" +
        name + "(const __grid_constant__ " + arguments_type_ + " arguments) {\n  " + name +
        "<Shape>(arguments);\n}\n}\n";
    if (const char* path = std::getenv("DEV_DUMP")) {                             // DEV
      static int count = 0;                                                       // DEV
      FILE* file = fopen((path + std::to_string(count++) + ".cu").c_str(), "w");  // DEV
      fputs(source.c_str(), file), fclose(file);                                  // DEV
      return GeneratedKernel(nullptr);                                            // DEV
    }                                                                             // DEV
    return GeneratedKernel(source, ("thops_" + name).c_str(), architecture);
  });
  if (kernel->handle() == nullptr) return;  // DEV
  if (block.shared_bytes > 48 * 1024 - kStaticSharedBytes)
    kernel->allow_shared_memory(dynamic_shared_limit(context));
  void* addresses[] = {const_cast<void*>(arguments)};
  kernel->launch(context.stream, static_cast<int>(blocks), block.threads,
                 static_cast<int>(block.shared_bytes), addresses);
}

}  // namespace thops::cuda
