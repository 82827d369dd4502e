// The released C++ API, as programs use it. A change that stops this file compiling breaks them.
#include <ATen/ATen.h>
#include <gtest/gtest.h>

#include "thops/accelerate.h"
#include "thops/api.h"
#include "thops/config.h"
#include "thops/filters.h"
#include "thops/folds.h"
#include "thops/fusion.h"
#include "thops/hashing.h"
#include "thops/layout.h"
#include "thops/order_statistics.h"
#include "thops/thops.h"
#include "thops/tuning.h"

namespace {

using at::Tensor;
using In = const Tensor&;
using Pair = std::tuple<Tensor, Tensor>;
using Dims = at::OptionalIntArrayRef;
using MaybeDim = std::optional<int64_t>;
using Numbers = at::ArrayRef<double>;
using Text = std::string_view;
using Window = const thops::Window&;
using Outside = const thops::Outside&;
using Named = const thops::NamedTensors&;

// Compiles only if each name has an overload of exactly this type.
template <class Signature>
void declared(std::initializer_list<Signature*> functions) {
  for (Signature* function : functions) EXPECT_NE(function, nullptr);
}

TEST(Released, Declarations) {
  using namespace thops;
  declared<bool(bool)>({set_accelerated});
  declared<bool()>({is_accelerated, has_cuda});
  declared<std::string()>({show_config, show_tuning});

  declared<Tensor(In, Dims, bool, std::optional<at::ScalarType>)>({thops::sum, thops::mean});
  declared<Tensor(In, Dims, const std::optional<at::Scalar>&, bool)>({thops::var, thops::std});
  declared<Tensor(In, at::IntArrayRef, bool)>({thops::logsumexp});
  declared<Tensor(In)>({thops::min, thops::max, thops::median, thops::nanmedian});
  declared<Pair(In, int64_t, bool)>({thops::min, thops::max, mode, median, nanmedian});
  declared<Tensor(In, MaybeDim, bool)>({argmin, argmax});
  declared<std::tuple<Tensor, Tensor, Tensor>(In, int64_t, bool, bool)>({mode_counts});
  declared<Pair(In, int64_t, int64_t, bool)>({kthvalue});
  declared<Pair(In, int64_t, int64_t, bool, bool)>({topk});
  declared<Tensor(In, double, MaybeDim, bool, Text)>({quantile, nanquantile});
  declared<Tensor(In, Numbers, MaybeDim, bool, Text)>({quantile, nanquantile});
  declared<Tensor(In, In, MaybeDim, bool, Text)>({quantile, nanquantile});

  declared<Tensor(In, const std::optional<thops::Window>&, Numbers, ::Outside)>({gaussian_filter});
  declared<Tensor(In, ::Window, ::Outside)>({box_filter, min_filter, max_filter});
  declared<Tensor(In, In, ::Outside)>({correlate});
  declared<Tensor(In, at::TensorList, ::Outside)>({separable_filter});
  declared<Tensor(In, int64_t, int64_t, ::Outside)>({sobel});
  declared<Tensor(In, int64_t, ::Outside)>({laplacian});
  declared<Tensor(In, ::Window, ::Outside, bool)>({median_filter});
  declared<Tensor(In, ::Window, int64_t, ::Outside, bool)>({rank_filter});
  declared<Tensor(In, ::Window, double, Numbers, ::Outside)>({bilateral_filter});

  declared<Tensor(In, int64_t, int64_t)>({transpose});
  declared<Tensor(In, at::IntArrayRef)>({permute});
  declared<In(In, In, int64_t, int64_t)>({transpose_out});
  declared<In(In, In, at::IntArrayRef)>({permute_out});
  declared<Tensor(In, MaybeDim, const Blake3Options&)>({blake3});
  declared<std::string(In)>({fingerprint});
  declared<std::string(Named)>({fingerprint});
  declared<std::vector<std::string>(Named, Named)>({differences});
  declared<std::vector<Tensor>(Text, at::TensorList, at::ArrayRef<at::Scalar>,
                               const FusedOptions&)>({fused});

  declared<std::vector<Ranking>(const TuneOptions&)>({tune});
  declared<std::vector<TuningCase>(const TuningFilter&)>({tuning_cases});
  declared<Ranking(const TuningCase&, double, bool)>({tune_case});
  declared<void()>({reload_tuning});
}

// A new overload could make any of these ambiguous, or take it over.
TEST(Released, DefaultsAndConversions) {
  const Tensor x = at::arange(12, at::kDouble).view({3, 4});
  const auto first = [](const auto& results) { return std::get<0>(results); };
  const auto same = [](In actual, In expected) { EXPECT_TRUE(at::allclose(actual, expected)); };
  same(thops::sum(x), x.sum());
  same(thops::mean(x, {0, 1}), x.mean());
  same(thops::var(x, 1), x.var(at::IntArrayRef(1)));
  same(thops::std(x), x.std());
  same(thops::logsumexp(x, 1), x.logsumexp(1));
  same(first(thops::min(x, 1)), first(x.min(1)));
  same(first(thops::max(x, 0)), first(x.max(0)));
  same(thops::argmin(x), x.argmin());
  same(thops::argmin(x, {}), x.argmin());
  same(thops::argmax(x, 1), x.argmax(1));
  same(thops::argmax(x, std::nullopt, true), x.argmax(std::nullopt, true));
  same(first(thops::mode(x)), first(x.mode()));
  same(first(thops::mode_counts(x)), first(x.mode()));
  same(first(thops::median(x, 0)), first(x.median(0)));
  same(first(thops::nanmedian(x, -1)), first(x.median(-1)));
  same(first(thops::kthvalue(x, 2)), first(x.kthvalue(2)));
  same(first(thops::topk(x, 2)), first(x.topk(2)));
  same(thops::quantile(x, 0.3), x.quantile(0.3));
  same(thops::quantile(x, 0.3, {}), x.quantile(0.3));
  same(thops::quantile(x, 0.3, 1), x.quantile(0.3, 1));
  same(thops::nanquantile(x, {0.3, 0.5}, 0)[0], x.quantile(0.3, 0));
  same(thops::nanquantile(x, x[0][1]), x.max());

  const Tensor blurred = thops::gaussian_filter(x, 9, 1.0, {.border = "reflect", .value = 0});
  same(thops::gaussian_filter(x, std::nullopt, {1.0, 1.0}), blurred);
  same(thops::gaussian_filter(x, {{9, 9}}, 1), blurred);
  same(thops::gaussian_filter(x, std::vector<int64_t>{9, 9}, std::vector{1.0}), blurred);
  same(thops::bilateral_filter(x.unsqueeze(0), 9, 1e9, 1)[0], blurred);
  same(thops::box_filter(x, {1, 3}), thops::correlate(x, at::ones({3}, x.options()) / 3));
  same(thops::separable_filter(x, {at::ones({1})}), x);
  same(thops::sobel(x, -1), thops::sobel(x, 1, 2, {"reflect", 0}));
  same(thops::laplacian(x), thops::laplacian(x, 2));
  same(thops::median_filter(x, 3), thops::rank_filter(x, {3, 3}, 4));
  same(thops::min_filter(x, at::IntArrayRef{3}), -thops::max_filter(-x, {3}));
  EXPECT_EQ(thops::Window(3).sizes(), (at::IntArrayRef{3, 3}));

  same(thops::blake3(x), thops::blake3(x, {}, {.key = {}, .context = {}, .length = 32}));
  same(thops::fused("a -> a", {x})[0], x);
  same(thops::fused("k, a -> a * k", {x}, {2}, {.contract = true, .number_positions = {0}})[0],
       x * 2);
}

TEST(Released, TuningStructsAndTheGuard) {
  const thops::TuningFilter filter{
      .devices = {at::kCPU}, .kernels = {"transpose"}, .element_bytes = {4}, .sizes = {"small"}};
  size_t finished = 0;
  const auto rankings = thops::tune(
      {.filter = filter,
       .seconds = 0.05,
       .save = false,
       .progress = [&](const thops::Ranking&, size_t done, size_t) { finished = done; }});
  ASSERT_EQ(finished, 1U);
  const thops::TuningCase subject{
      .device = at::kCPU, .kernel = "transpose", .element_bytes = 4, .size = "small"};
  const thops::Timing timing{.configuration = "", .microseconds = 1};
  const thops::Ranking copy{.subject = subject,
                            .device_name = rankings[0].device_name,
                            .valid_configurations = rankings[0].valid_configurations,
                            .timings = {timing}};
  EXPECT_EQ(copy.subject.kernel, thops::tuning_cases(filter)[0].kernel);
  EXPECT_GT(thops::tuning_cases().size(), 1U);
  {
    const thops::AccelerateGuard on;
    const thops::AccelerateGuard off(false);
    EXPECT_FALSE(thops::is_accelerated());
  }
  EXPECT_FALSE(thops::is_accelerated());
}

}  // namespace
