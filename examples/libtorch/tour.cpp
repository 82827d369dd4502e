// thops from LibTorch, with no Python.
#include <ATen/ops/tensor.h>
#include <thops/thops.h>

#include <iostream>

int main() {
  const at::Tensor votes = at::tensor({8, 5, 1, 8, 5});
  const auto [winner, position] = thops::mode(votes);
  std::cout << "mode: " << winner.item<int>() << " at " << position.item<int>() << '\n';

  const at::Tensor score = thops::fused("x, bonus -> x * x + bonus", {winner}, {1})[0];
  std::cout << "fused: " << score.item<int>() << '\n';

  std::cout << "fingerprint: " << thops::fingerprint(thops::NamedTensors{{"votes", votes}}) << '\n';

  const thops::AccelerateGuard guard;  // ATen's own order statistics now run thops's kernels
  const auto [value, index] = votes.mode();
  std::cout << "at::mode: " << value.item<int>() << " at " << index.item<int>() << '\n';
}
