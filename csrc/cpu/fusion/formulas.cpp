#include "cpu/fusion/formulas.h"

#include <algorithm>
#include <string_view>

#include "core/fusion/reductions.h"
#include "cpu/primitives/fold/row_leaf.h"
#include "cpu/primitives/narrow.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// A sketch, as an argument of templates.
template <size_t Size>
struct Text {
  char letters[Size];

  constexpr Text(const char (&text)[Size]) { std::copy_n(text, Size, letters); }
  constexpr std::string_view view() const { return {letters, Size - 1}; }

  constexpr bool has_leaf_at(size_t at) const {
    return letters[at + 1] >= '0' && letters[at + 1] <= '9';
  }
  constexpr std::string_view name_at(size_t at) const {
    return view().substr(at, view().find('(', at) - at);
  }

  // Where an operand of the function at that place starts
  constexpr size_t operand(size_t at, int index) const {
    at += name_at(at).size() + 1;
    for (int depth = 0; index > 0; ++at) {
      depth += (letters[at] == '(' ? 1 : 0) - (letters[at] == ')' ? 1 : 0);
      if (letters[at] == ',' && depth == 0) --index;
    }
    return at;
  }

  // 0 past the last leaf
  constexpr char kind_of(int leaf) const {
    const size_t at = view().find(static_cast<char>('0' + leaf));
    return at == std::string_view::npos ? '\0' : letters[at - 1];
  }
};

template <Text Formula, size_t At = 0, class V>
THOPS_INLINE auto evaluate(const V (&leaves)[kMostLeaves]) {
  if constexpr (Formula.has_leaf_at(At)) {
    return leaves[Formula.letters[At + 1] - '0'];
  } else {
    constexpr std::string_view kName = Formula.name_at(At);
    const auto a = evaluate<Formula, Formula.operand(At, 0)>(leaves);
    if constexpr (kName == "neg") {
      return -a;
    } else if constexpr (kName == "abs") {
      return portable::magnitude(a);
    } else if constexpr (kName == "exp") {
      return portable::exp(a);
    } else if constexpr (kName == "lifted_exp") {
      return portable::lifted_exp(a);
    } else {
      const V b = evaluate<Formula, Formula.operand(At, 1)>(leaves);
      if constexpr (kName == "add") return a + b;
      if constexpr (kName == "sub") return a - b;
      if constexpr (kName == "mul") return a * b;
      if constexpr (kName == "ne") return a != b;
      if constexpr (kName == "fma" || kName == "where") {
        const V c = evaluate<Formula, Formula.operand(At, 2)>(leaves);
        if constexpr (kName == "fma") return portable::fma(a, b, c);
        if constexpr (kName == "where") return a ? b : c;
      }
    }
  }
}

// The formula's values along one row.
template <Text Formula, class Value, class Element>
class Row {
 public:
  using V = Vector<Value>;

  THOPS_INLINE Row(const RowBox& box, int64_t row) {
    if (box.wanted_later.data != nullptr)
      wanted_later_ = address_past(box.wanted_later.data, row * box.wanted_later.pitch);
    unroll<kMostLeaves>([&](auto leaf) THOPS_INLINE_LAMBDA {
      if constexpr (Formula.kind_of(leaf) != '\0')
        data_[leaf] = box.leaves[leaf].data + row * box.leaves[leaf].pitch;
      if constexpr (Formula.kind_of(leaf) == 's')
        leaves_[leaf] = broadcast(*reinterpret_cast<const Value*>(data_[leaf]));
    });
  }

  // With a `count`, only that many elements are read.
  THOPS_INLINE V at(int64_t position, auto... count) {
    unroll<kMostLeaves>([&](auto leaf) THOPS_INLINE_LAMBDA {
      using Stored = std::conditional_t<Formula.kind_of(leaf) == 'x', Element, Value>;
      if constexpr (Formula.kind_of(leaf) == 'x' || Formula.kind_of(leaf) == 'k')
        leaves_[leaf] =
            load_widened<Value>(reinterpret_cast<const Stored*>(data_[leaf]) + position, count...);
    });
    return evaluate<Formula>(leaves_);
  }

  // A leaf is read out of order, which some processors' own prefetchers do not follow.
  THOPS_INLINE void prefetch_after(int64_t position, int count) const {
    unroll<kMostLeaves>([&](auto leaf) THOPS_INLINE_LAMBDA {
      for (int i = 0; Formula.kind_of(leaf) == 'x' && i < count;
           i += kCacheLineBytes / sizeof(Element))
        prefetch_ahead(reinterpret_cast<const Element*>(data_[leaf]) + position + i);
    });
  }

  THOPS_INLINE void prefetch_for_later(int64_t position, int count) const {
    if (wanted_later_ == nullptr) return;
    for (int i = 0; i < count; i += kCacheLineBytes / sizeof(Element))
      prefetch(wanted_later_, (position + i) * sizeof(Element));
  }

 private:
  const void* wanted_later_ = nullptr;
  const std::byte* data_[kMostLeaves] = {};
  V leaves_[kMostLeaves] = {};
};

template <class Element>
using ValueOf = std::conditional_t<sizeof(Element) == 8, double, float>;

template <class Target>
THOPS_INLINE void put(Target* target, Vector<ValueOf<Target>> values, bool adds) {
  if constexpr (kIsHalfWidthFloat<Target>) {
    store_rounded(target, values);
  } else {
    store(target, adds ? load(target) + values : values);
  }
}

template <Text Formula, class Element, class Target>
void store_rows(const RowBox& box, Rows rows, bool adds) {
  constexpr int kWidth = kLanes<ValueOf<Element>>;
  constexpr int kStretch = 64;
  const int64_t count = box.count;
  const int64_t whole = count / kWidth * kWidth;
  for (int64_t index = 0; index < box.rows; ++index) {
    Row<Formula, ValueOf<Element>, Element> row(box, index);
    auto* target = reinterpret_cast<Target*>(rows.data + index * rows.pitch);
    int64_t i = 0;
    for (; i + kStretch <= whole; i += kStretch) {
      row.prefetch_for_later(i, kStretch);
#pragma GCC unroll 2
      for (int j = 0; j < kStretch; j += kWidth) put(target + i + j, row.at(i + j), adds);
    }
    for (; i < whole; i += kWidth) put(target + i, row.at(i), adds);
    if (whole == count) continue;
    if (whole > 0 && !adds) {
      put(target + count - kWidth, row.at(count - kWidth), false);
      continue;
    }
    Target last[kWidth] = {};
    std::copy(target + whole, target + (adds ? count : whole), last);
    put(last, row.at(whole, static_cast<int>(count - whole)), adds);
    std::copy_n(last, count - whole, target + whole);
  }
}

template <class Rule>
struct RuleOfRows : Rule {
  using Element = typename Rule::Value;
};

template <Text Formula, class Element, class Rule>
bool fold_rows(const RowBox& box, int64_t first_leaf, std::byte* all_states) {
  using Value = typename Rule::Value;
  using V = Vector<Value>;
  using Leaf = RowLeaf<RuleOfRows<Rule>>;
  constexpr int kWidth = kLanes<Value>;
  const V padding = broadcast(Rule::kPadding);
  for (int64_t index = 0; index < box.rows; ++index) {
    Row<Formula, Value, Element> row(box, index);
    auto* state =
        reinterpret_cast<typename Rule::State*>(all_states) + first_leaf * box.rows + index;
    for (int64_t start = 0; start < box.count; start += kLeafLength, state += box.rows) {
      const auto count = static_cast<int>(lesser<int64_t>(box.count - start, kLeafLength));
      const int whole = count / kWidth;
      const int rest = count % kWidth;
      row.prefetch_after(start, count);
      row.prefetch_for_later(start, count);
      Terms<V, Rule::kTerms> lanes;
      if (whole >= 8 && std::has_single_bit(static_cast<unsigned>(count))) {
        lanes = Leaf::add_vectors(whole, [&](int i) THOPS_INLINE_LAMBDA {
          return Rule::term(row.at(start + i * kWidth), V{}, V{});
        });
      } else {
        V tail = padding;
        if (rest > 0)
          tail =
              lane_numbers<Value>() < Value(rest) ? row.at(start + whole * kWidth, rest) : padding;
        lanes = Leaf::add_vectors(whole + (rest > 0 ? 1 : 0), [&](int i) THOPS_INLINE_LAMBDA {
          return Rule::term(i < whole    ? row.at(start + i * kWidth)
                            : i == whole ? tail
                                         : padding,
                            V{}, V{});
        });
      }
      const Terms<Value, Rule::kTerms> sums = Leaf::add_across(lanes);
      if (Rule::kMayOverflow && !std::isfinite(sums.part[0])) return false;
      *state = Rule::state(sums, Value{}, 0);
    }
  }
  return true;
}

template <class Body>
auto with_element(DType stored, Body body) -> decltype(body(0.0F)) {
  // An x86 processor without AVX2 is slow at these in any case.
#if defined(__AVX2__) || defined(__aarch64__)
  if (stored == DType::Float16) return body(Float16{});
  if (stored == DType::BFloat16) return body(BFloat16{});
  if (stored == DType::Float64) return body(0.0);
#endif
  return stored == DType::Float32 ? body(0.0F) : nullptr;
}

template <class Element, class Target, Text... Formulas>
StoreRows store_among(std::string_view text) {
  StoreRows found = nullptr;
  ((found = text == Formulas.view() ? store_rows<Formulas, Element, Target> : found), ...);
  return found;
}

template <class Element, class Rule, Text... Formulas>
FoldRows fold_among(std::string_view text) {
  FoldRows found = nullptr;
  ((found = text == Formulas.view() ? fold_rows<Formulas, Element, Rule> : found), ...);
  return found;
}

// clang-format off
template <class Element>
StoreRows output_for(std::string_view text) {
  return store_among<Element, Element,
      // softmax and log_softmax, and their gradients
      "fma(fma(mul(s0,k1),s2,k1),s0,mul(s0,k1))", "mul(s0,k1)",
      "sub(sub(x0,s1),s2)",
      "mul(sub(x0,s1),x2)", "fma(neg(exp(x0)),s1,x2)",
      // layer_norm
      "mul(sub(sub(x0,s1),s2),s3)", "mul(mul(sub(sub(x0,s1),s2),s3),x4)",
      "fma(mul(sub(sub(x0,s1),s2),s3),x4,x5)", "add(fma(sub(x0,s1),s2,mul(mul(x3,x4),s5)),s6)",
      // rms_norm
      "mul(x0,s1)", "mul(mul(x0,s1),x2)", "fma(x0,s1,mul(x2,s3))", "fma(x0,s1,mul(mul(x2,x3),s4))"
      >(text);
}

// Kept values, and the terms of the gradients of weights
template <class Element>
StoreRows unrounded_for(std::string_view text) {
  return store_among<Element, ValueOf<Element>, "lifted_exp(sub(x0,s1))", "x0", "mul(mul(x0,s1),x2)",
      "mul(mul(sub(sub(x0,s1),s2),s3),x4)">(text);
}

template <class Element>
FoldRows sum_for(std::string_view text) {
  return fold_among<Element, fuse::TotalRule<ValueOf<Element>>, "x0", "mul(x0,x0)", "mul(x0,x1)",
      "where(ne(x0,x0),s1,x0)",
      // layer_norm, and the gradients of the norms
      "sub(x0,s1)", "mul(sub(x0,s1),sub(x0,s1))", "mul(sub(sub(x0,s1),s2),mul(x3,x4))",
      "neg(mul(mul(x0,x1),s2))", "mul(mul(x0,x1),x2)">(text);
}
// clang-format on

}  // namespace

StoreRows find_store(const fuse::Sketch& sketch, DType value, DType target) {
  const DType stored = sketch.stored.value_or(target);
  if (value != (stored == DType::Float64 ? stored : DType::Float32)) return nullptr;
  return with_element(stored, [&]<class Element>(Element) {
    const StoreRows found = target == stored ? output_for<Element>(sketch.text) : nullptr;
    return found == nullptr && target == value ? unrounded_for<Element>(sketch.text) : found;
  });
}

FoldRows find_fold(const fuse::Sketch& sketch, DType value, fuse::Op reduction) {
  const std::string_view text = sketch.text;
  const bool is_sum = reduction == fuse::Op::Total || reduction == fuse::Op::Mean;
  return with_element(sketch.stored.value_or(value), [&]<class Element>(Element) -> FoldRows {
    using Value = ValueOf<Element>;
    if (width_of(value) != sizeof(Value))
      return is_sum ? fold_among<Element, fuse::TotalRule<double>, "mul(x0,x0)">(text) : nullptr;
    if (is_sum && text == "k0") return fold_rows<"k0", Value, fuse::TotalRule<Value>>;
    // vector_norm scales float64 numbers, whose squares may overflow.
    if constexpr (sizeof(Value) == 8) {
      if (is_sum && text == "mul(mul(x0,s1),mul(x0,s1))")
        return fold_rows<"mul(mul(x0,s1),mul(x0,s1))", double, fuse::TotalRule<double>>;
      if (reduction == fuse::Op::Peak && text == "abs(x0)")
        return fold_rows<"abs(x0)", double, fuse::PeakRule<double>>;
    }
    if (is_sum) return sum_for<Element>(text);
    return reduction == fuse::Op::Peak ? fold_among<Element, fuse::PeakRule<Value>, "x0">(text)
                                       : fold_among<Element, fuse::ExcessRule<Value>, "x0">(text);
  });
}

}  // namespace thops::cpu::THOPS_ISA
