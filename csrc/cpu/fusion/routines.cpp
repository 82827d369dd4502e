// One loop for each primitive and type. The compiler vectorises the functions of
// core/fusion/arithmetic.h, except the approximate ones, which take whole vectors.
#include "cpu/fusion/routines.h"

#include <algorithm>

#include "core/base/float_formats.h"
#include "core/fusion/arithmetic.h"
#include "cpu/primitives/narrow.h"
#include "cpu/primitives/widen.h"

namespace thops::cpu::THOPS_ISA {
namespace {

using fuse::Family;
using fuse::Op;
using Step = fuse::Schedule::Step;
namespace arithmetic = fuse::arithmetic;

// Any byte but 0 is true.
enum class Bool : uint8_t {};

// Calls body(target, a, b, c) with pointers to each group.
template <class Result, class First, class Rest, class Body>
THOPS_INLINE void for_each_group(const Step& step, const Slot* slots, int groups, Body body) {
  Slot target = slots[step.target];
  Slot a = slots[step.operands[0]];
  Slot b = slots[step.operands[1]];
  Slot c = slots[step.operands[2]];
  for (; groups > 0; --groups, target.data += target.advance, a.data += a.advance,
                     b.data += b.advance, c.data += c.advance) {
    body(reinterpret_cast<Result*>(target.data), reinterpret_cast<const First*>(a.data),
         reinterpret_cast<const Rest*>(b.data), reinterpret_cast<const Rest*>(c.data));
  }
}

template <class First, class Rest, int Arity, class Function>
void apply(const Step& step, const Slot* slots, int groups) {
  const auto compute = [](const First* a, [[maybe_unused]] const Rest* b,
                          [[maybe_unused]] const Rest* c) THOPS_INLINE_LAMBDA {
    if constexpr (Arity == 1) return Function()(*a);
    if constexpr (Arity == 2) return Function()(*a, *b);
    if constexpr (Arity == 3) return Function()(*a, *b, *c);
  };
  using Result = decltype(compute(nullptr, nullptr, nullptr));
  for_each_group<Result, First, Rest>(
      step, slots, groups,
      [&](Result* target, const First* a, const Rest* b, const Rest* c) THOPS_INLINE_LAMBDA {
#pragma omp simd
        for (int i = 0; i < kGroup; ++i) target[i] = compute(a + i, b + i, c + i);
      });
}

template <class T, int Arity, class Function>
void apply_to_vectors(const Step& step, const Slot* slots, int groups) {
  for_each_group<T, T, T>(step, slots, groups,
                          [&](T* target, const T* a, [[maybe_unused]] const T* b, const T*)
                              THOPS_INLINE_LAMBDA {
#pragma GCC unroll 1
                                for (int i = 0; i < kGroup; i += kLanes<T>) {
                                  if constexpr (Arity == 1)
                                    store(target + i, Function()(load(a + i)));
                                  if constexpr (Arity == 2)
                                    store(target + i, Function()(load(a + i), load(b + i)));
                                }
                              });
}

template <class T, Op Operation, class Function>
Routine primitive(Function) {
  constexpr fuse::OpInfo kInfo = fuse::info_of(Operation);
  constexpr bool kIsFloat = arithmetic::kIsFloat<T>;
  if constexpr (kIsFloat ? kInfo.family == Family::Bitwise : kInfo.family >= Family::Rounding) {
    return nullptr;  // lowering makes none
  } else if constexpr (kIsFloat && (kInfo.family == Family::Approximate || Operation == Op::Pow)) {
    return apply_to_vectors<T, kInfo.arity, Function>;
  } else {
    return apply<std::conditional_t<Operation == Op::Where, int, T>, T, kInfo.arity, Function>;
  }
}

template <class T>
using Working = std::conditional_t<
    std::is_same_v<T, uint32_t>, long long,
    std::conditional_t<sizeof(T) >= 4, T, std::conditional_t<kIsHalfWidthFloat<T>, float, int>>>;

template <class To>
struct Conversion {
  template <class From>
  THOPS_INLINE To operator()(From value) const {
    if constexpr (std::is_same_v<From, Bool>) {
      return value != Bool{};
    } else if constexpr (std::is_same_v<To, Bool>) {
      return static_cast<Bool>(value);
    } else {
      return arithmetic::convert<To>(value);
    }
  }
};

// From float or Half, through Half, to float or Half. The compiler would not find the instructions.
template <class From, class Half, class To>
void convert_halves(const Step& step, const Slot* slots, int groups) {
  for_each_group<To, From, From>(step, slots, groups,
                                 [](To* target, const From* a, const From*, const From*)
                                     THOPS_INLINE_LAMBDA {
                                       for (int i = 0; i < kGroup; i += kLanes<float>) {
                                         if constexpr (std::is_same_v<To, Half>) {
                                           store_rounded(target + i, load(a + i));
                                         } else if constexpr (std::is_same_v<From, Half>) {
                                           store(target + i, load_widened<float>(a + i));
                                         } else {
                                           Half rounded[kLanes<float>];
                                           store_rounded(rounded, load(a + i));
                                           store(target + i, load_widened<float>(rounded));
                                         }
                                       }
                                     });
}

template <class Through>
struct Wrapping {
  THOPS_INLINE Working<Through> operator()(Working<Through> value) const {
    return static_cast<Through>(value);
  }
};

template <class T>
void fill(const Step& step, const Slot* slots, int) {
  std::fill_n(reinterpret_cast<T*>(slots[step.target].data), kGroup, static_cast<T>(step.constant));
}

template <class Body>
Routine with_type(DType type, Body body) {
  // clang-format off
  switch (type) {
    case DType::Bool: return body(Bool{});
    case DType::UInt8: return body(uint8_t{});
    case DType::Int8: return body(int8_t{});
    case DType::UInt16: return body(uint16_t{});
    case DType::Int16: return body(int16_t{});
    case DType::UInt32: return body(uint32_t{});
    case DType::Int32: return body(0);
    case DType::UInt64: return body(0ULL);
    case DType::Int64: return body(0LL);
    case DType::Float16: return body(Float16{});
    case DType::BFloat16: return body(BFloat16{});
    case DType::Float32: return body(0.0F);
    default: return body(0.0);
  }
  // clang-format on
}

template <class From, class To>
Routine conversion(Op op) {
  constexpr bool kLoads = std::is_same_v<Working<From>, To>;
  constexpr bool kStores = std::is_same_v<From, Working<To>>;
  if constexpr (kLoads && kIsHalfWidthFloat<From>) {
    return convert_halves<From, From, float>;
  } else if constexpr (kStores && kIsHalfWidthFloat<To>) {
    return op == Op::Narrow ? convert_halves<float, To, float> : convert_halves<float, To, To>;
  } else if constexpr (kLoads || kStores ||
                       (std::is_same_v<From, Working<From>> && std::is_same_v<To, Working<To>>)) {
    if constexpr (std::is_integral_v<To> && !std::is_same_v<To, Working<To>>) {
      if (op == Op::Narrow) return apply<Working<To>, Working<To>, 1, Wrapping<To>>;
    }
    return apply<From, From, 1, Conversion<To>>;
  } else {
    return nullptr;  // lowering makes none
  }
}

template <class T>
Routine primitive_for(Op op) {
  switch (op) {
#define THOPS_CASE(Name, name, arity, family) \
  case Op::Name:                              \
    return primitive<T, Op::Name>(            \
        [](auto... operands) THOPS_INLINE_LAMBDA { return arithmetic::name(operands...); });
    THOPS_FUSE_PRIMITIVES(THOPS_CASE)
#undef THOPS_CASE
    default:
      return nullptr;
  }
}

}  // namespace

Routine routine_for(const Step& step) {
  if (step.op == Op::Constant) return width_of(step.type) == 4 ? fill<uint32_t> : fill<uint64_t>;
  return with_type(step.operand_type, [&]<class From>(From) {
    if (step.op != Op::Convert && step.op != Op::Narrow)
      return primitive_for<Working<From>>(step.op);
    return with_type(step.type, [&]<class To>(To) { return conversion<From, To>(step.op); });
  });
}

}  // namespace thops::cpu::THOPS_ISA
