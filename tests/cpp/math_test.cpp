#include <gtest/gtest.h>

#include <cmath>

#include "core/base/math/exponential.h"
#include "core/base/math/trigonometric.h"

namespace thops {
namespace {

TEST(PortableMath, TheShortExponentialsHaveTheBitsOfTheWholeOnes) {
  for (int step = 0; step < 87'000; ++step) {
    const float x = -0.001F * static_cast<float>(step);
    ASSERT_EQ(portable::exp_of_gap(x), portable::exp(x)) << x;
    ASSERT_EQ(portable::exp_of_gap(8.0 * x), portable::exp(8.0 * x)) << x;
    ASSERT_EQ(portable::exp2_of_gap(x), portable::exp2(x)) << x;
    ASSERT_EQ(portable::exp2_of_gap(8.0 * x), portable::exp2(8.0 * x)) << x;
  }
  EXPECT_EQ(portable::exp_of_gap(-INFINITY), 0);
  EXPECT_EQ(portable::exp_of_gap(NAN), 0);
  EXPECT_EQ(portable::exp2_of_gap(-INFINITY), 0);
  EXPECT_TRUE(std::isnan(portable::exp2_of_gap(NAN)));
}

TEST(PortableMath, ReducesAnglesOfEveryExponent) {
  for (int exponent = 0; exponent < 1024; ++exponent) {
    for (const double mantissa : {1.0, 1.2345678901234567, 0x1.fffffffffffffp0}) {
      const double x = std::ldexp(mantissa, exponent);
      ASSERT_NEAR(portable::sin(x), std::sin(x), 0x1p-51 * std::abs(std::sin(x))) << x;
      ASSERT_NEAR(portable::cos(x), std::cos(x), 0x1p-51 * std::abs(std::cos(x))) << x;
    }
  }
}

}  // namespace
}  // namespace thops
