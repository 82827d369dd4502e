#include "cuda/fusion/variant.h"
#include "cuda/fusion/writer.h"

namespace thops::cuda {
namespace {

// A thread loads all its packs, computes, and then stores, so that its loads overlap.
class Generator : SourceWriter {
 public:
  Generator(const fuse::Kernel& kernel, const FusedVariant& variant)
      : SourceWriter(kernel), variant_(variant), words_(kernel, variant.rank) {}

  std::string run() && {
    out_ << "#include \"cuda/fusion/generated/packs.cuh\"\n"
         << "\nusing Index = " << (variant_.has_wide_index ? "long long" : "int") << ";\n"
         << "constexpr int kThreads = " << kFusedThreads << ", kPack = " << +variant_.pack
         << ", kPacks = " << +variant_.packs << ";\n"
         << "struct Arguments { unsigned long long word[" << words_.total() << "]; };\n";
    functions();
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
      const std::string base =
          "global<" + format_of(kernel_.inputs[i].type) + ">(" + word(words_.input(i)) + ')';
      const std::string stride = index(words_.stride(i, 0));
      std::string row = "Index(0)";
      for (int dim = 1; dim <= last; ++dim)
        row += " + p" + std::to_string(dim) + " * " + index(words_.stride(i, dim));
      out_ << "    in" << i << "[pack].";
      switch (variant_.access[i]) {
        case FusedVariant::kByValue:
          out_ << "take(" << word(words_.input(i)) << ");\n";
          break;
        case FusedVariant::kDense:
          out_ << "read(" << base << " + at, count);\n";
          break;
        case FusedVariant::kRows:
          out_ << "read(" << base << " + (" << row << " + p0), count);\n";
          break;
        case FusedVariant::kRepeat:
          out_ << "repeat(" << base << '[' << row << "]);\n";
          break;
        case FusedVariant::kGather:
          out_ << "gather(" << base << " + (" << row << " + p0 * " << stride << "), " << stride
               << ", count);\n";
          break;
      }
    }
  }

  void compute_and_store() {
    for (int i = 0; i < words_.outputs; ++i)
      out_ << "    " << type_of(kernel_.outputs[i].node) << " out" << i << "[kPack];\n";
    out_ << "#pragma unroll\n    for (int lane = 0; lane < kPack; ++lane) {\n";
    for (fuse::NodeId id = 0; id < std::ssize(kernel_.nodes); ++id) {
      const fuse::Node& node = kernel_.nodes[id];
      define(id, node.op == fuse::Op::Input
                     ? loaded(node.stored, "in" + std::to_string(node.payload) + "[pack][lane]")
                     : expression(node));
    }
    for (int i = 0; i < words_.outputs; ++i)
      out_ << "      out" << i << "[lane] = t" << kernel_.outputs[i].node << ";\n";
    out_ << "    }\n";
    for (int i = 0; i < words_.outputs; ++i) {
      const std::string format = format_of(kernel_.outputs[i].type);
      out_ << "    Pack<" << format << ", kPack>::of(out" << i << ").write(global<" << format
           << ">(" << word(words_.output(i)) << ") + at, count);\n";
    }
  }

  const FusedVariant& variant_;
  FusedWords words_;
};

}  // namespace

std::string generate_source(const fuse::Kernel& kernel, const FusedVariant& variant) {
  return Generator(kernel, variant).run();
}

}  // namespace thops::cuda
