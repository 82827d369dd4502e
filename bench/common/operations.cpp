#include "common/operations.h"

#include <ATen/ops/searchsorted.h>
#include <thops/thops.h>

#include <cstring>

namespace thops::bench {
namespace {

using at::Tensor;

template <class... Tensors>
Results results(std::tuple<Tensors...> tuple) {
  return std::apply([](auto&... each) { return Results{std::move(each)...}; }, tuple);
}

// For inputs without NaN. A stable sort puts a value's first occurrence at the start of its run,
// and argmax takes the first of the longest runs.
Results mode_counts_oracle(const Tensor& input, int64_t dim) {
  const Tensor rows = input.movedim(dim, -1).contiguous();
  const Tensor sortable = rows.scalar_type() == at::kBool ? rows.to(at::kByte) : rows;
  const auto [sorted, order] = sortable.sort(/*stable=*/true, -1, /*descending=*/false);
  const Tensor runs = at::searchsorted(sorted, sorted, /*out_int32=*/false, /*right=*/true)
                          .sub(at::searchsorted(sorted, sorted));
  const Tensor winner = runs.argmax(-1, /*keepdim=*/true);
  const Tensor index = order.gather(-1, winner);
  return {rows.gather(-1, index).squeeze(-1), index.squeeze(-1),
          runs.gather(-1, winner).squeeze(-1)};
}

Results aten_mode(const Tensor& x, int64_t dim) {
  return results(x.mode(dim));
}

constexpr Operation kOperations[] = {
    {"mode", [](const Tensor& x, int64_t dim) { return results(thops::mode(x, dim)); }, aten_mode,
     [](const Tensor& x, int64_t dim) {
       const Results all = mode_counts_oracle(x, dim);
       return Results{all[0], all[1]};
     }},
    {"mode_counts", [](const Tensor& x, int64_t dim) { return results(mode_counts(x, dim)); },
     aten_mode, mode_counts_oracle},
};

}  // namespace

std::span<const Operation> operations() {
  return kOperations;
}

bool same_bits(const Results& a, const Results& b) {
  return std::equal(a.begin(), a.end(), b.begin(), [](const Tensor& left, const Tensor& right) {
    if (!left.defined() || !right.defined()) return left.defined() == right.defined();
    if (left.sizes() != right.sizes() || left.scalar_type() != right.scalar_type()) return false;
    return left.numel() == 0 ||
           std::memcmp(left.cpu().contiguous().const_data_ptr(),
                       right.cpu().contiguous().const_data_ptr(), left.nbytes()) == 0;
  });
}

}  // namespace thops::bench
