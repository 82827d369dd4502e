#include "common/inputs.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <c10/util/StringUtil.h>
#include <c10/util/accumulate.h>

#include <cmath>

namespace thops::bench {

int64_t Case::elements() const {
  return c10::multiply_integers(shape);
}

std::string Case::shape_text(std::string_view separator) const {
  return c10::Join(std::string(separator), shape);
}

at::Tensor make_input(const Case& where, at::ScalarType dtype, Data data) {
  if (data == Data::Constant) return at::ones(where.shape, dtype);
  const at::Generator generator = at::detail::createCPUGenerator(/*seed_val=*/2017);
  if (data == Data::Few) return at::randint(16, where.shape, generator, at::kFloat).to(dtype);

  at::Tensor input = at::randn(where.shape, generator, at::kFloat);
  if (dtype == at::kBool) {
    input = input.gt(0);
  } else if (!at::isFloatingType(dtype)) {
    const double range = std::ldexp(1.0, 8 * static_cast<int>(at::elementSize(dtype)));
    input = input.mul(range / 16).add(dtype == at::kByte ? 128 : 0).round();
  }
  input = input.to(dtype);
  return data == Data::Sorted ? std::get<0>(input.sort(where.dim)).contiguous() : input;
}

}  // namespace thops::bench
