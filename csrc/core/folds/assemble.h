#pragma once

#include "core/base/float_types.h"
#include "core/folds/problem.h"
#include "core/primitives/fold/rules.h"
#include "core/primitives/fold/sinks.h"
#include "core/primitives/fold/strided_source.h"

// The with_*_fold functions put together the source, rule and sink of a problem, and call `body`
// with that fold. They are separate so that each group can be compiled in a file of its own.
namespace thops {

template <class Element, class Rule, class Sink>
auto fold_of(const FoldProblem& problem, const Rule& rule, const Sink& sink) {
  const auto* data = static_cast<const Element*>(problem.input.data);
  return FoldOf(StridedSource<Element>{problem.input.plan, problem.positions, data}, rule, sink);
}

template <class Body>
void with_sum_fold(const FoldProblem& problem, Body body) {
  const bool is_mean = problem.kind == FoldKind::Mean;
  const ArraySink<uint64_t> integers{static_cast<uint64_t*>(problem.values)};
  const ArraySink<double> doubles{static_cast<double*>(problem.values)};
  const FloatSink floats{problem.values, problem.result_dtype};
  switch (problem.input.dtype) {
    // A leaf of these cannot overflow 32 bits.
    case DType::Bool:
      return body(fold_of<uint8_t>(problem, CountOfTrue(), integers));
    case DType::UInt8:
      return body(fold_of<uint8_t>(problem, Sum<int32_t>(), integers));
    case DType::Int8:
      return body(fold_of<int8_t>(problem, Sum<int32_t>(), integers));
    case DType::UInt16:
      return body(fold_of<uint16_t>(problem, Sum<int32_t>(), integers));
    case DType::Int16:
      return body(fold_of<int16_t>(problem, Sum<int32_t>(), integers));
    // These are added in 64 bits.
    case DType::UInt32:
      return body(fold_of<uint32_t>(problem, Sum<int64_t>(), integers));
    case DType::Int32:
      return body(fold_of<int32_t>(problem, Sum<int64_t>(), integers));
    case DType::UInt64:
    case DType::Int64:
      return body(fold_of<uint64_t>(problem, Sum<uint64_t>(), integers));
    case DType::Float16:
      return body(fold_of<Float16>(problem, Sum<float, /*MayOverflow=*/false>(is_mean), floats));
    case DType::BFloat16:
      return body(fold_of<BFloat16>(problem, Sum<float>(is_mean), floats));
    case DType::Float32:
      if (problem.result_dtype == DType::Float64)
        return body(fold_of<float>(problem, Sum<double>(is_mean), doubles));
      return body(fold_of<float>(problem, Sum<float>(is_mean),
                                 ArraySink<float>{static_cast<float*>(problem.values)}));
    case DType::Float64:
      return body(fold_of<double>(problem, SumOfDoubles(is_mean), doubles));
  }
}

template <class Body>
void with_moment_fold(const FoldProblem& problem, Body body) {
  if (problem.kind == FoldKind::Spread)
    return body(fold_of<double>(problem, Spread(), ArraySink<Anchor>{problem.anchors}));
  with_float_types(problem.input.dtype, [&]<class Element>(Element, auto) {
    const Moments<std::is_same_v<Element, double>> rule(
        problem.input.plan.length, problem.correction,
        /*takes_root=*/problem.kind == FoldKind::Deviation, problem.anchors);
    body(fold_of<Element>(problem, rule, FloatSink{problem.values, problem.result_dtype}));
  });
}

template <class Body>
void with_logsumexp_fold(const FoldProblem& problem, Body body) {
  with_float_types(problem.input.dtype, [&]<class Element, class Value>(Element, Value) {
    body(fold_of<Element>(problem, LogSumExp<Value>(),
                          FloatSink{problem.values, problem.result_dtype}));
  });
}

template <class Key>
ElementSink<Key> element_sink(const FoldProblem& problem) {
  return {static_cast<Key*>(problem.values), problem.indices, KeyCodec<Key>(problem.input.dtype)};
}

}  // namespace thops
