#include "cpu/fusion/reducers.h"

#include "core/fusion/reductions.h"
#include "cpu/primitives/fold/row_leaf.h"

namespace thops::cpu::THOPS_ISA {
namespace {

template <class Rule>
struct Leaves : Rule {
  using Value = typename Rule::Value;
  using Element = Value;
  using State = typename Rule::State;
  using V = Vector<Value>;
  using Sums = Terms<V, Rule::kTerms>;
  static constexpr int kWidth = kLanes<Value>;

  static State of_row(const Value* terms, int count) {
    return RowLeaf<Leaves>::state(Leaves(), terms, count, 0, {});
  }

  // The rows of a matrix lie one after another, so half of them is added to the other half in one
  // run of vectors, however narrow it is. Each of the rule's terms has a plane of `scratch`.
  static void of_columns(const Value* terms, int count, int64_t columns, State* states,
                         Value* scratch) {
    int64_t half = ceil_pow2(greater(count, 2)) / 2 * columns;
    const int64_t plane = half + kWidth;
    const auto element = [&](int64_t i)
                             THOPS_INLINE_LAMBDA { return Rule::term(load(terms + i), V{}, V{}); };
    const auto partial = [&](int64_t i) THOPS_INLINE_LAMBDA {
      Sums sums;
      for (int k = 0; k < Rule::kTerms; ++k) sums.part[k] = load(scratch + k * plane + i);
      return sums;
    };
    const auto put = [&](int64_t i, Sums sums) THOPS_INLINE_LAMBDA {
      for (int k = 0; k < Rule::kTerms; ++k) store(scratch + k * plane + i, sums.part[k]);
    };
    const int64_t paired = count * columns - half;
    for (int64_t i = 0; i < paired; i += kWidth) put(i, Rule::add(element(i), element(i + half)));
    for (int64_t i = paired; i < half; i += kWidth) put(i, element(i));
    while (half > columns) {
      half /= 2;
      for (int64_t i = 0; i < half; i += kWidth) put(i, Rule::add(partial(i), partial(i + half)));
    }
    for (int64_t column = 0; column < columns; ++column) {
      Terms<Value, Rule::kTerms> sums;
      for (int k = 0; k < Rule::kTerms; ++k) sums.part[k] = scratch[k * plane + column];
      states[column] = Rule::state(sums, Value{}, 0);
      if constexpr (Rule::kMayOverflow) {
        if (!std::isfinite(sums.part[0])) [[unlikely]]
          states[column] = after_overflow(terms + column, count, columns);
      }
    }
  }

  __attribute__((noinline)) static State after_overflow(const Value* terms, int count,
                                                        int64_t stride) {
    Value row[kLeafLength];
    for (int i = 0; i < count; ++i) row[i] = terms[i * stride];
    return RowLeaf<Leaves>::state_after_overflow(Leaves(), row, count);
  }

  static void fold(const TermBox& box, int64_t first_leaf, std::byte* all_states,
                   std::byte* scratch) {
    const int64_t slices = box.slabs * box.columns;
    const auto* terms = reinterpret_cast<const Value*>(box.terms);
    for (int64_t slab = 0; slab < box.slabs; ++slab) {
      State* states =
          reinterpret_cast<State*>(all_states) + first_leaf * slices + slab * box.columns;
      for (int64_t start = 0; start < box.positions; start += kLeafLength) {
        const auto count = static_cast<int>(lesser<int64_t>(box.positions - start, kLeafLength));
        State* own = states + start / kLeafLength * slices;
        if (box.columns == 1) {
          *own = of_row(terms, count);
        } else {
          of_columns(terms, count, box.columns, own, reinterpret_cast<Value*>(scratch));
        }
        terms += count * box.columns;
      }
    }
  }

  static void finish(std::byte* all_states, int64_t slices, int64_t length, std::byte* results) {
    auto* states = reinterpret_cast<State*>(all_states);
    const int64_t leaves = leaves_of(length);
    for (int64_t gap = 1; gap < leaves; gap *= 2) {
      for (int64_t leaf = 0; leaf + gap < leaves; leaf += 2 * gap) {
        State* own = states + leaf * slices;
        for (int64_t i = 0; i < slices; ++i) own[i] = Rule::merge(own[i], own[gap * slices + i]);
      }
    }
    if (length == 0) std::fill_n(states, slices, fuse::empty_state<Rule>());
    const FixedDivisor divisor(static_cast<double>(length));
    for (int64_t i = 0; i < slices; ++i)
      reinterpret_cast<typename Rule::Result*>(results)[i] = Rule::result(states[i], divisor);
  }
};

template <class Rule>
constexpr Reducer kReducer = {Leaves<Rule>::fold, Leaves<Rule>::finish};

template <class Real>
Reducer of_floats(fuse::Op op) {
  if (op == fuse::Op::Total) return kReducer<fuse::TotalRule<Real>>;
  if (op == fuse::Op::Mean) return kReducer<fuse::MeanRule<Real>>;
  return op == fuse::Op::Peak ? kReducer<fuse::PeakRule<Real>> : kReducer<fuse::ExcessRule<Real>>;
}

}  // namespace

Reducer reducer_for(fuse::Op op, DType terms) {
  if (terms == DType::Float32) return of_floats<float>(op);
  if (terms == DType::Float64) return of_floats<double>(op);
  if (op == fuse::Op::Total) return kReducer<fuse::IntegerTotalRule>;
  if (terms == DType::Int32) return kReducer<fuse::PeakRule<int32_t>>;
  return terms == DType::Int64 ? kReducer<fuse::PeakRule<int64_t>>
                               : kReducer<fuse::PeakRule<uint64_t>>;
}

}  // namespace thops::cpu::THOPS_ISA
