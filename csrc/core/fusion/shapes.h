#pragma once

#include "core/fusion/syntax.h"

// Which parameters give each value of a program its shape. The sizes come with a call.
namespace thops::fuse {

// A value has the shape that all these parameters broadcast to.
struct Sources {
  OperandSet plain;
  OperandSet reduced;   // with size 1 in the dims of the slices
  OperandSet squeezed;  // without those dims

  OperandSet all() const { return plain | reduced | squeezed; }
  bool operator==(const Sources&) const = default;
};

struct ShapeSources {
  // An in-place operator, whose result must have the shape of its target.
  struct Assignment {
    Sources target;
    Sources result;
    size_t offset;  // in the text
  };

  // A function of slices.
  struct Use {
    const Term* term;
    Sources operand;
    Sources second;  // an index or a correction
  };

  std::vector<Sources> results;
  std::vector<Assignment> assignments;
  std::vector<Use> uses;  // none in an elementwise program
};

// It points into the terms of `syntax`.
ShapeSources shape_sources(const Syntax& syntax);

}  // namespace thops::fuse
