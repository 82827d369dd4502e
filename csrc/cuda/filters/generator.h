#pragma once

#include <functional>
#include <future>
#include <string>
#include <string_view>

#include "core/base/dtype.h"
#include "cuda/runtime/generated_kernel.h"

// Compiles and launches the kernels of cuda/filters/generated.
namespace thops::cuda {

// Whether a filter of so many pixels, at so many instructions each, is worth a compilation.
bool is_worth_generating(int64_t pixels, int64_t instructions);

// The type of an element in a generated kernel. A bool is a byte.
const char* type_name(DType dtype);

// From "Rule" and {"float", "2"}, "Rule<float, 2>".
std::string instance_of(std::string_view name, std::initializer_list<std::string_view> arguments);

struct BlockShape {
  int threads;
  int per_multiprocessor;
  int64_t shared_bytes;
};

// The text of a kernel's Shape.
class GeneratedFilter {
 public:
  // `name` is that of the function, and of its header.
  explicit GeneratedFilter(const char* name, const char* arguments_type)
      : name_(name), arguments_type_(arguments_type) {}

  void set(std::string_view constant, int64_t value);
  void set(std::string_view constant, std::string_view expression);
  void set_type(std::string_view alias, std::string_view type);

  // Starts on a kernel that is new to the process, on another thread. The result waits for that
  // when it is destroyed, and this object must stay as it is until then.
  std::future<void> compile_ahead(const Context& context) const;

  // `write_members` gives more of the Shape. It must follow from what was set, and is called only
  // for a kernel that is new to the process.
  void launch(const Context& context, int64_t blocks, BlockShape block, const void* arguments,
              const std::function<std::string()>& write_members = {}) const;

 private:
  std::string key(int architecture) const;
  GeneratedKernel kernel(int architecture, const std::function<std::string()>& write_members) const;

  const char* name_;
  const char* arguments_type_;
  std::string members_;
};

}  // namespace thops::cuda
