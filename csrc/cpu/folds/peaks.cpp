#include "core/folds/assemble.h"
#include "cpu/folds/strategies.h"
#include "cpu/primitives/fold/engine.h"

namespace thops::cpu::THOPS_ISA {

void fold_peaks(const FoldProblem& problem) {
  const DType dtype = problem.input.dtype;
  with_key_type(dtype, [&]<class Key>(Key) {
    // Positions are counted in the type of the keys, so it must hold a leaf's length.
    using Value = std::conditional_t<sizeof(Key) == 1, int16_t, Key>;
    const Extremum<Key, Value> rule(dtype, problem.kind == FoldKind::Min);
    run_fold(fold_of<Key>(problem, rule, element_sink<Key>(problem)));
  });
}

}  // namespace thops::cpu::THOPS_ISA
