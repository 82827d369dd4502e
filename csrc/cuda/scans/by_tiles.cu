// One kernel for any length and layout, which reads and writes each element once.
#include "core/tuning/routing.h"
#include "cuda/primitives/lookback.cuh"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/scans/bases.cuh"
#include "cuda/scans/tile.cuh"

namespace thops::cuda {
namespace {

// A T4's shared memory holds this many runs.
template <class Rule>
constexpr int kMostThreads = sizeof(typename Rule::Cell) == 4 ? 512 : 256;

template <class Rule>
struct Exchange {
  uint32_t* tickets;  // null if each slice has one tile
  Mailbox<typename Rule::State>* mailboxes;
};

template <class Rule>
__global__ void __launch_bounds__(kMostThreads<Rule>,
                                  sizeof(typename Rule::State) > 8 ? 2 : 1024 / kMostThreads<Rule>)
    scan_tiles(const __grid_constant__ ScanProblem problem, const __grid_constant__ ScanShape shape,
               const __grid_constant__ Rule rule, Exchange<Rule> exchange) {
  using Cell = typename Rule::Cell;
  using State = typename Rule::State;
  SharedArena arena;
  const ScanTile<Cell> tile(
      problem, shape, exchange.tickets == nullptr ? blockIdx.x : take_ticket(exchange.tickets),
      arena.take<Cell>(ScanTile<Cell>::capacity(shape)));
  tile.load();

  uint32_t slice = threadIdx.x;
  const int run = shape.runs.split(slice);
  const bool is_real = slice < tile.slices;
  const int count = is_real ? tile.length - run * kScanRadix : 0;
  const int direction = problem.is_reversed ? -1 : 1;
  const int first = problem.is_reversed ? count - 1 : run * kScanRadix;
  const int64_t own_slice = tile.first_slice + lesser<int>(slice, tile.slices - 1);
  const SliceOffsets at = problem.input.plan.locate(own_slice);
  const auto cell = [&](int i) -> Cell& {
    return tile.at(slice * shape.pitch + first + i * direction);
  };
  const auto position = [&](int i) { return tile.lowest + first + i * direction; };
  __syncthreads();

  // What lies past the end of a slice reaches no result, so it may be anything.
  State states[kScanRadix];
  State total = Rule::identity();
#pragma unroll
  for (int i = 0; i < kScanRadix; ++i) {
    const State before = total;
    if (i < count) total = Rule::combine(total, rule.lift(cell(i), at, position(i)));
    states[i] = problem.is_exclusive ? before : total;
  }
  TileBases<Rule>(shape, arena, slice, run, tile.number, is_real,
                  exchange.mailboxes + own_slice * shape.level_starts[shape.levels])
      .for_each(total, [&](State base) {
#pragma unroll
        for (State& state : states) state = Rule::combine(base, state);
      });

#pragma unroll
  for (int i = 0; i < kScanRadix; ++i) {
    if (i < count) cell(i) = rule.finish(states[i], at, position(i));
  }
  with_element_type<Cell, true>(problem.output_dtype, [&](auto type) {
    using Element = decltype(type);
    tile.store(static_cast<Element*>(problem.output),
               [](Cell result) { return convert<Element>(result); });
  });
  if constexpr (Rule::kHasIndices) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kScanRadix; ++i) {
      if (i < count) cell(i) = states[i].position;
    }
    tile.store(problem.indices, [](Cell index) { return static_cast<uint32_t>(index); });
  }
}

template <class Rule>
void scan_by_tiles(Context& context, const ScanProblem& problem, const Rule& rule) {
  using Cell = typename Rule::Cell;
  const SlicePlan& plan = problem.input.plan;
  const ScanShape shape(plan, kMostThreads<Rule>);
  Exchange<Rule> exchange{};
  if (shape.tiles > 1) {
    auto* zeros =
        zeroed_scratch<Mailbox<typename Rule::State>>(context, 1 + plan.slices * shape.published());
    exchange = {reinterpret_cast<uint32_t*>(zeros), zeros + 1};
  }
  launch(context, scan_tiles<Rule>,
         {shape.blocks(), shape.threads(),
          shared_bytes_for<Cell>(ScanTile<Cell>::capacity(shape)) +
              TileBases<Rule>::shared_bytes(shape)},
         problem, shape, rule, exchange);
}

}  // namespace

void scan(Context& context, const ScanProblem& problem) {
  const auto by_tiles = [&] {
    with_scan_rule(problem, [&](const auto& rule) { scan_by_tiles(context, problem, rule); });
  };
  route({Strategy{.name = "cuda/scan/tiles", .fits = true, .pays = true, .run = by_tiles}});
}

}  // namespace thops::cuda
