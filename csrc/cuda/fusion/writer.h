#pragma once

#include <sstream>
#include <string>

#include "core/fusion/kernel.h"

namespace thops::cuda {

// Writes a kernel's nodes as CUDA, where node 7 is the variable t7. No text of the user's goes in.
class SourceWriter {
 protected:
  explicit SourceWriter(const fuse::Kernel& kernel);

  static std::string format_of(DType stored);
  const char* type_of(fuse::NodeId id) const;

  // A long program calls its long functions, since inlining them would take the compiler seconds.
  void functions();

  std::string loaded(DType stored, const std::string& bits) const;
  // Of an elementwise node other than an input
  std::string expression(const fuse::Node& node) const;
  void define(fuse::NodeId id, const std::string& value);

  const fuse::Kernel& kernel_;
  std::ostringstream out_;

 private:
  bool is_called(const fuse::Node& node) const { return calls_functions_ && cost_of(node) > 2; }

  bool calls_functions_;
  bool reads_signs_;
};

}  // namespace thops::cuda
