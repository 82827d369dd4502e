// Turns a linear filter, or the gradient of its weights, into a device's problem.
#include <c10/util/accumulate.h>

#include <algorithm>
#include <numeric>

#include "core/filters/linear.h"
#include "core/filters/long_window.h"
#include "core/filters/samples.h"
#include "ops/filters/linear.h"
#include "ops/support/checks.h"
#include "ops/support/dense.h"
#include "ops/support/device.h"
#include "ops/tuning/tables.h"
#include "thops/folds.h"

namespace thops::ops {
namespace {

using at::Tensor;

constexpr char kLinearName[] = "_linear_filter";

// The edges of an adjoint cost a whole window per pixel, so larger ones go a dim at a time.
constexpr int64_t kMaxJointAdjointWindow = 1024;

// A mean of integers must round as the exact one does, ties included.
bool works_in_double(const LinearFilter& filter, const Tensor& input, at::ScalarType result_dtype) {
  const double largest_sum = std::ldexp(filter.divisor, 8 * static_cast<int>(input.element_size()));
  return work_dtype(input.scalar_type()) == at::kDouble ||
         work_dtype(result_dtype) == at::kDouble ||
         (!input.is_floating_point() && largest_sum > 0x1p23);
}

Hazards::Kind hazards_of(const LinearFilter& filter, const Tensor& input, const Tensor& result) {
  if (!result.is_floating_point() || !input.is_floating_point()) return Hazards::Kind::None;
  if (!filter.weights.empty() && !filter.is_dense) return Hazards::Kind::HugeOrNotFinite;
  if (input.scalar_type() == at::kHalf) return Hazards::Kind::None;
  if (!filter.weights.empty()) return Hazards::Kind::Huge;
  // Weights that average, as a Gaussian's do, keep every sum within the range of the input.
  const auto add_size = [](double total, double weight) { return total + std::abs(weight); };
  const double total = std::accumulate(filter.numbers.begin(), filter.numbers.end(), 0.0, add_size);
  const double lists = filter.is_dense ? 1 : static_cast<double>(filter.window.size());
  return total < lists + 0.01 ? Hazards::Kind::None : Hazards::Kind::Huge;
}

// The axes along which a box filter is long.
AxisSet long_box_axes(const LinearFilter& filter) {
  const auto is_one = [](double weight) { return weight == 1; };
  if (filter.is_dense || !filter.weights.empty() || !std::ranges::all_of(filter.numbers, is_one))
    return 0;
  AxisSet axes = 0;
  for (size_t dim = 0; dim < filter.window.size(); ++dim) {
    if (LongWindow::is_long(static_cast<int>(filter.window[dim])))
      axes |= 1U << (kAxes - filter.window.size() + dim);
  }
  return axes;
}

// Keeps the weights of a problem alive, in the working type, and flipped for an adjoint.
class WeightStore {
 public:
  WeightStore(const LinearFilter& filter, const Sizes& window, LinearProblem& problem) {
    const size_t lists = filter.is_dense ? 1 : window.size();
    const size_t width = problem.works_in_double ? sizeof(double) : sizeof(float);
    const bool is_inline = filter.numbers.size() * width <= LinearProblem::kInlineBytes;
    if (!is_inline) numbers_.resize(filter.numbers.size());
    std::byte* const memory =
        is_inline ? problem.inline_weights : reinterpret_cast<std::byte*>(numbers_.data());
    problem.weights_are_on_host = filter.weights.empty();
    for (size_t list = 0, start = 0; list < lists; ++list) {
      const size_t axis = filter.is_dense ? 0 : kAxes - lists + list;
      const int64_t count = filter.is_dense ? c10::multiply_integers(window) : window[list];
      // A long box goes an axis at a time on some paths, where a window of 1 would cost a copy.
      if (count > 1 || problem.long_box == 0) problem.summing |= 1U << axis;
      if (!problem.weights_are_on_host) {
        const Tensor flat =
            filter.weights[list].to(problem.works_in_double ? at::kDouble : at::kFloat).flatten();
        tensors_.push_back((filter.is_adjoint ? flat.flip(0) : flat).resolve_neg().contiguous());
        problem.weights[axis] = {tensors_.back().const_data_ptr(), 0, count};
        continue;
      }
      with_work_type(problem.works_in_double, [&](auto work) {
        for (int64_t i = 0; i < count; ++i) {
          work = filter.numbers[start + (filter.is_adjoint ? count - 1 - i : i)];
          std::memcpy(memory + (start + i) * width, &work, sizeof work);
        }
      });
      problem.weights[axis] = {is_inline ? nullptr : memory + start * width,
                               static_cast<int>(start * width), count};
      start += count;
    }
  }

 private:
  Tensors tensors_;
  std::vector<double> numbers_;
};

Tensor adjoint_by_dims(const LinearFilter& filter, const Sizes& window, Tensor image,
                       at::ScalarType dtype) {
  const bool is_long_box = long_box_axes(filter) != 0;
  auto numbers = filter.numbers.begin();
  for (size_t dim = 0; dim < window.size(); ++dim) {
    LinearFilter part{.window = Sizes(window.size() - dim, 1),
                      .is_dense = !is_long_box,
                      .divisor = dim == 0 ? filter.divisor : 1,
                      .border = filter.border,
                      .is_adjoint = true};
    part.window[0] = window[dim];
    part.origin.resize(part.window.size());
    if (!filter.origin.empty()) part.origin[0] = filter.origin[dim];
    if (is_long_box) {
      part.numbers.assign(c10::sum_integers(part.window), 1);
    } else if (filter.weights.empty()) {
      part.numbers.assign(numbers, numbers + window[dim]);
      numbers += window[dim];
    } else {
      part.weights = {filter.weights[dim].reshape(part.window)};
    }
    image = run_linear_filter(part, image, dtype);
  }
  return image;
}

LinearProblem problem_for(const LinearFilter& filter, const PlannedFilter& planned,
                          const Tensor& result) {
  const Tensor& input = planned.input;
  LinearProblem problem{};
  static_cast<NumberImages&>(problem) = {planned.stencil,
                                         input.const_data_ptr(),
                                         result.mutable_data_ptr(),
                                         number_dtype(kLinearName, input),
                                         number_dtype(kLinearName, result),
                                         works_in_double(filter, input, result.scalar_type()),
                                         filter.value};
  problem.tuning = &tuning_table(input.device());
  problem.is_dense = filter.is_dense;
  problem.is_adjoint = filter.is_adjoint;
  problem.divisor = filter.divisor;
  return problem;
}

// Returns false, and does nothing, for a filter that has to go a sample at a time.
bool filter_all_samples(const LinearFilter& filter, const Sizes& window, const Tensor& input,
                        const Tensor& result) {
  const Border border = parse_border(kLinearName, filter.border);
  const PlannedFilter first = plan_filter(input[0], window, border, filter.origin);
  if (filter.is_adjoint || !SamplesProblem::takes(first.stencil)) return false;
  if (first.input.const_data_ptr() != input.const_data_ptr())
    return filter_all_samples(filter, window, dense(input), result);
  SamplesProblem problem{problem_for(filter, first, result), input.size(0), input.stride(0)};
  // The CPU's kernels then treat them as the numbers of any other Gaussian.
  problem.weights_are_on_host = input.is_cpu();
  Tensors weights;
  for (size_t dim = 0; dim < window.size(); ++dim) {
    const size_t axis = kAxes - window.size() + dim;
    weights.push_back(filter.weights[dim]
                          .to(problem.works_in_double ? at::kDouble : at::kFloat)
                          .resolve_neg()
                          .contiguous());
    problem.weights[axis] = {weights.back().const_data_ptr(), 0, window[dim]};
    problem.summing |= 1U << axis;
  }
  run_kernel(input.device(), problem);
  return true;
}

LinearFilter with_footprint_read(LinearFilter filter, const Sizes& window) {
  const Tensor mask = footprint_mask("box_filter", filter.weights[0], window);
  const auto* bytes = static_cast<const uint8_t*>(mask.const_data_ptr());
  filter.numbers.resize(mask.numel());
  std::transform(bytes, bytes + mask.numel(), filter.numbers.begin(),
                 [](uint8_t byte) { return byte != 0; });
  filter.weights.clear();
  filter.window = window;
  filter.is_footprint = false;
  return filter;
}

}  // namespace

c10::SymDimVector weight_window(const char* op, const Tensor& input, const LinearFilter& filter) {
  const Tensors& weights = filter.weights;
  TORCH_CHECK(!weights.empty() && weights.size() <= (filter.is_dense ? 1 : kAxes), "thops::", op,
              "(): there are ", weights.size(),
              " weights, but must be one for each of 1 to 3 dims");
  const int batch_dims = filter.is_per_sample();
  c10::SymDimVector window;
  for (const Tensor& weight : weights) {
    real_dtype(op, weight.scalar_type(), "a weight has dtype");
    if (!filter.is_footprint) check_beside(op, "a weight", weight, input);
    TORCH_CHECK(filter.is_dense || weight.dim() == 1 + batch_dims, "thops::", op,
                "(): a weight has shape ", weight.sym_sizes(), ", but must have one dim");
    TORCH_CHECK(batch_dims == 0 ||
                    (input.dim() > std::ssize(weights) && weight.sym_size(0) == input.sym_size(0)),
                "thops::", op, "(): a weight must have a row for each sample");
    window.append(weight.sym_sizes().begin() + batch_dims, weight.sym_sizes().end());
  }
  return window;
}

Tensor run_linear_filter(const LinearFilter& filter, const Tensor& input,
                         at::ScalarType result_dtype) {
  number_dtype(kLinearName, input);
  const Border border = parse_border(kLinearName, filter.border);
  Tensor result = empty_on_device_of(input, input.sym_sizes(), result_dtype);
  number_dtype(kLinearName, result);
  if (input.is_meta() || input.numel() == 0) return result;

  const bool is_double = works_in_double(filter, input, result_dtype);
  const Sizes window =
      filter.weights.empty()
          ? filter.window
          : checked_window(kLinearName, input, weight_window(kLinearName, input, filter));
  check_window(kLinearName, input, window);
  check_origin(kLinearName, filter.origin, window);
  if (filter.is_footprint && !filter.weights.empty()) {
    result.reset();
    return run_linear_filter(with_footprint_read(filter, window), input, result_dtype);
  }
  if (filter.is_per_sample()) {
    if (filter_all_samples(filter, window, input, result)) return result;
    for (int64_t i = 0; i < input.size(0); ++i)
      result[i].copy_(run_linear_filter(filter.of_sample(i), input[i], result_dtype));
    return result;
  }
  const int64_t count = c10::multiply_integers(window);
  TORCH_CHECK(!filter.weights.empty() || std::ssize(filter.numbers) ==
                                             (filter.is_dense ? count : c10::sum_integers(window)),
              "thops::", kLinearName, "(): ", filter.numbers.size(),
              " numbers do not fill the window");
  TORCH_CHECK(!filter.is_adjoint || result_dtype == (is_double ? at::kDouble : at::kFloat),
              "thops::", kLinearName, "(): an adjoint's dtype must be the working type");
  const AxisSet long_box = long_box_axes(filter);
  const bool is_large = long_box != 0 ? count > std::ranges::max(window)
                                      : window.size() > 1 && count > kMaxJointAdjointWindow;
  if (filter.is_adjoint && !filter.is_dense && is_large) {
    result.reset();
    return adjoint_by_dims(filter, window, input, result_dtype);
  }

  const PlannedFilter planned = plan_filter(input, window, border, filter.origin);
  LinearProblem problem = problem_for(filter, planned, result);
  problem.long_box = long_box;
  problem.hazards.kind = hazards_of(filter, input, result);
  for (Axis& axis : problem.stencil.axes)
    axis.before = filter.is_adjoint ? axis.after() : axis.before;
  const WeightStore weights(filter, window, problem);
  run_kernel(input.device(), problem);
  return result;
}

Tensor run_weight_gradient(const Tensor& input, const Tensor& grad, c10::SymIntArrayRef size,
                           std::string_view border, double value, at::IntArrayRef origin) {
  constexpr char kName[] = "_weight_gradient";
  constexpr int kLanes = WeightGradientProblem::kLanes;
  const at::ScalarType dtype = work_dtype(grad.scalar_type());
  if (input.is_meta()) return empty_on_device_of(input, size, dtype);
  const Sizes window = checked_window(kName, input, size);
  TORCH_CHECK(input.sizes() == grad.sizes() && input.device() == grad.device(), "thops::", kName,
              "(): grad must have the input's shape and device");
  if (input.numel() == 0) return empty_on_device_of(input, size, dtype).zero_();

  const auto [source, stencil] =
      plan_filter(input.to(dtype), window, parse_border(kName, border), origin);
  const Tensor grads = grad.to(dtype).contiguous();
  // Long enough that the partial sums take a quarter of an image.
  const int64_t per_group = std::max<int64_t>(128, 4 * stencil.window_count());
  const int64_t per_row = ceil_div(input.size(-1), kLanes);
  const int64_t groups = ceil_div(input.numel() / input.size(-1) * per_row, per_group);
  c10::SymDimVector shape(size.begin(), size.end());
  shape.emplace_back(groups * kLanes);
  const Tensor partials = empty_on_device_of(input, shape, dtype);
  const WeightGradientProblem problem{stencil,
                                      dtype == at::kDouble,
                                      source.const_data_ptr(),
                                      grads.const_data_ptr(),
                                      partials.mutable_data_ptr(),
                                      per_row,
                                      per_group,
                                      groups,
                                      value};
  run_kernel(input.device(), problem);
  return thops::sum(partials, -1);
}

}  // namespace thops::ops
