// A block unites the runs of its chunk in shared memory, and later kernels join ever larger
// groups of chunks. The launches depend on the size of the images alone.
#include "cuda/regions/chunks.cuh"
#include "cuda/runtime/kernels.h"

namespace thops::cuda {
namespace {

using Images = RunImages<uint32_t>;

// As many as a checkerboard has in a chunk. A chunk with more works in global memory.
constexpr int kSharedRuns = kChunkWords * kWarpSize / 2;

constexpr int kGroupsJoined = 8;

struct Add {
  __device__ int operator()(int a, int b) const { return a + b; }
};

// The runs from `first` on. A root may hold a negative *mark* in place of its own number.
struct Forest {
  int* parents;
  int first;

  __device__ __forceinline__ int& parent(int run) const { return parents[run - first]; }

  // The root, or its mark. Each step points a run past its parent. A race may undo that, but a run
  // then still points to an ancestor.
  __device__ __forceinline__ int climb(int run) const {
    int above = parent(run);
    while (above != run && above >= 0) {
      const int next = parent(above);
      if (next == above || next < 0) return next;
      parent(run) = next;
      run = above;
      above = next;
    }
    return above;
  }

  __device__ __forceinline__ void unite(int a, int b) const {
    a = climb(a);
    b = climb(b);
    while (a != b) {
      const int later = max(a, b);
      b = min(a, b);
      a = atomicCAS(&parent(later), later, b);
      if (a == later) return;
      a = climb(a);
    }
  }
};

struct Work {
  Images images;
  int* parents;
  int* chunk_runs;
  int* chunk_roots;
  uint32_t* roots;  // for each word, the starts of runs that are roots

  __device__ __forceinline__ bool has_word() const { return own_word() < images.word_count(); }
  __device__ __forceinline__ int first_run() const { return chunk_runs[blockIdx.x]; }
  __device__ __forceinline__ int end_run() const { return chunk_runs[blockIdx.x + 1]; }

  __device__ __forceinline__ int roots_before(int position) const {
    const int word = position / kWarpSize;
    return chunk_roots[word / kChunkWords] + images.words[word].roots_before +
           __popc(roots[word] & bits_up_to<uint32_t>(position % kWarpSize) >> 1);
  }
};

template <class Key>
__global__ void __launch_bounds__(kChunkWords)
    find_runs(const __grid_constant__ Work work, KeyCodec<Key> codec) {
  const Images& images = work.images;
  const PackedPixels pixels = pack_pixels<Key, true>(images, codec, images.has_values());
  RunWord<uint32_t> word = images.make_word(
      own_word(), images.filled != nullptr ? pixels.zeros : pixels.others, pixels.repeats);
  int total = 0;
  word.runs_before = scan_block(__popc(word.starts()), 0, Add{}, total);
  if (work.has_word()) images.words[own_word()] = word;
  if (threadIdx.x == 0) work.chunk_runs[blockIdx.x] = total;
}

// It has one more entry than there are chunks, which gets the total.
__global__ void __launch_bounds__(kChunkWords) add_up_chunks(int* counts, int chunks) {
  if (threadIdx.x == 0) counts[chunks] = 0;
  __syncthreads();
  scan_chunks(counts, 1, chunks + 1, 0, Add{});
}

__global__ void __launch_bounds__(kChunkWords) number_runs(const __grid_constant__ Work work) {
  if (work.has_word()) work.images.words[own_word()].runs_before += work.first_run();
}

__device__ __forceinline__ void unite_in(Forest forest, const Work& work) {
  const int first = forest.first;
  const int end = work.end_run();
  for (int run = first + threadIdx.x; run < end; run += kChunkWords) forest.parent(run) = run;
  __syncthreads();
  if (work.has_word()) {
    work.images.for_each_link(
        own_word(), [=](int, int most) { return most >= first; },
        [=](int run, int earlier) {
          if (earlier >= first) forest.unite(run, earlier);
        });
  }
  __syncthreads();
  for (int run = first + threadIdx.x; run < end; run += kChunkWords)
    work.parents[run] = forest.climb(run);
}

__global__ void __launch_bounds__(kChunkWords)
    unite_within_chunks(const __grid_constant__ Work work) {
  __shared__ int parents[kSharedRuns];
  const int first = work.first_run();
  if (work.end_run() - first <= kSharedRuns) return unite_in({parents, first}, work);
  unite_in({work.parents + first, first}, work);
}

// Does the links between *groups* of `size` chunks that lie in one group of kGroupsJoined times as
// many. All at once, a spiral would make a path through every chunk, and each thread would climb
// it.
__global__ void __launch_bounds__(kChunkWords)
    unite_groups(const __grid_constant__ Work work, int size, int reach) {
  // Few blocks have work, and their threads mostly wait. So each direction has blocks of its own.
  uint32_t directions = work.images.linked_neighbours();
  const int count = __popc(directions);
  for (int skipped = blockIdx.x % count; skipped > 0; --skipped) directions &= directions - 1;
  const int chunk = blockIdx.x / count;
  const int word = chunk * kChunkWords + threadIdx.x;
  const int inside = chunk & (size - 1);
  if (word >= work.images.word_count() || inside > reach) return;
  const Forest forest{work.parents, 0};
  const int first = work.chunk_runs[chunk - inside];
  const int first_joined = work.chunk_runs[chunk & -(size * kGroupsJoined)];
  // Most links of a word join the same two regions of their chunks.
  int2 latest = {-1, -1};
  work.images.for_each_link(
      word, [=](int least, int most) { return least < first && most >= first_joined; },
      [&](int run, int earlier) {
        if (earlier >= first || earlier < first_joined) return;
        const int2 pair = {work.parents[run], work.parents[earlier]};
        if (pair.x != latest.x || pair.y != latest.y) forest.unite(pair.x, pair.y);
        latest = pair;
      },
      directions & -directions);
}

__global__ void __launch_bounds__(kChunkWords) count_roots(const __grid_constant__ Work work) {
  uint32_t roots = 0;
  if (work.has_word()) {
    const RunWord<uint32_t> word = work.images.words[own_word()];
    int run = word.runs_before;
    for (uint32_t starts = word.starts(); starts != 0; starts &= starts - 1, ++run)
      roots |= work.parents[run] == run ? starts & -starts : 0;
  }
  int total = 0;
  const int before = scan_block(__popc(roots), 0, Add{}, total);
  if (threadIdx.x == 0) work.chunk_roots[blockIdx.x] = total;
  if (!work.has_word()) return;
  work.roots[own_word()] = roots;
  work.images.words[own_word()].roots_before = before;
}

// A root's mark is minus its label.
__global__ void __launch_bounds__(kChunkWords)
    mark_with_labels(const __grid_constant__ Work work, Divisor image_pixels) {
  const Images& images = work.images;
  const int size = image_pixels.value();
  for (uint32_t image = own_word(); image < images.images; image += gridDim.x * kChunkWords)
    images.counts[image] = work.roots_before((image + 1) * size) - work.roots_before(image * size);
  if (!work.has_word() || work.roots[own_word()] == 0) return;
  const RunWord<uint32_t> word = images.words[own_word()];
  int label = 0;
  int image_end = 0;
  for (uint32_t roots = work.roots[own_word()]; roots != 0; roots &= roots - 1) {
    const int position = own_word() * kWarpSize + lowest_bit(roots);
    if (position >= image_end) {
      image_end = (image_pixels.divide(position) + 1) * size;
      label = work.roots_before(position) - work.roots_before(image_end - size);
    }
    work.parents[word.run_at(lowest_bit(roots))] = -++label;
  }
}

__global__ void __launch_bounds__(kChunkWords)
    mark_open_regions(const __grid_constant__ Work work) {
  if (!work.has_word()) return;
  work.images.for_each_run_at_edge(own_word(), [&](int run) {
    const int root = Forest{work.parents, 0}.climb(run);
    if (root >= 0) work.parents[root] = -1;
  });
}

// A pixel of a region with a mark gets minus that, and any other 0. It then loses the bits of
// `flip`. Each warp paints its own words, one after another.
template <class Output>
__global__ void __launch_bounds__(kChunkWords)
    paint(const __grid_constant__ Work work, Output* output, int flip) {
  // The first is for the run that began in an earlier chunk.
  __shared__ int numbers[1 + kSharedRuns];
  __shared__ int4 words[kChunkWords];
  const Forest forest{work.parents, 0};
  const int first = work.first_run() - 1;
  const int end = work.end_run();
  const bool is_shared = end - first <= 1 + kSharedRuns;
  const RunWord<uint32_t> own =
      work.has_word() ? work.images.words[own_word()] : RunWord<uint32_t>{};
  words[threadIdx.x] = make_int4(own.on, own.starts(), own.runs_before - 1 - first, 0);
  for (int run = max(first, 0) + threadIdx.x; is_shared && run < end; run += kChunkWords)
    numbers[run - first] = max(-forest.climb(run), 0);
  __syncthreads();
  const int lane = threadIdx.x % kWarpSize;
  const uint32_t earlier = bits_up_to<uint32_t>(lane);
  const int start = (own_word() - lane) * kWarpSize + lane;
  const int count = min((work.images.pixels() - start + kWarpSize - 1) / kWarpSize, kWarpSize);
#pragma unroll 4
  for (int i = 0; i < count; ++i) {
    const int4 word = words[threadIdx.x - lane + i];
    const int run = word.z + __popc(word.y & earlier);
    int number = 0;
    if ((word.x >> lane & 1) != 0)
      number = is_shared ? numbers[run] : max(-forest.climb(first + run), 0);
    output[start + i * kWarpSize] = static_cast<Output>(number ^ flip);
  }
}

}  // namespace

void find_regions(Context& context, const RegionProblem& problem) {
  Images images(problem);
  const int words = images.word_count();
  const Grid grid = chunk_grid(words);
  const auto chunks = static_cast<int>(grid.blocks);
  images.words = context.scratch<RunWord<uint32_t>>(words);
  int* const counters = context.scratch<int>(2 * (chunks + 1) + words);
  const Work work{images, context.scratch<int>(images.pixels()), counters, counters + chunks + 1,
                  reinterpret_cast<uint32_t*>(counters + 2 * (chunks + 1))};
  with_key_type(problem.dtype, [&]<class Key>(Key) {
    launch(context, find_runs<Key>, grid, work, KeyCodec<Key>(problem.dtype));
  });
  launch(context, add_up_chunks, {1, kChunkWords}, work.chunk_runs, chunks);
  if (chunks > 1) launch(context, number_runs, grid, work);
  launch(context, unite_within_chunks, grid, work);
  const auto reach = static_cast<int>(images.farthest_link() / (kChunkWords * kWarpSize));
  const int directions = count_bits(images.linked_neighbours());
  for (int size = 1; size < chunks && directions > 0; size *= kGroupsJoined)
    launch(context, unite_groups, {grid.blocks * directions, kChunkWords}, work, size, reach);
  if (problem.filled != nullptr) {
    launch(context, mark_open_regions, grid, work);
    return launch(context, paint<uint8_t>, grid, work, problem.filled, 1);
  }
  launch(context, count_roots, grid, work);
  launch(context, add_up_chunks, {1, kChunkWords}, work.chunk_roots, chunks);
  launch(context, mark_with_labels, grid, work, Divisor(images.image_pixels()));
  launch(context, paint<int32_t>, grid, work, problem.labels, 0);
}

}  // namespace thops::cuda
