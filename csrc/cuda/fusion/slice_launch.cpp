#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "core/tuning/routing.h"
#include "cuda/fusion/slice_variant.h"
#include "cuda/runtime/check.h"
#include "cuda/runtime/fused_source.h"
#include "cuda/runtime/generated_kernel.h"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {
namespace {

constexpr int kPlainSharedBytes = 48 << 10;
constexpr int kPortableCluster = 8;

class Launcher {
 public:
  Launcher(Context& context, const FusedSlicesProblem& problem, const SliceVariant& variant)
      : context_(context),
        problem_(problem),
        variant_(variant),
        shape_(variant.shape),
        tiles_(ceil_div(problem.slices, shape_.tile_slices())),
        parts_(shape_.is_split != 0 ? leaves_of(problem.length, shape_.block_span())
                                    : shape_.cluster) {
    const SliceWords at{shape_.rank};
    const auto operands = static_cast<int>(problem.operands.size());
    if (at.address(operands) > kMaxArgumentWords || tiles_ * parts_ > INT32_MAX)
      throw std::runtime_error(
          "thops::fused(): the inputs have too many dims or elements for one CUDA launch");
    words_[SliceWords::kLength] = problem.length;
    words_[SliceWords::kSlices] = problem.slices;
    words_[SliceWords::kTiles] = tiles_;
    words_[SliceWords::kParts] = parts_;
    words_[SliceWords::kSteps] = problem.steps;
    words_[SliceWords::kExtent] = problem.extent;
    words_[SliceWords::kElements] =
        problem.length *
        (problem.ragged_dim < 0
             ? problem.slices * problem.steps
             : problem.slices / problem.sizes[problem.ragged_dim] * problem.extent);
    words_[SliceWords::kTotals] = words_[SliceWords::kEntries] = words_[SliceWords::kZero] = 0;
    for (int dim = 0; dim < shape_.rank; ++dim) {
      words_[at.size(dim)] = problem.sizes[dim];
      words_[at.reciprocal(dim)] = UINT64_MAX / greater<int64_t>(problem.sizes[dim], 1) + 1;
    }
    for (int i = 0; i < operands; ++i) {
      const FusedSlicesProblem::Operand& operand = problem.operands[i];
      words_[at.address(i)] = reinterpret_cast<uintptr_t>(operand.data);
      if (operand.is_by_value)
        std::memcpy(&words_[at.address(i)], operand.data, width_of(problem.kernel.inputs[i].type));
      words_[at.step_stride(i)] = operand.step_stride;
      std::copy_n(operand.strides, shape_.rank, &words_[at.stride(i, 0)]);
    }
  }

  void run_resident() { launch_pass(0, parts_); }

  void run_split() {
    const std::vector<fuse::Round>& rounds = problem_.kernel.rounds;
    const int64_t cells = problem_.steps * problem_.slices;
    const int64_t entries = parts_ * shape_.block_entries();
    int64_t in_all = 0;
    int64_t most = 0;
    for (const fuse::Round& round : rounds) {
      in_all += std::ssize(round.reductions);
      most = greater(most, std::ssize(round.reductions));
    }
    if (most > 0 && cells > INT32_MAX) refuse_grid();
    const auto scratch = [&](int64_t bytes) {
      return reinterpret_cast<uintptr_t>(context_.scratch<std::byte>(bytes));
    };
    words_[SliceWords::kTotals] = scratch(in_all * cells * 8);
    words_[SliceWords::kEntries] = scratch(most * cells * entries * SliceWords::kEntryBytes);
    const int64_t merging_threads = std::clamp<int64_t>(ceil_pow2(entries) / 4, kWarpSize, 512);
    for (int round = 0; round < std::ssize(rounds); ++round) {
      launch_pass(round, parts_);
      if (!rounds[round].reductions.empty())
        launch(kernel(true, round), cells, static_cast<int>(merging_threads), 0);
    }
    words_[SliceWords::kParts] = 1;
    if (has_closing_pass(problem_.kernel)) launch_pass(static_cast<int>(rounds.size()), 1);
  }

 private:
  // What a kernel is allowed holds for one device.
  GeneratedKernel kernel(bool merges, int index) const {
    const int which[] = {merges ? 1 : 0, index, GeneratedKernel::current_device()};
    const size_t used =
        offsetof(SliceVariant, operands) + problem_.operands.size() * sizeof(SliceVariant::Operand);
    const auto key =
        std::string(bytes_as_key(&variant_).substr(0, used)).append(bytes_as_key(&which));
    return GeneratedKernel(*problem_.kernel.compiled.get(key, [&] {
      const std::string name = (merges ? "thops_merge" : "thops_pass") + std::to_string(index);
      const GeneratedKernel made(generate_source(problem_.kernel, variant_), name.c_str(),
                                 variant_.architecture);
      if (!merges && variant_.shared_bytes > kPlainSharedBytes)
        made.allow_shared_memory(variant_.shared_bytes);
      if (shape_.cluster > kPortableCluster) made.allow_large_clusters();
      return made.handle();
    }));
  }

  void launch(GeneratedKernel kernel, int64_t blocks, int threads, int shared_bytes) {
    void* arguments[] = {words_};
    kernel.launch(context_.stream, static_cast<int>(blocks), threads, shared_bytes, arguments);
  }

  void launch_pass(int index, int64_t parts) {
    launch(kernel(false, index), tiles_ * parts, shape_.threads(), variant_.shared_bytes);
  }

  Context& context_;
  const FusedSlicesProblem& problem_;
  const SliceVariant& variant_;
  const SliceShape& shape_;
  int64_t tiles_;
  int64_t parts_;
  uint64_t words_[kMaxArgumentWords];
};

}  // namespace

std::string fused_source(const FusedSlicesProblem& problem, int architecture) {
  const int kibibytes = architecture < 80 ? 64 : architecture == 90 ? 227 : 99;
  const DeviceProperties device{architecture, 132, 2048, kibibytes << 10};
  std::optional<SliceVariant> resident = resident_variant(problem, device);
  if (resident && resident->shape.cluster > 1 && !cluster_pays(problem, *resident, device))
    resident.reset();
  return generate_source(problem.kernel, resident ? *resident : split_variant(problem, device));
}

void fused_slices(Context& context, const FusedSlicesProblem& problem) {
  const std::optional<SliceVariant> resident = resident_variant(problem, context.device);
  const bool needs_cluster = resident && resident->shape.cluster > 1;
  const auto run_resident = [&] {
    if (resident) Launcher(context, problem, *resident).run_resident();
  };
  route({
      Strategy{.name = "cuda/fused_slices/block",
               .fits = resident && !needs_cluster,
               .run = run_resident},
      Strategy{.name = "cuda/fused_slices/cluster",
               .fits = needs_cluster,
               .pays = needs_cluster && cluster_pays(problem, *resident, context.device),
               .run = run_resident},
      Strategy{.name = "cuda/fused_slices/split",
               .run =
                   [&] {
                     const SliceVariant variant = split_variant(problem, context.device);
                     Launcher(context, problem, variant).run_split();
                   }},
  });
}

}  // namespace thops::cuda
