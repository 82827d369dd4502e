// Chooses the shape of a kernel for a program along slices. The figures were measured on an H100.
#include "cuda/fusion/slice_variant.h"

#include <algorithm>
#include <bit>

namespace thops::cuda {
namespace {

using fuse::NodeId;

constexpr int kRegisters = 64 << 10;  // of a multiprocessor
constexpr int kMaxThreadRegisters = 255;
constexpr int kFewestThreads = 128;
// A smaller call takes about as long as its launch in any shape. It gets a coarse one, which serves
// many lengths, since a growing sequence would otherwise wait for the compiler again and again.
constexpr int64_t kFewestFittedElements = 1 << 20;
// Past this many leaves, a row's blocks wait for each other, and so each must have more in flight.
constexpr int64_t kMostLeavesOfShortRow = 32;

class Chooser {
 public:
  Chooser(const FusedSlicesProblem& problem, const DeviceProperties& device, bool is_split)
      : problem_(problem),
        kernel_(problem.kernel),
        device_(device),
        inputs_(static_cast<int>(kernel_.inputs.size())),
        operands_(static_cast<int>(problem.operands.size())),
        length_(greater<int64_t>(problem.length, 1)),
        leaves_(leaves_of(problem.length)),
        lead_width_(width_at(problem.lead)),
        is_coarse_(problem.steps * problem.slices * length_ < kFewestFittedElements),
        pack_dim_(problem.lies_across() ? problem.slice_rank : 0),
        inner_(pack_dim_ != 0 ? problem.sizes[pack_dim_] : 1) {
    computes_wide_ = std::ranges::any_of(kernel_.nodes, [](const fuse::Node& node) {
      return node.varies && node.type == DType::Float64;
    });
    variant_.architecture = device.architecture;
    shape_.is_across = pack_dim_ != 0;
    shape_.is_split = is_split;
    shape_.is_tight = leaves_ == 1 && !is_coarse_;
    variant_.has_full_copy = leaves_ > 1 && !is_coarse_;
    shape_.has_steps = problem.steps > 1;
    shape_.is_ragged_at = problem.ragged_dim;
    shape_.slice_rank = problem.slice_rank;
    shape_.rank = static_cast<int>(problem.sizes.size());
    shape_.has_wide_index = !fits_int();
    for (int i = 0; i < operands_; ++i) {
      const int64_t* strides = problem.operands[i].strides;
      variant_.operands[i].is_by_value = problem.operands[i].is_by_value;
      variant_.operands[i].is_shared =
          problem.slices > 1 &&
          std::count(strides + problem.slice_rank, strides + shape_.rank, 0) != 0;
      streams_ += streams(i) ? 1 : 0;
      has_weights_ |= i < inputs_ && varies(i) && !streams(i);
    }
  }

  std::optional<SliceVariant> choose() {
    // Staging takes shared memory, of which there may be too little.
    for (const bool may_stage : {!is_coarse_, false}) {
      may_stage_ = may_stage && is_dense(problem_.lead);
      shape_.leaves = shape_.columns = shape_.slabs = shape_.groups = shape_.cluster =
          shape_.inner = 1;
      if (!(shape_.is_across != 0 ? shape_columns() : shape_rows())) continue;
      if (shape_.cluster == 1 && (shape_.is_split == 0 || leaves_ == 1))
        shape_.slabs = greater(kFewestThreads / shape_.threads(), 1);
      shape_.is_whole =
          !is_coarse_ && problem_.length > 0 && problem_.length % shape_.block_span() == 0;
      const int shared_bytes = variant_.shared_bytes = SharedLayout(kernel_, variant_).bytes;
      if (shared_bytes > device_.shared_bytes_per_block) continue;
      const int64_t threads = round_up(shape_.threads(), kWarpSize);
      const int64_t blocks = std::min(
          {kRegisters / (threads * registers()), device_.threads_per_multiprocessor / threads,
           int64_t{device_.shared_bytes_per_block / (shared_bytes + 1024)}});
      variant_.blocks_per_multiprocessor = static_cast<int>(std::clamp<int64_t>(blocks, 1, 16));
      return variant_;
    }
    return std::nullopt;
  }

 private:
  int width_at(int operand) const {
    return width_of(operand < inputs_ ? kernel_.inputs[operand].type
                                      : kernel_.outputs[operand - inputs_].type);
  }
  bool varies(int operand) const {
    return operand < inputs_ ? kernel_.input_varies[operand]
                             : kernel_.output_varies[operand - inputs_];
  }
  bool accumulates(int operand) const {
    return operand >= inputs_ && kernel_.output_accumulates[operand - inputs_];
  }
  // Whether it takes its share of memory's time.
  bool streams(int operand) const {
    return varies(operand) && !variant_.operands[operand].is_shared && !accumulates(operand);
  }

  // With room for the indices of the last block's idle threads
  bool fits_int() const {
    constexpr int64_t kLimit = INT32_MAX - (1 << 24);
    const auto fits = [&](const FusedSlicesProblem::Operand& operand) {
      int64_t offset = problem_.steps * operand.step_stride;
      for (int dim = 0; dim < shape_.rank; ++dim)
        offset += (problem_.sizes[dim] - 1) * operand.strides[dim];
      return offset <= kLimit;
    };
    return problem_.steps * problem_.slices * length_ <= kLimit &&
           std::ranges::all_of(problem_.operands, fits);
  }

  // The most elements that one instruction can move.
  int alignment_of(int index) const {
    const FusedSlicesProblem::Operand& operand = problem_.operands[index];
    if (operand.strides[pack_dim_] != 1) return 0;
    uint64_t bits = reinterpret_cast<uintptr_t>(operand.data) / width_at(index) |
                    operand.step_stride | kPackBytes / width_at(index);
    for (int dim = 0; dim < shape_.rank; ++dim) bits |= dim == pack_dim_ ? 0 : operand.strides[dim];
    return 1 << std::countr_zero(bits);
  }

  int widest_pack() const {
    uint64_t bits = problem_.sizes[pack_dim_] | kPackBytes / lead_width_;
    if (problem_.ragged_dim == pack_dim_) bits |= problem_.extent;
    for (int i = 0; i < operands_; ++i) bits |= streams(i) ? alignment_of(i) : 0;
    const int pack = 1 << std::countr_zero(bits);
    return is_coarse_ && pack * lead_width_ < kPackBytes ? 1 : pack;
  }

  // Whether the operand is contiguous, with `inner_` slices side by side.
  bool is_dense(int index) const {
    const FusedSlicesProblem::Operand& operand = problem_.operands[index];
    if (!streams(index) || shape_.slice_rank > 1 || operand.strides[0] != inner_) return false;
    int64_t stride = inner_ * length_;
    for (int dim = 1; dim < shape_.rank; ++dim) {
      if (problem_.sizes[dim] > 1 && operand.strides[dim] != (dim == pack_dim_ ? 1 : stride))
        return false;
      if (dim != pack_dim_) stride *= problem_.sizes[dim];
    }
    return shape_.has_steps == 0 || operand.step_stride == stride;
  }

  void set_pack(int pack, bool stages) {
    shape_.pack = pack;
    for (int i = 0; i < operands_; ++i) {
      Access& access = variant_.operands[i].access;
      if (!varies(i)) continue;
      if (alignment_of(i) >= pack) {
        access = stages && is_dense(i) ? Access::Staged : Access::Packed;
      } else {
        access = i < inputs_ && problem_.operands[i].strides[pack_dim_] == 0 ? Access::Repeated
                                                                             : Access::Strided;
      }
    }
    held_bytes_ = count_held_bytes();
  }

  // The most bytes of registers that an element takes between two rounds.
  int count_held_bytes() const {
    const auto bytes_of = [&](NodeId id) {
      const fuse::Node& node = kernel_.nodes[id];
      if (node.op != fuse::Op::Input) return width_of(node.type);
      const auto input = static_cast<int>(node.payload);
      const bool is_held = streams(input) && variant_.operands[input].access != Access::Staged;
      return is_held ? greater(width_at(input), 4 / shape_.pack) : 0;
    };
    int most = 0;
    for (const std::vector<NodeId>& live : kernel_.live_before) {
      int bytes = 0;
      for (const NodeId id : live) bytes += bytes_of(id);
      most = greater(most, bytes);
      if (shape_.is_split != 0) break;
    }
    for (int i = inputs_; i < operands_; ++i) most += accumulates(i) ? width_at(i) : 0;
    return most;
  }

  bool is_long() const {
    return shape_.is_across != 0 ? shape_.is_split != 0 : leaves_ > kMostLeavesOfShortRow;
  }

  // More of them spread the cost of a reduction, but fewer leave room for more threads.
  int thread_elements() const {
    constexpr int kFewest = kLeafLength / kWarpSize;
    if (is_coarse_ && !is_long()) return kFewest;
    const bool has_single_loads = shape_.is_across == 0 && shape_.pack == 1;
    if (has_single_loads && leaves_ > 1 && leaves_ <= 16 && (lead_width_ > 2 || has_weights_))
      return kFewest;
    if (shape_.has_steps != 0 && is_long() && held_bytes_ <= 8) return 32;
    const bool is_light =
        lead_width_ <= 2 && held_bytes_ <= 4 && shape_.has_steps == 0 && !has_single_loads;
    const bool only_reads = streams_ == 1 && leaves_ > 1;
    if (is_light && !is_coarse_ && !computes_wide_ && (only_reads || (is_long() && !has_weights_)))
      return 64;
    return held_bytes_ <= 4 && lead_width_ <= 4 ? 32 : kFewest;
  }

  // Fewer would spill, and more would leave too few threads.
  int64_t registers() const {
    const int elements = shape_.thread_elements();
    const int64_t held = greater(held_bytes_, shape_.pack == 1 ? 4 : 2) * elements / 4;
    const bool is_unpacked_late = held_bytes_ <= 2 && elements > 32 && shape_.is_across == 0;
    const int64_t passing = computes_wide_ ? 2 * elements + 16 : is_unpacked_late ? 48 : 32;
    const int64_t all = round_up(held + passing + (shape_.has_steps != 0 ? 32 : 0), 8);
    return std::clamp<int64_t>(all, elements >= 32 ? 64 : 0, kMaxThreadRegisters);
  }

  int64_t most_threads() const {
    return lesser<int64_t>(kRegisters / registers() / 128 * 128, kMaxBlockThreads);
  }

  int most_blocks_in_cluster() const {
    if (device_.architecture < 90) return 1;
    // Only the whole of a large GPU has 16 multiprocessors close enough together.
    return device_.architecture <= 100 && device_.multiprocessors >= 128 ? 16 : 8;
  }

  void shape_leaf(int64_t team) {
    shape_.team = static_cast<int>(lesser<int64_t>(team, kWarpSize));
    const int64_t packs =
        ceil_div(lesser<int64_t>(length_, kLeafLength), shape_.team * shape_.along());
    shape_.packs = static_cast<int>(is_coarse_ ? ceil_pow2(packs) : packs);
    shape_.groups = 1;
  }

  // A thread with one short slice would have too few loads in flight.
  void add_groups(int elements) {
    const int64_t share = problem_.slices * length_ / (int64_t{device_.multiprocessors} * 1024);
    if (leaves_ == 1 && !is_coarse_ && !shape_.teams_use_memory())
      shape_.groups = static_cast<int>(lesser<int64_t>(
          floor_pow2(lesser<int64_t>(elements, share) / shape_.thread_elements()), 4));
  }

  // Deals the leaves to blocks, in units of so many. Returns false if they do not fit.
  bool share_leaves(int unit_leaves, int64_t wanted_threads) {
    const int64_t units = ceil_div(leaves_, unit_leaves);
    const int unit_threads = unit_leaves * shape_.team * shape_.columns;
    const int64_t wanted = greater<int64_t>(wanted_threads / unit_threads, 1);
    const int64_t most = most_threads() / unit_threads;
    int64_t each = lesser(units, wanted);
    if (shape_.is_split == 0) {
      const bool is_alone = units <= lesser(most, greater(wanted, most / 2));
      each = ceil_div(
          units, is_alone ? 1 : lesser<int64_t>(ceil_div(units, wanted), most_blocks_in_cluster()));
      if (each > most) return false;
      // Three significant bits let slices of similar lengths share a kernel.
      each = lesser(is_coarse_ ? ceil_pow2(each) : round_up(each, floor_pow2(each / 4)), most);
      shape_.cluster = static_cast<int>(ceil_div(units, each));
    }
    shape_.leaves = static_cast<int>(each) * unit_leaves;
    return true;
  }

  bool shape_rows() {
    const int pack = widest_pack();
    const int pack_bytes = pack * lead_width_;
    const int64_t packs = ceil_div(length_, pack);
    // Unless they are staged, the stores of such rows cover sectors only in part.
    const bool is_short = length_ * lead_width_ < 256 && packs != ceil_pow2(packs);
    const bool stages = may_stage_ && (pack_bytes < 4 || is_short);
    set_pack(pack, stages);
    const int elements = greater(thread_elements(), pack);
    const int64_t team = ceil_pow2(ceil_div(lesser<int64_t>(length_, kLeafLength), elements));
    shape_leaf(
        stages ? team
               : lesser(greater<int64_t>(team, 2 * kSectorBytes / pack_bytes), ceil_pow2(packs)));
    add_groups(elements);
    // Long weights come from L2, which two rows at once ask for half as much.
    if (is_long() && has_weights_ && held_bytes_ <= 2 && shape_.has_steps == 0 && !stages &&
        problem_.slices >= 64)
      shape_.groups = 2;
    return leaves_ == 1 || share_leaves(kWarpSize / shape_.team, elements > 32 ? 128 : 256);
  }

  bool shape_columns() {
    constexpr int kMostEntries = 64;
    const bool stages = may_stage_ && inner_ * lead_width_ <= 4 * kSectorBytes;
    set_pack(widest_pack(), stages);
    const int elements = thread_elements();
    // Wide packs would leave a thread few positions, and its team much to add.
    const int64_t leaf = lesser<int64_t>(length_, kLeafLength);
    const int pack = lesser(shape_.pack, greater<int>(floor_pow2(elements / leaf),
                                                      lesser(4 / lead_width_, elements / 16)));
    set_pack(pack, stages);
    const int64_t team = ceil_pow2(ceil_div(leaf * pack, elements));
    shape_leaf(team > 1 ? greater<int64_t>(team, pack) : 1);

    // Sectors that two blocks share are slow to write, so rows that are not aligned get wide tiles.
    const bool is_aligned = inner_ * lead_width_ % kSectorBytes == 0;
    const int64_t across = inner_ / pack;
    const bool has_small_blocks =
        leaves_ > 1 && (lead_width_ == 8 || across <= 8 || (shape_.is_split == 0 && is_aligned));
    const int64_t threads = lesser<int64_t>(has_small_blocks ? 256 : 512, most_threads());
    const int64_t fewest_columns = greater(kSectorBytes / (pack * lead_width_), 1);
    for (int64_t columns =
             lesser<int64_t>(is_aligned || is_coarse_ ? kWarpSize : 128, threads / shape_.team);
         ; columns /= 2) {
      const bool takes_all = across <= columns || ((stages || across < 2 * columns) &&
                                                   2 * across * shape_.team <= most_threads());
      // Of a few tiles, none is left nearly empty.
      const int64_t tiles = takes_all ? 1 : ceil_div(across, columns);
      const int64_t even = tiles <= 4 ? ceil_div(across, tiles) : columns;
      shape_.columns = static_cast<int>(is_coarse_ ? lesser(ceil_pow2(across), columns) : even);
      shape_.inner = stages && takes_all ? shape_.columns * pack : 1;
      set_pack(pack, stages && takes_all);
      if (leaves_ == 1 ||
          (share_leaves(1, threads) && (shape_.entries() <= kMostEntries || shape_.is_split != 0)))
        break;
      if (columns <= fewest_columns) return false;
    }
    add_groups(elements);
    return true;
  }

  const FusedSlicesProblem& problem_;
  const fuse::StagedKernel& kernel_;
  const DeviceProperties& device_;
  int inputs_;
  int operands_;
  int64_t length_;
  int64_t leaves_;
  int lead_width_;
  bool is_coarse_;
  int pack_dim_;
  int64_t inner_;
  int streams_ = 0;
  bool has_weights_ = false;  // inputs that several slices share
  bool computes_wide_ = false;
  bool may_stage_ = false;
  int held_bytes_ = 0;
  SliceVariant variant_{};
  SliceShape& shape_ = variant_.shape;
};

}  // namespace

std::optional<SliceVariant> resident_variant(const FusedSlicesProblem& problem,
                                             const DeviceProperties& device) {
  return Chooser(problem, device, /*is_split=*/false).choose();
}

SliceVariant split_variant(const FusedSlicesProblem& problem, const DeviceProperties& device) {
  return Chooser(problem, device, /*is_split=*/true).choose().value();
}

// A block that waits for its cluster needs another beside it, to keep memory busy. A single round
// has nothing to keep, and is split unless the launches would cost more than that saves. So is a
// program with so many reductions that each warp would mostly merge entries.
bool cluster_pays(const FusedSlicesProblem& problem, const SliceVariant& variant,
                  const DeviceProperties& device) {
  const int64_t blocks =
      ceil_div(problem.slices, variant.shape.tile_slices()) * variant.shape.cluster;
  const auto reductions =
      std::ranges::count_if(problem.kernel.nodes, fuse::is_reduction, &fuse::Node::op);
  return (blocks <= device.multiprocessors && problem.steps == 1) ||
         (problem.kernel.rounds.size() > 1 && variant.blocks_per_multiprocessor > 1 &&
          reductions < 2 * std::ssize(problem.kernel.rounds));
}

}  // namespace thops::cuda
