// Each thread unites the runs of its own stretch of words. One thread then does the links between
// the stretches, and numbers the roots.
#include <algorithm>
#include <numeric>
#include <span>

#include "cpu/regions/pack.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {
namespace {

using Images = RunImages<uint64_t>;

// Rem's algorithm, which shortens both paths as it climbs.
THOPS_INLINE void unite(int* parents, int a, int b) {
  while (parents[a] != parents[b]) {
    if (parents[a] < parents[b]) std::swap(a, b);
    const int above = std::exchange(parents[a], parents[b]);
    if (above == a) return;
    a = above;
  }
}

// Returns their number.
int find_runs(const Images& images) {
  if (images.has_values()) {
    pack_pixels<true>(images, images.word_count(), [&](int word, PackedPixels pixels) {
      images.words[word] = images.make_word(word, pixels.others, pixels.repeats);
    });
  } else {
    pack_pixels<false>(images, images.word_count(), [&](int word, PackedPixels pixels) {
      const uint64_t on = images.filled != nullptr ? pixels.zeros : pixels.others;
      images.words[word] = images.make_word(word, on, on << 1 | 1);
    });
  }
  int runs = 0;
  uint64_t carry = 0;
  for (RunWord<uint64_t>& word : std::span(images.words, images.word_count())) {
    word.joins &= ~uint64_t{1} | carry;
    carry = word.on >> 63;
    word.runs_before = runs;
    runs += count_bits(word.starts());
  }
  return runs;
}

void unite_runs(const Images& images, int* parents) {
  const int words = images.word_count() - 1;
  const int64_t parts = lesser<int64_t>(available_threads(), ceil_div(words, kWordsPerThread));
  const auto start_of = [&](int64_t part) { return static_cast<int>(words * part / parts); };
  parallel_for(parts, 1, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const int first = images.words[start_of(part)].runs_before;
      for (int word = start_of(part), last = start_of(part + 1); word < last; ++word) {
        const int runs = images.words[word].runs_before;
        std::iota(parents + runs, parents + images.words[word + 1].runs_before, runs);
        images.for_each_link(
            word, [](int, int) { return true; },
            [=](int run, int earlier) THOPS_INLINE_LAMBDA {
              if (earlier >= first) unite(parents, run, earlier);
            });
      }
    }
  });
  const int64_t reach = images.farthest_link() / 64 + 1;
  for (int64_t part = 1; part < parts; ++part) {
    const int first = images.words[start_of(part)].runs_before;
    const int64_t last = lesser<int64_t>(start_of(part) + reach, start_of(part + 1));
    for (int word = start_of(part); word < last; ++word) {
      images.for_each_link(
          word, [=](int least, int) { return least < first; },
          [=](int run, int earlier) {
            if (earlier < first) unite(parents, run, earlier);
          });
    }
  }
}

// Each run gets its label in place of its parent.
void number_regions(const Images& images, int* parents) {
  for (int image = 0, run = 0; image < images.images; ++image) {
    int count = 0;
    for (const int end = images.runs_before((image + 1) * images.image_pixels()); run < end;
         ++run) {
      const int parent = parents[run];
      count += parent == run;
      parents[run] = count;
      parents[run] = parents[parent];
    }
    images.counts[image] = count;
  }
}

// Each run gets 1 in place of its parent if its region touches an edge, and else 0.
void find_open_regions(const Images& images, int* parents, int runs) {
  for (int run = 0; run < runs; ++run) parents[run] = parents[parents[run]];
  for (int word = 0; word + 1 < images.word_count(); ++word) {
    images.for_each_run_at_edge(word, [=](int run) {
      if (parents[run] >= 0) parents[parents[run]] = -1;
    });
  }
  for (int run = 0; run < runs; ++run) {
    const int parent = parents[run];
    parents[run] = parent < 0 || (parent != run && parents[parent] != 0);
  }
}

// `number` is that of the last run before the word. Up to eight after the word's own may be read.
THOPS_INLINE void number_pixels(const int* number, uint64_t starts, uint64_t on, int* pixels) {
#ifdef __AVX2__
  constexpr uint64_t kOnes = 0x0101010101010101;
  // Byte i of the result is bit i. The instruction for that is slow on older AMD processors.
  const auto as_bytes = [](uint64_t bits) THOPS_INLINE_LAMBDA {
    return (((bits & 0xff) * kOnes & 0x8040201008040201) + 0x7f * kOnes) >> 7 & kOnes;
  };
  const Vector<int, 32> bits = {1, 2, 4, 8, 16, 32, 64, 128};
  for (int first = 0; first < 64; first += 8, starts >>= 8, on >>= 8) {
    number += starts & 1;
    const uint64_t later_starts = as_bytes(starts & 0xfe) * kOnes;
    const __m256i runs =
        _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(static_cast<int64_t>(later_starts)));
    const auto numbers =
        Vector<int, 32>(_mm256_permutevar8x32_epi32(__m256i(load<int, 32>(number)), runs));
    store(pixels + first, numbers & ((bits & static_cast<int>(on)) != 0));
    number += count_bits(starts & 0xfe);
  }
#else
  for (int bit = 0; bit < 64; ++bit, starts >>= 1, on >>= 1) {
    number += starts & 1;
    pixels[bit] = *number & -static_cast<int>(on & 1);
  }
#endif
}

// A pixel gets the number of its run, or 0, and then loses the bits of `flip`.
template <class Output>
void paint(const Images& images, const int* numbers, Output* output, int flip) {
  constexpr int kFewRuns = 4;
  parallel_for(images.word_count() - 1, kWordsPerThread, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const RunWord<uint64_t> word = images.words[index];
      const int* number = numbers + word.runs_before - 1;
      // Whole vectors are stored from each change on, and the later ones cover the earlier.
      alignas(64) Output painted[128];
      uint64_t starts = word.starts();
      if (count_bits(starts) <= kFewRuns) {
        for_each_bit(starts | (~word.on & word.on << 1) | 1, [&](int bit) THOPS_INLINE_LAMBDA {
          number += starts >> bit & 1;
          const auto value = static_cast<Output>(((word.on >> bit & 1) != 0 ? *number : 0) ^ flip);
          for (int i = 0; i < 64; i += kLanes<Output>) store(painted + bit + i, broadcast(value));
        });
      } else {
        alignas(64) int numbered[64];
        number_pixels(number, starts, word.on, numbered);
        for (int bit = 0; bit < 64; ++bit) painted[bit] = static_cast<Output>(numbered[bit] ^ flip);
      }
      const int64_t count = images.pixels() - 64 * index;
      count >= 64 ? std::copy_n(painted, 64, output + 64 * index)
                  : std::copy_n(painted, count, output + 64 * index);
    }
  });
}

}  // namespace

void find_regions(const RegionProblem& problem) {
  Images images(problem);
  const Buffer<RunWord<uint64_t>> words(images.word_count());
  images.words = words.data();
  const int runs = find_runs(images);
  // Painting reads one before the first run and some after the last, and discards them.
  const Buffer<int> nodes(1 + runs + 8);
  nodes[0] = 0;
  int* const parents = nodes.data() + 1;
  unite_runs(images, parents);
  if (problem.filled != nullptr) {
    find_open_regions(images, parents, runs);
    return paint(images, parents, problem.filled, 1);
  }
  number_regions(images, parents);
  paint(images, parents, problem.labels, 0);
}

}  // namespace thops::cpu::THOPS_ISA
