#include <ATen/ops/tensor.h>
#include <thops/thops.h>

#include <iostream>

int main() {
  const auto [value, index] = thops::mode(at::tensor({8, 5, 1, 8, 5}));
  std::cout << value.item<int>() << " at " << index.item<int>() << '\n';
}
