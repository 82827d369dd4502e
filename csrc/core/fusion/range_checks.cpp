#include "core/fusion/range_checks.h"

#include <bit>
#include <cmath>
#include <sstream>

#include "core/fusion/arithmetic.h"

namespace thops::fuse {
namespace {

template <class T, Op Operation, class Function>
int64_t compute(Function function, const std::array<int64_t, 3>& words) {
  constexpr OpInfo kInfo = info_of(Operation);
  const auto operand = [&](int i) { return std::bit_cast<T>(words[i]); };
  const auto as_word = [](auto result) {
    if constexpr (sizeof(result) == 8) return std::bit_cast<int64_t>(result);
    if constexpr (sizeof(result) < 8) return int64_t{result};
  };
  if constexpr (arithmetic::kIsFloat<T> ? kInfo.family == Family::Bitwise
                                        : kInfo.family >= Family::Rounding) {
    return 0;  // lowering makes none
  } else if constexpr (Operation == Op::Where) {
    return words[0] != 0 ? words[1] : words[2];
  } else if constexpr (kInfo.arity == 1) {
    return as_word(function(operand(0)));
  } else if constexpr (kInfo.arity == 2) {
    return as_word(function(operand(0), operand(1)));
  } else {
    return as_word(function(operand(0), operand(1), operand(2)));
  }
}

// `T` is the type of the operands.
template <class T>
int64_t apply(Op op, const std::array<int64_t, 3>& words) {
  switch (op) {
#define THOPS_CASE(Name, name, arity, family)                                                   \
  case Op::Name:                                                                                \
    return compute<T, Op::Name>([](auto... operands) { return arithmetic::name(operands...); }, \
                                words);
    THOPS_FUSE_PRIMITIVES(THOPS_CASE)
#undef THOPS_CASE
    case Op::ClampMin:
      return apply<T>(Op::Maximum, words);
    case Op::ClampMax:
      return apply<T>(Op::Minimum, words);
    case Op::Vanish:
      return 0;
    default:
      return words[0];
  }
}

// Numbers among themselves are integers or doubles. The words of other nodes are never read.
std::vector<int64_t> evaluate(const TypedProgram& program, std::span<const int64_t> numbers) {
  const Graph& graph = program.graph;
  std::vector<Output> wanted;
  wanted.reserve(program.range_checks.size());
  for (const RangeCheck& check : program.range_checks) wanted.push_back({check.number, check.type});
  const std::vector<bool> needed = graph.needed_by(wanted);
  std::vector<int64_t> words(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!needed[id]) continue;
    const Node node = graph[id];
    if (node.op == Op::Input || node.op == Op::Constant) {
      words[id] = node.op == Op::Input ? numbers[node.payload] : node.payload;
      continue;
    }
    std::array<int64_t, 3> operands{};
    for (size_t i = 0; i < node.used_operands().size(); ++i) operands[i] = words[node.operands[i]];
    const bool takes_floats = is_floating(graph[node.used_operands().back()].type);
    if (node.op == Op::Convert && is_floating(node.type) && !takes_floats) {
      words[id] = std::bit_cast<int64_t>(static_cast<double>(operands[0]));
    } else {
      words[id] =
          takes_floats ? apply<double>(node.op, operands) : apply<long long>(node.op, operands);
    }
  }
  return words;
}

// As in torch, an unsigned type also takes the negatives of its integers, and wraps them.
bool fits(DType type, bool is_real, int64_t word) {
  const int bits = 8 * width_of(type) - (is_unsigned(type) ? 0 : 1);
  const uint64_t highest = UINT64_MAX >> (64 - bits);
  if (is_real) {
    const auto real = std::bit_cast<double>(word);
    const double end = std::ldexp(1.0, bits);
    return real >= (is_unsigned(type) ? 0 : -end) && real <= end - 1;
  }
  if (word >= 0) return static_cast<uint64_t>(word) <= highest;
  return 0 - static_cast<uint64_t>(word) <= highest + (is_unsigned(type) ? 0 : 1);
}

}  // namespace

void check_ranges(const Syntax& syntax, const TypedProgram& program,
                  std::span<const int64_t> numbers) {
  const std::vector<int64_t> words = evaluate(program, numbers);
  for (const RangeCheck& check : program.range_checks) {
    const bool is_real = is_floating(program.graph[check.number].type);
    const int64_t word = words[check.number];
    if (fits(check.type, is_real, word)) continue;
    std::ostringstream cause;
    cause << check.function << " got ";
    is_real ? cause << std::bit_cast<double>(word) : cause << word;
    cause << ", which cannot be converted to " << name_of(check.type) << " without overflow";
    throw ProgramError(syntax.text, check.offset, cause.str());
  }
}

}  // namespace thops::fuse
