// Too few results to fill a vector, so each lane takes a leaf of the same one.
#include "core/base/float_types.h"
#include "cpu/matmul/blocks.h"
#include "cpu/matmul/lines.h"
#include "cpu/matmul/strategies.h"

namespace thops::cpu::THOPS_ISA {
namespace {

// Makes a panel whose lines are the leaves of one line, padded with zeros.
template <class Value, class Element>
void pack_leaves(const Factor& factor, int64_t line, const Stretch<Value>& stretch, Value* panel) {
  constexpr int kWidth = kLanes<Value>;
  const Lines<Value, Element> leaves{factor.at<Element>(stretch.matrix, line, stretch.start),
                                     kProductLeaf * factor.inner_stride, factor.inner_stride};
  const int whole = stretch.length / kProductLeaf;
  if (whole == 0) std::fill_n(panel, kWidth * kProductLeaf, Value{0});
  pack_panels<kWidth>(leaves, whole, kProductLeaf, panel);
  for (int k = 0; k < stretch.length % kProductLeaf; ++k)
    panel[k * kWidth + whole] = convert<Value>(*leaves.from(whole, k).first);
}

}  // namespace

void multiply_by_dots(const MatmulProblem& problem) {
  with_float_types(problem.dtype, [&]<class Element, class Value>(Element, Value) {
    constexpr int kWidth = kLanes<Value>;
    constexpr int kPanel = kWidth * kProductLeaf;
    Stretch<Value>::for_each(problem, {1, 1, kWidth, 2 * kPanel}, [&](Stretch<Value>& stretch) {
      Value* left = stretch.scratch;
      Value* right = left + kPanel;
      pack_leaves<Value, Element>(problem.left, stretch.first_row, stretch, left);
      pack_leaves<Value, Element>(problem.right, stretch.first_column, stretch, right);
      Vector<Value> sums{};
      for (int i = 0; i < kPanel; i += kWidth)
        sums = fused_multiply_add(load(left + i), load(right + i), sums);
      unroll<ceil_log2(kWidth)>([&](auto step)
                                    THOPS_INLINE_LAMBDA { sums += swap_lanes<(1 << step)>(sums); });
      stretch.deliver(&sums, 0, 0, 1, 1);
    });
  });
}

}  // namespace thops::cpu::THOPS_ISA
