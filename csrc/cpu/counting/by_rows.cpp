// Threads take whole rows, or parts of one with totals of their own. Vectors find the bins of a
// batch of elements, and scalars then count them.
#include <algorithm>
#include <vector>

#include "core/base/elements.h"
#include "core/counting/binners.h"
#include "core/counting/exact_sums.h"
#include "core/tuning/routing.h"
#include "cpu/primitives/widen.h"
#include "cpu/runtime/kernels.h"

namespace thops::cpu::THOPS_ISA {
namespace {

constexpr int kBatch = 512;
constexpr int64_t kCountedPerThread = 1 << 15;

// Calls visit(values, count, offset of the first) on batches of the elements.
template <class Value, class Visit>
THOPS_INLINE void for_each_batch(const HistogramProblem& problem, int64_t begin, int64_t end,
                                 Visit visit) {
  alignas(kVectorBytes) Value values[kBatch];
  for (; begin < end; begin += kBatch) {
    const auto count = static_cast<int>(lesser<int64_t>(end - begin, kBatch));
    with_element_read_as<Value>(problem.dtype, [&]<class Element>(Element) THOPS_INLINE_LAMBDA {
      const Element* source = static_cast<const Element*>(problem.data) + begin;
      for (size_t i = 0; i < count * sizeof(Element); i += kCacheLineBytes)
        prefetch(source, kPrefetchBytes + static_cast<int64_t>(i));
      int done = 0;
      if constexpr (kIsHalfWidthFloat<Element>) {
        for (; done + kLanes<Value> <= count; done += kLanes<Value>)
          store(values + done, load_widened<Value>(source + done));
      }
      for (int i = done; i < count; ++i) values[i] = value_of<Value>(source[i]);
    });
    visit(static_cast<const Value*>(values), count, begin);
  }
}

template <class Value>
void widen_range(const HistogramProblem& problem, int64_t begin, int64_t end, Value& least,
                 Value& most) {
  for_each_batch<Value>(problem, begin, end, [&](const Value* values, int count, int64_t) {
    constexpr Value kInfinity = std::numeric_limits<Value>::infinity();
    Value low = least;
    Value high = most;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (int i = 0; i < count; ++i) {
      const bool is_finite = std::abs(values[i]) < kInfinity;
      low = lesser(low, is_finite ? values[i] : kInfinity);
      high = greater(high, is_finite ? values[i] : -kInfinity);
    }
    least = low;
    most = high;
  });
}

template <class Binner>
class RowCounter {
  using Value = typename Binner::Value;

 public:
  RowCounter(const HistogramProblem& problem, int64_t parts)
      : problem_(problem),
        parts_(parts),
        // Neighbours that share a bin would each wait for the other's count.
        copies_(problem.bins <= 4096 && problem.length >= 16 * parts * problem.bins ? kCopies : 1),
        pitch_(round_up(problem.bins + 1, kCacheLineBytes / sizeof(uint32_t)) +
               kCacheLineBytes / sizeof(uint32_t)) {}

  void write_edges(int64_t row) const {
    if constexpr (std::is_floating_point_v<Value>) {
      constexpr Value kInfinity = std::numeric_limits<Value>::infinity();
      const Buffer<Value> ends(2 * parts_);
      for (int64_t part = 0; part < parts_; ++part)
        ends[2 * part] = kInfinity, ends[2 * part + 1] = -kInfinity;
      if (problem_.binning == Binning::OwnRange) {
        for_each_part(row, [&](int64_t part, int64_t begin, int64_t end) {
          widen_range(problem_, begin, end, ends[2 * part], ends[2 * part + 1]);
        });
      }
      for (int64_t part = 1; part < parts_; ++part) {
        ends[0] = lesser(ends[0], ends[2 * part]);
        ends[1] = greater(ends[1], ends[2 * part + 1]);
      }
      Value* edges = static_cast<Value*>(problem_.edges) + row * (problem_.bins + 1);
      for (int64_t i = 0; i <= problem_.bins; ++i)
        edges[i] = edge_of(problem_, ends[0], ends[1], i);
    }
  }

  void count(int64_t row) {
    counts_.reserve(parts_ * copies_ * pitch_);
    const Binner binner(problem_, row);
    for_each_part(row, [&](int64_t part, int64_t begin, int64_t end) {
      uint32_t* const counts = counts_.data() + part * copies_ * pitch_;
      std::fill_n(counts, copies_ * pitch_, 0);
      const int64_t apart = copies_ > 1 ? pitch_ : 0;
      for_each_bin(binner, begin, end, [=](int64_t at, int32_t bin) THOPS_INLINE_LAMBDA {
        ++counts[(at & (kCopies - 1)) * apart + bin];
      });
    });
    int64_t* const totals = static_cast<int64_t*>(problem_.totals) + row * problem_.bins;
    for_each_stretch_of_bins([&](int64_t begin, int64_t end) {
      std::copy(&counts_[begin], &counts_[end], totals + begin);
      for (int64_t copy = 1; copy < parts_ * copies_; ++copy) {
        const uint32_t* const counts = counts_.data() + copy * pitch_;
        for (int64_t bin = begin; bin < end; ++bin) totals[bin] += counts[bin];
      }
    });
  }

  template <class Weight>
  void weigh(int64_t row) {
    sums_.reserve(parts_ * pitch_);
    const Binner binner(problem_, row);
    const auto* weights = static_cast<const Weight*>(problem_.weights);
    for_each_part(row, [&](int64_t part, int64_t begin, int64_t end) {
      ExactSum* const sums = &sums_[part * pitch_];
      std::fill_n(sums, pitch_, ExactSum{});
      for_each_bin(binner, begin, end, [=](int64_t at, int32_t bin) THOPS_INLINE_LAMBDA {
        const uint32_t scale = ExactSum::scale_of(weights[at]);
        if (scale > sums[bin].scale) sums[bin].scale = scale;
        if (scale == ExactSum::kNotFinite) sums[bin].specials |= ExactSum::specials_of(weights[at]);
      });
    });
    for_each_stretch_of_bins([&](int64_t begin, int64_t end) {
      for (int64_t bin = begin; bin < end; ++bin) {
        for (int64_t part = 1; part < parts_; ++part)
          sums_[bin].scale = greater(sums_[bin].scale, sums_[part * pitch_ + bin].scale);
        for (int64_t part = 1; part < parts_; ++part)
          sums_[part * pitch_ + bin].scale = sums_[bin].scale;
      }
    });
    for_each_part(row, [&](int64_t part, int64_t begin, int64_t end) {
      ExactSum* const sums = &sums_[part * pitch_];
      for_each_bin(binner, begin, end, [=](int64_t at, int32_t bin) THOPS_INLINE_LAMBDA {
        ExactSum::split(weights[at], sums[bin].scale,
                        [&](int limb, uint64_t amount)
                            THOPS_INLINE_LAMBDA { sums[bin].limbs[limb] += amount; });
      });
    });
    for_each_stretch_of_bins([&](int64_t begin, int64_t end) {
      for (int64_t bin = begin; bin < end; ++bin) {
        ExactSum sum = sums_[bin];
        for (int64_t part = 1; part < parts_; ++part) {
          const ExactSum& other = sums_[part * pitch_ + bin];
          sum.specials |= other.specials;
          for (int limb = 0; limb < ExactSum::kLimbs; ++limb) sum.limbs[limb] += other.limbs[limb];
        }
        static_cast<Weight*>(problem_.totals)[row * problem_.bins + bin] =
            static_cast<Weight>(sum.total());
      }
    });
  }

 private:
  static constexpr int kCopies = 4;

  template <class Body>
  void for_each_part(int64_t row, Body body) const {
    const int64_t first = row * problem_.length;
    parallel_parts(problem_.length, parts_, [&](int64_t part, int64_t begin, int64_t end) {
      body(part, first + begin, first + end);
    });
  }

  template <class Body>
  void for_each_stretch_of_bins(Body body) const {
    parallel_for(problem_.bins, grain_for(parts_, 4 * kCountedPerThread), body);
  }

  // Calls visit(offset, bin). Elements that are in no bin get the one after the last.
  template <class Visit>
  THOPS_INLINE void for_each_bin(const Binner& binner, int64_t begin, int64_t end,
                                 Visit visit) const {
    int32_t bins[kBatch];
    for (; begin < end; begin += kBatch) {
      const int64_t count = lesser<int64_t>(end - begin, kBatch);
      find_bins(binner, begin, begin + count, bins);
      for_each_address(bins, count,
                       [&](int64_t i, int32_t bin) THOPS_INLINE_LAMBDA { visit(begin + i, bin); });
    }
  }

  void find_bins(const Binner binner, int64_t begin, int64_t end, int32_t* bins) const {
    for_each_batch<Value>(problem_, begin, end, [&](const Value* values, int count, int64_t) {
      if constexpr (std::is_integral_v<Value>) {
#pragma omp simd
        for (int i = 0; i < count; ++i) bins[i] = binner(values[i]);
      } else {
        using Bins = Vector<int32_t, sizeof(int32_t) * kLanes<Value>>;
        int done = 0;
        for (; done + kLanes<Value> <= count; done += kLanes<Value>)
          store(bins + done, binner.template bins_if_sure<Bins>(load(values + done)));
        for (int i = done; i < count; ++i) bins[i] = binner.bin_if_sure(values[i]);
        // A value on an edge, such as 0, is often most of the input.
        Value last = NAN;
        int32_t its_bin = 0;
        for (int first = 0; first < count; first += kLanes<int32_t>) {
          const uint64_t unsure =
              lanes_less(load(bins + first), Vector<int32_t>{}) & first_bits(count - first);
          for_each_bit(unsure, [&](int i) THOPS_INLINE_LAMBDA {
            if (values[first + i] != last) its_bin = binner.search(last = values[first + i]);
            bins[first + i] = its_bin;
          });
        }
      }
    });
  }

  const HistogramProblem& problem_;
  int64_t parts_;
  int64_t copies_;
  int64_t pitch_;
  Buffer<uint32_t> counts_;
  Buffer<ExactSum> sums_;
};

template <class Binner>
void count_rows(const HistogramProblem& problem) {
  // A part has to repay its own totals.
  const int64_t helpers = std::clamp<int64_t>(
      problem.length / greater(kCountedPerThread, problem.bins), 1, available_threads());
  const bool splits = problem.rows < helpers * ceil_div(problem.rows, available_threads());
  if (problem.binning == Binning::GivenRange) RowCounter<Binner>(problem, 1).write_edges(0);
  const int64_t grain =
      splits ? problem.rows : grain_for(problem.length + problem.bins, kCountedPerThread);
  parallel_for(problem.rows, grain, [&](int64_t begin, int64_t end) {
    RowCounter<Binner> counter(problem, splits ? helpers : 1);
    for (int64_t row = begin; row < end; ++row) {
      if (problem.binning == Binning::OwnRange) counter.write_edges(row);
      if (!problem.is_weighted) {
        counter.count(row);
      } else {
        problem.has_double_weights ? counter.template weigh<double>(row)
                                   : counter.template weigh<float>(row);
      }
    }
  });
}

}  // namespace

void count_bins(const HistogramProblem& problem) {
  const auto by_rows = [&] {
    with_binner(problem,
                [&](auto binner) { count_rows<typename decltype(binner)::type>(problem); });
  };
  route({{.name = "cpu/count_bins/rows", .run = by_rows}});
}

}  // namespace thops::cpu::THOPS_ISA
