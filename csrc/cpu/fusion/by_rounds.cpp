// A program along slices. Each round evaluates its elementwise part for a chunk of a tile, and
// folds the terms while they are in the cache. Threads share the tiles, or the chunks of each.
#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "core/primitives/fold/order.h"
#include "core/tuning/routing.h"
#include "cpu/fusion/compiled_round.h"
#include "cpu/fusion/reducers.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {
namespace {

using fuse::Node;
using fuse::NodeId;
using fuse::Op;

constexpr int64_t kElementsPerThread = 16 << 10;

// Runs any round, with the evaluator.
class EvaluatedRound {
 public:
  EvaluatedRound(const Tiling& tiling, const Tile& tile, size_t index)
      : tiling_(tiling),
        tile_(tile),
        kernel_(tiling.problem.kernel),
        round_(kernel_.rounds[index]),
        part_(kernel_.parts[tiling.keeps][index]),
        kept_(kernel_.kept_before(tiling.keeps ? index + 1 : 0)),
        views_(std::ssize(part_.kernel.inputs) + std::ssize(part_.kernel.outputs)),
        room_(round_up(tiling.slabs * tiling.chunk * tiling.columns, kGroup) + kGroup),
        // The last is for the terms that are an input.
        terms_((std::ssize(part_.results) + 1) * room_),
        evaluator_(part_.kernel, Evaluator::block_for(part_.kernel, room_ - kGroup),
                   uniform_views()) {
    for (size_t i = 0; i < round_.outputs.size(); ++i)
      accumulated_[i] = kernel_.output_accumulates[round_.outputs[i]];
    if (tiling.columns > 1 && !round_.reductions.empty())
      scratch_.reserve((lesser<int64_t>(tiling.chunk, kLeafLength / 2) * tiling.columns + kGroup) *
                       kMaxStateBytes);
    for (const NodeId id : round_.reductions) {
      const Node& node = kernel_.nodes[id];
      reducers_.push_back(reducer_for(node.op, kernel_.nodes[node.operands[0]].type));
    }
  }

  void run(int64_t start, int64_t positions) {
    const int64_t first = start * tile_.columns();
    const int64_t count = positions * tile_.columns() * tile_.slabs();
    point_views(start, first);
    evaluator_.run(tile_.space(), first, count,
                   tile_.step() > 0 ? accumulated_ : fuse::OperandSet());
    for (size_t i = 0; i < reducers_.size(); ++i) {
      const std::byte* terms =
          terms_of(kernel_.nodes[round_.reductions[i]].operands[0], first, count);
      reducers_[i].fold_leaves({terms, tile_.slabs(), positions, tile_.columns()},
                               start / kLeafLength, tile_.states(i), scratch_.data());
    }
  }

 private:
  bool is_kept(NodeId id) const { return std::ranges::count(kept_, id) != 0; }
  std::byte* buffer(int64_t index) const {
    return reinterpret_cast<std::byte*>(terms_.data() + index * room_);
  }

  const View* uniform_views() {
    for (int i = 0; i < std::ssize(part_.kernel.inputs); ++i) {
      if (part_.kernel.inputs[i].is_uniform)
        views_[i] = tile_.slice_values(part_.kernel.inputs[i].parameter);
    }
    return views_.data();
  }

  View input_view(NodeId id, int64_t start) {
    const Node& node = kernel_.nodes[id];
    if (!node.varies) return tile_.slice_values(id);
    if (node.op == Op::Input) return tile_.operand(node.payload);
    if (node.op != Op::Position) return tile_.dense(tile_.kept(id), 0);
    positions_.reserve(tiling_.chunk);
    if (std::exchange(positions_start_, start) != start)
      std::iota(positions_.data(), positions_.data() + tiling_.chunk, start);
    return tile_.positions(reinterpret_cast<std::byte*>(positions_.data()), start);
  }

  void point_views(int64_t start, int64_t first) {
    View* next = views_.data();
    for (const fuse::Kernel::Input& input : part_.kernel.inputs)
      *next++ = input_view(input.parameter, start);
    for (const int output : round_.outputs)
      *next++ = tile_.operand(std::ssize(kernel_.inputs) + output);
    for (int i = 0; i < std::ssize(part_.results); ++i) {
      const NodeId id = part_.results[i];
      *next++ = is_kept(id) ? tile_.dense(tile_.kept(id), 0) : tile_.dense(buffer(i), -first);
    }
  }

  const std::byte* terms_of(NodeId id, int64_t first, int64_t count) {
    const int width = width_of(kernel_.nodes[id].type);
    if (is_kept(id)) return tile_.kept(id) + first * width;
    const int64_t index = std::ranges::find(part_.results, id) - part_.results.begin();
    if (index < std::ssize(part_.results)) return buffer(index);
    const View input = tile_.operand(kernel_.nodes[id].payload);
    if (tile_.columns() == 1 && is_dense(tile_.space(), input.strides))
      return input.data + (input.origin + first) * width;
    gather(input, width, Place(tile_.space(), first), count, buffer(index));
    return buffer(index);
  }

  const Tiling& tiling_;
  const Tile& tile_;
  const fuse::StagedKernel& kernel_;
  const fuse::Round& round_;
  const fuse::StagedKernel::Part& part_;
  std::vector<NodeId> kept_;  // by this round or before
  Buffer<View> views_;
  int64_t room_;  // for the terms of a chunk
  Buffer<int64_t> terms_;
  Evaluator evaluator_;
  fuse::OperandSet accumulated_;
  Buffer<std::byte> scratch_;
  Buffer<int64_t> positions_;
  int64_t positions_start_ = -1;
  std::vector<Reducer> reducers_;
};

// One thread's means to run one round.
class RoundRunner {
 public:
  RoundRunner(const Tiling& tiling, const Tile& tile, size_t index, const CompiledRound* compiled)
      : tiling_(tiling), tile_(tile), index_(index), compiled_(compiled) {}

  void run(int64_t first_chunk, int64_t end_chunk) {
    for (int64_t chunk = first_chunk; chunk < end_chunk; ++chunk) {
      const int64_t start = chunk * tiling_.chunk;
      const int64_t positions = lesser(tiling_.chunk, tiling_.problem.length - start);
      if (compiled_ != nullptr && compiled_->run(tile_, start, positions)) continue;
      if (!evaluated_) evaluated_ = std::make_unique<EvaluatedRound>(tiling_, tile_, index_);
      evaluated_->run(start, positions);
    }
  }

 private:
  const Tiling& tiling_;
  const Tile& tile_;
  size_t index_;
  const CompiledRound* compiled_;
  std::unique_ptr<EvaluatedRound> evaluated_;
};

// One for each round, or none.
using CompiledRounds = std::span<const CompiledRound>;

RoundRunner runner_of(const Tiling& tiling, const Tile& tile, size_t index, CompiledRounds rounds) {
  return {tiling, tile, index,
          !rounds.empty() && rounds[index].is_complete() ? &rounds[index] : nullptr};
}

// Calls run_round(index) for each round of each step of the tiles.
template <class RunRound>
void run_tiles(const Tiling& tiling, Tile& tile, int64_t begin, int64_t end, RunRound run_round) {
  const auto rounds = static_cast<int>(tiling.problem.kernel.rounds.size());
  for (int64_t index = begin; index < end; ++index) {
    for (int64_t step = 0; step < tiling.problem.steps && tile.move_to(index, step); ++step) {
      for (int round = 0; round < rounds; ++round) {
        tile.advance_to(round);
        run_round(round);
      }
      tile.advance_to(rounds);
      tile.write_outputs();
    }
  }
}

void share_tiles(const Tiling& tiling, CompiledRounds compiled) {
  const FusedSlicesProblem& problem = tiling.problem;
  const int64_t each = tiling.columns * tiling.slabs * (problem.length + 1) * problem.steps;
  parallel_for(tiling.tiles, grain_for(each, kElementsPerThread), [&](int64_t begin, int64_t end) {
    Tile tile(tiling);
    std::vector<RoundRunner> runners;
    runners.reserve(problem.kernel.rounds.size());
    for (size_t round = 0; round < problem.kernel.rounds.size(); ++round)
      runners.push_back(runner_of(tiling, tile, round, compiled));
    run_tiles(tiling, tile, begin, end, [&](int round) { runners[round].run(0, tiling.chunks); });
  });
}

void share_chunks(const Tiling& tiling, CompiledRounds compiled) {
  const int64_t grain = grain_for(tiling.chunk * tiling.columns, kElementsPerThread);
  Tile tile(tiling);
  run_tiles(tiling, tile, 0, tiling.tiles, [&](int round) {
    parallel_for(tiling.chunks, grain, [&](int64_t begin, int64_t end) {
      runner_of(tiling, tile, round, compiled).run(begin, end);
    });
  });
}

void share_work(const Tiling& tiling, CompiledRounds compiled) {
  const int64_t threads = available_threads();
  const auto busy_share = [&](int64_t items) {
    return static_cast<double>(items) / static_cast<double>(round_up(items, threads));
  };
  const int64_t portions = tiling.problem.length * tiling.columns / kElementsPerThread;
  route({
      Strategy{.name = "cpu/fused_slices/chunks",
               .fits = tiling.chunks > 1,
               .pays = portions > 1 && busy_share(lesser(portions, tiling.chunks)) >
                                           1.25 * busy_share(tiling.tiles),
               .run = [&] { share_chunks(tiling, compiled); }},
      Strategy{.name = "cpu/fused_slices/tiles", .run = [&] { share_tiles(tiling, compiled); }},
  });
}

}  // namespace

void fused_slices(const FusedSlicesProblem& problem) {
  const Tiling tiling(problem);
  std::vector<CompiledRound> compiled;
  compiled.reserve(problem.kernel.rounds.size());
  for (size_t index = 0; index < problem.kernel.rounds.size(); ++index)
    compiled.emplace_back(tiling, index);
  route({
      Strategy{.name = "cpu/fused_rounds/formulas",
               .fits = std::ranges::any_of(compiled, &CompiledRound::is_complete),
               .run = [&] { share_work(tiling, compiled); }},
      Strategy{.name = "cpu/fused_rounds/evaluator", .run = [&] { share_work(tiling, {}); }},
  });
}

}  // namespace thops::cpu::THOPS_ISA
