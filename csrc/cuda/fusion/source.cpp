#include <algorithm>
#include <set>
#include <sstream>
#include <utility>

#include "cuda/fusion/variant.h"

namespace thops::cuda {
namespace {

using fuse::Node;
using fuse::Op;

const char* c_type(DType type) {
  return type == DType::Int32     ? "int"
         : type == DType::Int64   ? "long long"
         : type == DType::UInt64  ? "unsigned long long"
         : type == DType::Float32 ? "float"
                                  : "double";
}

std::string format_of(DType type) {
  return std::string(fuse::name_of(type)) + "_format";
}

// A thread loads all its packs, computes, and then stores, so that its loads overlap.
class Generator {
 public:
  Generator(const fuse::Kernel& kernel, const FusedVariant& variant)
      : kernel_(kernel), variant_(variant), words_(kernel, variant.rank) {
    out_.imbue(std::locale::classic());
  }

  std::string run() && {
    out_ << "#include \"cuda/fusion/prelude.cuh\"\n"
         << "\nusing Index = " << (variant_.has_wide_index ? "long long" : "int") << ";\n"
         << "constexpr int kThreads = " << kFusedThreads << ", kPack = " << +variant_.pack
         << ", kPacks = " << +variant_.packs << ";\n"
         << "struct Arguments { unsigned long long word[" << words_.total() << "]; };\n";
    if (variant_.calls_functions) functions();
    out_ << "extern \"C\" __global__ void __launch_bounds__(kThreads) thops_fused(const Arguments "
            "a) {\n";
    for (int i = 0; i < words_.inputs; ++i)
      out_ << "  Pack<" << format_of(kernel_.inputs[i].type) << ", kPack> in" << i
           << "[kPacks] = {};\n";
    begin_packs();
    loads();
    out_ << "  }\n";
    begin_packs();
    compute_and_store();
    out_ << "  }\n}\n";
    return std::move(out_).str();
  }

 private:
  static std::string word(int position) { return "a.word[" + std::to_string(position) + ']'; }
  static std::string index(int position) { return "Index(" + word(position) + ')'; }

  bool is_called(const Node& node) const { return variant_.calls_functions && cost_of(node) > 2; }

  void functions() {
    std::set<std::pair<Op, DType>> defined;
    for (const Node& node : kernel_.nodes) {
      if (!is_called(node) || !defined.emplace(node.op, node.type).second) continue;
      const std::string type = c_type(node.type);
      const bool is_binary = info_of(node.op).arity == 2;
      out_ << "__device__ __noinline__ " << type << " call_" << info_of(node.op).name << '(' << type
           << " x" << (is_binary ? ", " + type + " y" : "")
           << ") { return math::" << info_of(node.op).name << (is_binary ? "(x, y)" : "(x)")
           << "; }\n";
    }
  }

  // Defines a pack's position p0, p1 and so on, its index `at`, and the `count` of its elements.
  void begin_packs() {
    const int last = variant_.rank - 1;
    const int tiled = variant_.tiled_dim;
    out_ << "#pragma unroll\n  for (int pack = 0; pack < kPacks; ++pack) {\n    Index rest = "
         << (tiled == 0
                 ? "((Index(blockIdx.x) * kPacks + pack) * kThreads + Index(threadIdx.x)) * kPack"
                 : "blockIdx.x")
         << ";\n";
    if (tiled == 0) out_ << "    const Index at = rest;\n";
    for (int dim = 0; dim < last; ++dim) {
      out_ << "    Index p" << dim << " = split(rest, " << index(words_.radix(dim)) << ", "
           << word(words_.reciprocal(dim)) << ");\n";
    }
    out_ << "    Index p" << last << " = rest;\n";
    if (tiled == 0) {
      out_ << "    const int count = min(" << index(FusedWords::kCount)
           << " - at, Index(kPack));\n    if (count <= 0) continue;\n";
      return;
    }
    out_ << "    p0 = (p0 * " << kTilePacks << " + Index(threadIdx.x) / " << kTileRows
         << ") * kPack;\n"
         << "    p" << tiled << " = (p" << tiled << " * kPacks + pack) * " << kTileRows
         << " + Index(threadIdx.x) % " << kTileRows << ";\n"
         << "    if (p0 >= " << index(words_.size(0)) << " || p" << tiled
         << " >= " << index(words_.size(tiled)) << ") continue;\n"
         << "    const int count = kPack;\n    Index at = 0;\n";
    for (int dim = last; dim >= 0; --dim)
      out_ << "    at = at * " << index(words_.size(dim)) << " + p" << dim << ";\n";
  }

  void loads() {
    const int last = variant_.rank - 1;
    for (int i = 0; i < words_.inputs; ++i) {
      const std::string base = word(words_.input(i));
      const std::string stride = index(words_.stride(i, 0));
      std::string row = "Index(0)";
      for (int dim = 1; dim <= last; ++dim)
        row += " + p" + std::to_string(dim) + " * " + index(words_.stride(i, dim));
      out_ << "    in" << i << "[pack].";
      switch (variant_.access[i]) {
        case FusedVariant::kByValue:
          out_ << "take(" << base << ");\n";
          break;
        case FusedVariant::kDense:
          out_ << "read(" << base << ", at, count);\n";
          break;
        case FusedVariant::kRows:
          out_ << "read(" << base << ", " << row << " + p0, count);\n";
          break;
        case FusedVariant::kRepeat:
          out_ << "repeat(" << base << ", " << row << ", count);\n";
          break;
        case FusedVariant::kGather:
          out_ << "gather(" << base << ", " << row << " + p0 * " << stride << ", " << stride
               << ", count);\n";
          break;
      }
    }
  }

  void compute_and_store() {
    for (int i = 0; i < words_.outputs; ++i)
      out_ << "    Pack<" << format_of(kernel_.outputs[i].type) << ", kPack> out" << i << ";\n";
    out_ << "#pragma unroll\n    for (int lane = 0; lane < kPack; ++lane) {\n";
    // Not const: the compiler would try each integer as a constant expression, in quadratic time.
    for (size_t id = 0; id < kernel_.nodes.size(); ++id) {
      out_ << "      " << c_type(kernel_.nodes[id].type) << " t" << id << " = ";
      expression(kernel_.nodes[id]);
      out_ << ";\n";
    }
    for (int i = 0; i < words_.outputs; ++i) {
      const auto [node, type] = kernel_.outputs[i];
      out_ << "      out" << i << ".at[lane] = " << format_of(type) << "::store(t" << node
           << ");\n";
    }
    out_ << "    }\n";
    for (int i = 0; i < words_.outputs; ++i)
      out_ << "    out" << i << ".write(" << word(words_.output(i)) << ", at, count);\n";
  }

  void expression(const Node& node) {
    const std::string format = format_of(node.stored);
    if (node.op == Op::Input) {
      const bool keeps_sign = node.stored == DType::Float16 && reads_signs_;
      out_ << format << (keeps_sign ? "::load_with_sign(in" : "::load(in") << node.payload
           << "[pack].at[lane])";
    } else if (node.op == Op::Constant) {
      // By its bits, which also spell infinities, NaN and the least integer
      const char* reader = node.type == DType::Float32   ? "__uint_as_float"
                           : node.type == DType::Float64 ? "__longlong_as_double"
                                                         : "";
      out_ << reader << "(0x" << std::hex << static_cast<uint64_t>(bytes_of(node)) << std::dec
           << "ULL)";
    } else if (node.op == Op::Convert) {
      out_ << "math::convert<" << c_type(node.type) << ">(t" << node.operands[0] << ')';
    } else if (node.op == Op::Narrow) {
      out_ << format << "::load(" << format << "::store(t" << node.operands[0] << "))";
    } else {
      out_ << (is_called(node) ? "call_" : "math::") << info_of(node.op).name;
      const char* separator = "(t";
      for (const fuse::NodeId operand : node.used_operands())
        out_ << std::exchange(separator, ", t") << operand;
      out_ << ')';
    }
  }

  const fuse::Kernel& kernel_;
  const FusedVariant& variant_;
  FusedWords words_;
  bool reads_signs_ = std::ranges::count(kernel_.nodes, Op::Copysign, &Node::op) != 0;
  std::ostringstream out_;
};

}  // namespace

std::string generate_source(const fuse::Kernel& kernel, const FusedVariant& variant) {
  return Generator(kernel, variant).run();
}

}  // namespace thops::cuda
