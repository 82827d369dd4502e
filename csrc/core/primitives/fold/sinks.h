#pragma once

#include "core/base/dtype.h"
#include "core/base/float_formats.h"
#include "core/primitives/ordered_key.h"
#include "core/strides/slice_plan.h"

// The sinks of folds that store each slice's result at its output position.
namespace thops {

template <class T>
struct ArraySink {
  T* results;

  template <class Source>
  THOPS_INLINE void put(const Source&, SliceOffsets at, T result) const {
    results[at.output] = result;
  }
};

// Rounds to the format of the source's elements, unless `dtype` is a wider one that the result
// has the bits for.
struct FloatSink {
  void* results;
  DType dtype;

  template <class Source, class Number>
  THOPS_INLINE void put(const Source&, SliceOffsets at, Number result) const {
    using Element = typename Source::Element;
    if (sizeof(Number) == 8 && dtype == DType::Float64) {
      static_cast<double*>(results)[at.output] = result;
    } else if (kIsHalfWidthFloat<Element> && dtype == DType::Float32) {
      static_cast<float*>(results)[at.output] = static_cast<float>(result);
    } else {
      static_cast<Element*>(results)[at.output] = convert<Element>(result);
    }
  }
};

// Takes a position, and stores it, the element there, or both.
template <class Key>
struct ElementSink {
  Key* values;       // or null
  int64_t* indices;  // or null
  KeyCodec<Key> codec;

  template <class Source>
  THOPS_INLINE void put(const Source& source, SliceOffsets at, int64_t position) const {
    if (indices != nullptr) indices[at.output] = position;
    if (values != nullptr) values[at.output] = codec.canonical(source.element(at, position));
  }
};

}  // namespace thops
