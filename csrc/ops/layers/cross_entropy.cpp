// One program gives each sample's loss and its share of the mean, and another adds those up.
#include <ATen/OpMathType.h>

#include "ops/layers/common.h"
#include "ops/support/checks.h"
#include "ops/support/registration.h"
#include "thops/layers.h"

namespace thops {

using at::Tensor;

namespace ops {
namespace {

constexpr const char* kLossName = "cross_entropy";

// All reductions share one round, so the logits are read once however many classes there are. The
// smoothing is measured from the target's logit for that reason, and not from the peak.
std::string steps_for_classes(bool is_weighted, bool is_smoothed) {
  const std::string weighted = is_weighted ? " * weight" : "";
  std::string steps =
      "counts = int64(target) != ignored; label = where(counts, int64(target), 0);"
      "own = take(x, label); peak = detach(amax(x)); rest = log1p(excess(x)) + (peak - peak);";
  steps += is_weighted ? "share = take(weight, label);" : "share = 1;";
  steps += "loss = ((peak - own) + rest) * share;";
  if (is_smoothed) {
    steps += "center = detach(where(isfinite(own), own, 0)); all = ";
    steps += is_weighted ? "mean(weight);" : "1;";
    steps += "spread = mean((center - x)" + weighted + ") + ((peak - center) + rest) * all;" +
             "loss = where(smoothing == 1, 0, loss * (1 - smoothing)) + spread * smoothing;";
  }
  return steps + "loss = where(counts, loss, 0); share = where(counts, share, 0);";
}

std::string steps_for_probabilities(bool is_weighted, bool is_smoothed) {
  std::string steps = "share = 1; chances = target";
  if (is_smoothed) steps += " * (1 - smoothing) + smoothing / float64(length(x))";
  return steps + "; loss = sum(-log_softmax(x) * chances" + (is_weighted ? " * weight);" : ");");
}

Tensor cross_entropy_compute(const Tensor& self, const Tensor& target,
                             const std::optional<Tensor>& weight, std::string_view reduction,
                             int64_t ignore_index, double label_smoothing) {
  check_floats(kLossName, "input", self.scalar_type());
  check_beside(kLossName, "target", target, self);
  TORCH_CHECK_VALUE(reduction == "mean" || reduction == "sum" || reduction == "none",
                    "thops::cross_entropy(): reduction is '", reduction,
                    "', but must be 'mean', 'sum' or 'none'");
  TORCH_CHECK(label_smoothing >= 0 && label_smoothing <= 1,
              "thops::cross_entropy(): label_smoothing is ", label_smoothing,
              ", but must be from 0 to 1");
  TORCH_CHECK(self.dim() > 0,
              "thops::cross_entropy(): input has no dims, but needs one for the classes");
  const int64_t class_dim = self.dim() == 1 ? 0 : 1;
  const SliceDims dims = SliceDims::of(kLossName, class_dim, self.dim());
  const c10::SymDimVector samples = dims.reduce(self.sym_sizes(), /*keepdim=*/false);
  const c10::SymInt classes = self.sym_size(class_dim);

  const DType target_type = real_dtype(kLossName, target.scalar_type(), "target has dtype");
  const bool has_classes = !is_floating(target_type);
  TORCH_CHECK(target_type != DType::Bool,
              "thops::cross_entropy(): target has dtype Bool, but must have integers or floats");
  // As in torch, a lone sample's class may come as a list of one.
  const bool is_lone =
      self.dim() == 1 && target.dim() == 1 && has_classes && target.sym_size(0) == 1;
  const c10::SymIntArrayRef wanted = has_classes ? samples : self.sym_sizes();
  TORCH_CHECK_VALUE(is_lone || target.sym_sizes() == wanted, "thops::cross_entropy(): target has ",
                    has_classes ? "classes" : "probabilities", " of shape ", target.sym_sizes(),
                    ", but must have shape ", wanted, " for an input of shape ", self.sym_sizes());
  TORCH_CHECK(has_classes || ignore_index < 0, "thops::cross_entropy(): ignore_index is ",
              ignore_index, ", but there is none for a target of probabilities");
  TORCH_CHECK_INDEX(
      !has_classes || TORCH_GUARD_OR_TRUE(classes.sym_ne(0)) || target.sym_numel() == 0,
      "thops::cross_entropy(): input has no classes, but the targets need some");

  FusedArguments arguments = {{self},
                              {has_classes && !is_lone ? target.unsqueeze(class_dim) : target},
                              {{}, ignore_index},
                              {{}, label_smoothing}};
  const bool is_weighted = is_given(weight);
  if (is_weighted) {
    check_floats(kLossName, "weight", weight->scalar_type());
    check_beside(kLossName, "weight", *weight, self);
    TORCH_CHECK(weight->dim() == 1 && weight->sym_size(0) == classes,
                "thops::cross_entropy(): weight has shape ", weight->sym_sizes(),
                ", but must have one number for each of the ", classes, " classes");
    arguments.push_back({*weight});
    for (int64_t dim = 2; dim < self.dim(); ++dim)
      arguments.back().tensor = arguments.back().tensor.unsqueeze(-1);
  }

  const at::ScalarType dtype =
      has_classes ? self.scalar_type() : at::promoteTypes(self.scalar_type(), target.scalar_type());
  const std::string cast = name_in_programs(dtype);
  const std::string wide = name_in_programs(at::toOpMathType(dtype));
  std::string text = "x, target, ignored, smoothing";
  text += is_weighted ? ", weight -> " : " -> ";
  text +=
      (has_classes ? steps_for_classes : steps_for_probabilities)(is_weighted, label_smoothing > 0);
  text += (reduction == "none" ? cast : wide) + "(loss)";
  if (reduction == "mean") text += ", " + wide + "(share)";
  std::vector<Tensor> each;
  try {
    each = call_slices(text, arguments, {self.sym_sizes(), dims.from_last});
  } catch (const c10::IndexError& error) {
    C10_THROW_ERROR(IndexError, c10::str("thops::cross_entropy(): a target",
                                         error.msg().substr(error.msg().find(" is ")),
                                         ", or the ignore_index ", ignore_index));
  }
  if (reduction == "none") return each[0].squeeze(class_dim);

  const Domain all{each[0].sym_sizes(),
                   SliceDims::of(kLossName, std::nullopt, self.dim()).from_last};
  const std::string total = reduction == "sum"
                                ? "loss -> " + cast + "(total(loss))"
                                : "loss, share -> " + cast + "(total(loss) / total(share))";
  return squeezed_to(dispatch_slices({total, each, {}, {}, all})[0], {});
}

constexpr Operator<cross_entropy_compute> kCrossEntropy(
    "cross_entropy(Tensor self, Tensor target, Tensor? weight=None, str reduction='mean', "
    "int ignore_index=-100, float label_smoothing=0.0) -> Tensor");

}  // namespace

TORCH_LIBRARY_FRAGMENT(thops, library) {
  kCrossEntropy.define_composite(library);
}

}  // namespace ops

Tensor cross_entropy(const Tensor& self, const Tensor& target, const std::optional<Tensor>& weight,
                     std::string_view reduction, int64_t ignore_index, double label_smoothing) {
  return ops::kCrossEntropy(self, target, weight, reduction, ignore_index, label_smoothing);
}

}  // namespace thops
