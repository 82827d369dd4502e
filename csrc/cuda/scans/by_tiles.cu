// One kernel for any length and layout, which reads and writes each element once. The tile stays
// in shared memory, and its runs are scanned twice: for their totals, and then for the results.
// That takes so few registers that a multiprocessor can hold many tiles while they wait.
#include "core/scans/rules.h"
#include "core/tuning/routing.h"
#include "cuda/primitives/lookback.cuh"
#include "cuda/runtime/kernels.h"
#include "cuda/runtime/launch.cuh"
#include "cuda/scans/bases.cuh"

namespace thops::cuda {
namespace {

// A Turing multiprocessor has only 1,024 threads.
#if __CUDA_ARCH__ >= 800
constexpr int kBlocksWanted = 3;
#else
constexpr int kBlocksWanted = 2;
#endif

template <class Rule>
struct Exchange {
  uint32_t* tickets;  // null if each slice has one tile
  Mailbox<typename Rule::State>* mailboxes;
};

struct Run {
  uint32_t outer;
  uint32_t inner;
  uint32_t slice;
  uint32_t number;
  int left;   // the slice's elements in the tile, from the run's first on
  int first;  // from the tile's lowest position
  int direction;

  __device__ Run(const ScanShape& shape, const ScanTile& tile, bool is_reversed, uint32_t item)
      : outer(item), inner(shape.inners.split(outer)), direction(is_reversed ? -1 : 1) {
    number = shape.runs.split(outer);
    slice = outer * shape.inners.value() + inner;
    left = slice < tile.slices ? tile.length - number * kScanRadix : 0;
    first = is_reversed ? left - 1 : number * kScanRadix;
  }

  // Of the elements after the first `done`, in one staged tensor.
  __device__ __forceinline__ void find_places(const Staging& staging, uint32_t origin, int done,
                                              uint32_t (&places)[kScannedAtOnce]) const {
    const int step = direction * staging.position_step;
    const uint32_t byte = origin + outer * staging.outer_step + inner * staging.width +
                          first * staging.position_step + done * step;
#pragma unroll
    for (int i = 0; i < kScannedAtOnce; ++i) places[i] = place_of(byte + i * step);
  }

  // The same, where those past the slice's end get the thread's `spare` place. What is there
  // reaches no result, and so loads and stores need no test.
  __device__ __forceinline__ void find_places(const Staging& staging, uint32_t origin, int done,
                                              uint32_t spare,
                                              uint32_t (&places)[kScannedAtOnce]) const {
    find_places(staging, origin, done, places);
    if (left - done >= kScannedAtOnce) return;
#pragma unroll
    for (int i = 1; i < kScannedAtOnce; ++i) places[i] = i < left - done ? places[i] : spare;
  }
};

// A kernel for one Element scans in place, and spares each run the choice of a type.
template <class Element, class Cell, bool IsOutput, class Body>
__device__ __forceinline__ void with_type(DType dtype, Body body) {
  if constexpr (std::is_void_v<Element>) {
    with_element_type<Cell, IsOutput>(dtype, body);
  } else {
    body(Element{});
  }
}

template <class Element, class Cell>
__device__ __forceinline__ void read_cells(DType dtype, const uint32_t (&places)[kScannedAtOnce],
                                           Cell (&cells)[kScannedAtOnce]) {
  with_type<Element, Cell, false>(dtype, [&](auto type) {
#pragma unroll
    for (int i = 0; i < kScannedAtOnce; ++i)
      cells[i] = value_of<Cell>(read_staged<decltype(type)>(places[i]));
  });
}

template <class Rule, class Element>
__global__ void __launch_bounds__(kMostScanThreads,
                                  sizeof(typename Rule::State) > 8 ? 2 : kBlocksWanted)
    scan_tiles(const __grid_constant__ ScanProblem problem, const __grid_constant__ ScanShape shape,
               const __grid_constant__ Rule rule, Exchange<Rule> exchange) {
  using Cell = typename Rule::Cell;
  using State = typename Rule::State;
  SharedArena arena;
  arena.take<char>(with_gaps(shape.staged_bytes) + shape.spare_bytes);
  const ScanTile tile(shape, problem.is_reversed,
                      exchange.tickets == nullptr ? blockIdx.x : take_ticket(exchange.tickets));
  const TileBases<Rule> bases(shape, tile, arena.take<State>(0), exchange.mailboxes);
  const uint32_t input = tile.load(problem.input.data, problem.output);
  const uint32_t all_runs = shape.slices.value() * shape.runs.value();
  __syncthreads();

  if (shape.levels > 0) {
#pragma unroll 1
    for (uint32_t item = threadIdx.x; item < all_runs; item += blockDim.x) {
      const Run run(shape, tile, problem.is_reversed, item);
      // A run that is cut short ends its slice, so its total reaches no result.
      if (run.left < kScanRadix) continue;
      const SliceOffsets at = shape.plan.locate(tile.first_slice + run.slice);
      State total = Rule::identity();
#pragma unroll 1
      for (int done = 0; done < kScanRadix; done += kScannedAtOnce) {
        uint32_t places[kScannedAtOnce];
        run.find_places(shape.input, input, done, places);
        Cell cells[kScannedAtOnce];
        read_cells<Element>(problem.input.dtype, places, cells);
#pragma unroll
        for (int i = 0; i < kScannedAtOnce; ++i) {
          const int64_t position = tile.lowest + run.first + (done + i) * run.direction;
          total = Rule::combine(total, rule.lift(cells[i], at, position));
        }
      }
      bases.at(run.slice, 0, run.number) = total;
    }
    bases.find();
  }

  const uint32_t output = tile.origin(shape.output, problem.output);
#pragma unroll 1
  for (uint32_t item = threadIdx.x; item < all_runs; item += blockDim.x) {
    const Run run(shape, tile, problem.is_reversed, item);
    const SliceOffsets at = shape.plan.locate(tile.first_slice + run.slice);
    const auto base_of = [&](int level) {
      return bases.at(run.slice, level, run.number >> lesser(kLogScanRadix * level, 31));
    };
    State total = Rule::identity();
    if (Rule::kIsAssociative) {
#pragma unroll 1
      for (int level = shape.levels - 1; level >= 0; --level)
        total = Rule::combine(total, base_of(level));
    }
#pragma unroll 1
    for (int done = 0; done < lesser(run.left, kScanRadix); done += kScannedAtOnce) {
      const int count = run.left - done;
      const auto position = [&](int i) {
        return tile.lowest + run.first + (done + lesser(i, count - 1)) * run.direction;
      };
      const uint32_t spare = with_gaps(shape.staged_bytes) + threadIdx.x * sizeof(int64_t);
      uint32_t places[kScannedAtOnce];
      run.find_places(shape.input, input, done, spare, places);
      Cell cells[kScannedAtOnce];
      read_cells<Element>(problem.input.dtype, places, cells);
      State states[kScannedAtOnce];
#pragma unroll
      for (int i = 0; i < kScannedAtOnce; ++i) states[i] = rule.lift(cells[i], at, position(i));
      if (problem.is_exclusive) {
        // This keeps the branch, which the compiler would make two selections for each element.
        __syncwarp(__activemask());
#pragma unroll
        for (State& state : states) {
          const State before = total;
          total = Rule::combine(total, state);
          state = before;
        }
      } else {
#pragma unroll
        for (State& state : states) state = total = Rule::combine(total, state);
      }
#pragma unroll 1
      for (int level = 0; !Rule::kIsAssociative && level < shape.levels; ++level) {
        const State base = base_of(level);
#pragma unroll
        for (State& state : states) state = Rule::combine(base, state);
      }
#pragma unroll
      for (int i = 0; i < kScannedAtOnce; ++i) cells[i] = rule.finish(states[i], at, position(i));
      if (std::is_void_v<Element>) run.find_places(shape.output, output, done, spare, places);
      with_type<Element, Cell, true>(problem.output_dtype, [&](auto type) {
#pragma unroll
        for (int i = 0; i < kScannedAtOnce; ++i)
          write_staged(places[i], round_to<decltype(type)>(cells[i]));
      });
      if constexpr (Rule::kHasIndices) {
        run.find_places(shape.indices, tile.origin(shape.indices, problem.indices), done, spare,
                        places);
#pragma unroll
        for (int i = 0; i < kScannedAtOnce; ++i)
          write_staged(places[i], int64_t{states[i].position});
      }
    }
  }
  __syncthreads();
  tile.store(shape.output, problem.output);
  if (Rule::kHasIndices) tile.store(shape.indices, problem.indices);
}

template <class Rule>
void scan_by_tiles(Context& context, const ScanProblem& problem, const Rule& rule) {
  using State = typename Rule::State;
  const ScanShape shape(context, problem, sizeof(State));
  Exchange<Rule> exchange{};
  if (shape.tiles > 1) {
    auto* zeros =
        zeroed_scratch<Mailbox<State>>(context, 1 + shape.plan.slices * shape.published());
    exchange = {reinterpret_cast<uint32_t*>(zeros), zeros + 1};
  }
  auto kernel = scan_tiles<Rule, void>;
  if constexpr (std::is_same_v<Rule, RunningSum<float>>) {
    const DType dtype = problem.input.dtype;
    if (dtype == problem.output_dtype && shape.input.start == shape.output.start) {
      kernel = dtype == DType::Float32   ? scan_tiles<Rule, float>
               : dtype == DType::Float16 ? scan_tiles<Rule, Float16>
                                         : scan_tiles<Rule, BFloat16>;
    }
  }
  launch(context, kernel, {shape.blocks(), shape.threads, shape.shared_bytes}, problem, shape, rule,
         exchange);
}

}  // namespace

void scan(Context& context, const ScanProblem& problem) {
  const auto by_tiles = [&] {
    with_scan_rule(problem, [&](const auto& rule) { scan_by_tiles(context, problem, rule); });
  };
  route({Strategy{.name = "cuda/scan/tiles", .fits = true, .pays = true, .run = by_tiles}});
}

}  // namespace thops::cuda
