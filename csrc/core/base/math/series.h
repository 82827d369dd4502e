// tools/derive_series.py writes this file.
#pragma once

#include "core/base/math/lanes.h"

// clang-format off
namespace thops::portable {

template <class V>
inline constexpr auto kLn2 = by_width<V>(0x1.62e43p-1F, 0x1.62e42fefa39efp-1);
template <class V>
inline constexpr auto kLn2Rest = by_width<V>(-0x1.05c61p-29F, 0x1.abc9e3b39803fp-56);
template <class V>
inline constexpr auto kLog2OfE = by_width<V>(0x1.715476p+0F, 0x1.71547652b82fep+0);
template <class V>
inline constexpr auto kLog2OfERest = by_width<V>(0x1.4ae0cp-26F, 0x1.777d0ffda0d24p-56);
template <class V>
inline constexpr auto kLog10OfE = by_width<V>(0x1.bcb7b2p-2F, 0x1.bcb7b1526e50ep-2);
template <class V>
inline constexpr auto kLog10OfERest = by_width<V>(-0x1.5b235ep-27F, 0x1.95355baaafad3p-57);
template <class V>
inline constexpr auto kLog10Of2 = by_width<V>(0x1.344136p-2F, 0x1.34413509f79ffp-2);
template <class V>
inline constexpr auto kLog10Of2Rest = by_width<V>(-0x1.ec10cp-27F, -0x1.9dc1da994fd21p-59);
template <class V>
inline constexpr auto kRootOfHalf = by_width<V>(0x1.6a09e6p-1F, 0x1.6a09e667f3bcdp-1);
template <class V>
inline constexpr auto kThird = by_width<V>(0x1.555556p-2F, 0x1.5555555555555p-2);
template <class V>
inline constexpr auto kThirdRest = by_width<V>(-0x1.555556p-27F, 0x1.5555555555555p-56);
template <class V>
inline constexpr auto kHalfPi = by_width<V>(0x1.921fb6p+0F, 0x1.921fb54442d18p+0);
template <class V>
inline constexpr auto kHalfPiRest = by_width<V>(-0x1.777a5cp-25F, 0x1.1a62633145c07p-54);
template <class V>
inline constexpr auto kHalfPiLast = by_width<V>(-0x1.ee59dap-50F, -0x1.f1976b7ed8fbcp-110);
template <class V>
inline constexpr auto kTwoOverPi = by_width<V>(0x1.45f306p-1F, 0x1.45f306dc9c883p-1);

// e^x = 1 + x + x^2 P(x).
// The relative errors are 2^-26.1 and 2^-55.5.
template <class V>
THOPS_INLINE V exp_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        0x1.fffffep-2F, 0x1.5554bp-3F, 0x1.555718p-5F, 0x1.12279ep-7F, 0x1.6b7122p-10F});
  } else {
    return polynomial(x, {
        0x1.0000000000005p-1, 0x1.555555555553fp-3, 0x1.5555555552109p-5,
        0x1.11111111177e8p-7, 0x1.6c16c17f30f9bp-10, 0x1.a01a017d83c8ap-13,
        0x1.a019a698be573p-16, 0x1.71de7481d859bp-19, 0x1.28a29a8538a2dp-22,
        0x1.ae8b6cecfcc5ep-26});
  }
}

// 2^x = 1 + x P(x).
// The relative errors are 2^-27.9 and 2^-57.4.
template <class V>
THOPS_INLINE V exp2_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        0x1.62e43p-1F, 0x1.ebfbd6p-3F, 0x1.c6af76p-5F, 0x1.3b3208p-7F, 0x1.5f0b86p-10F,
        0x1.3eb4ccp-13F});
  } else {
    return polynomial(x, {
        0x1.62e42fefa39efp-1, 0x1.ebfbdff82c5a4p-3, 0x1.c6b08d704a127p-5,
        0x1.3b2ab6fba01b2p-7, 0x1.5d87fe78a0012p-10, 0x1.4309130ebe981p-13,
        0x1.ffcbfc5e693fcp-17, 0x1.62bfc7d7dee4fp-20, 0x1.b525354c54397p-24,
        0x1.e61af3c2bd4edp-28, 0x1.e9558cc119e1p-32});
  }
}

// 1 / (1 + x) = 1 + x P(x), to half the precision.
// The relative errors are 2^-14.0 and 2^-29.4.
template <class V>
THOPS_INLINE V reciprocal_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        -0x1.fe9eb2p-1F, 0x1.eb1206p-1F, -0x1.911fep-1F, 0x1.b9015p-2F, -0x1.bebfc4p-4F});
  } else {
    return polynomial(x, {
        -0x1.fffff762a68f1p-1, 0x1.fffe04720187bp-1, -0x1.ffd6c51ad8abbp-1,
        0x1.fe4c99f0c782bp-1, -0x1.f5507b2dc3373p-1, 0x1.d4587502c6badp-1,
        -0x1.85178fc2afb22p-1, 0x1.06647d9991202p-1, -0x1.01c7481e54f4bp-2,
        0x1.3e811f71a3f18p-4, -0x1.6d525d8e029e9p-7});
  }
}

// sinh(r) = r + r x P(x), where x = r^2.
// The relative errors are 2^-34.1 and 2^-61.7.
template <class V>
THOPS_INLINE V sinh_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        0x1.555556p-3F, 0x1.110fep-7F, 0x1.a293c8p-13F});
  } else {
    return polynomial(x, {
        0x1.5555555555559p-3, 0x1.111111110f651p-7, 0x1.a01a01b005d08p-13,
        0x1.71ddf80863f06p-19, 0x1.af5f39db667f7p-26});
  }
}

// cosh(r) = 1 + x P(x), where x = r^2.
// The relative errors are 2^-33.2 and 2^-58.0.
template <class V>
THOPS_INLINE V cosh_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        0x1p-1F, 0x1.5554e4p-5F, 0x1.6d5152p-10F});
  } else {
    return polynomial(x, {
        0x1.000000000000bp-1, 0x1.555555555025ep-5, 0x1.6c16c18540c5fp-10,
        0x1.a01997855b6dfp-16, 0x1.28af83096fa1cp-22});
  }
}

// tanh(r) = r + r x P(x), where x = r^2.
// The relative errors are 2^-27.7 and 2^-56.4.
template <class V>
THOPS_INLINE V tanh_near_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        -0x1.555532p-2F, 0x1.110704p-3F, -0x1.b838ap-5F, 0x1.5211c4p-6F, -0x1.758facp-8F});
  } else {
    return polynomial(x, {
        -0x1.55555555554ffp-2, 0x1.111111110aca3p-3, -0x1.ba1ba1b504c03p-5,
        0x1.664f477a9f98fp-6, -0x1.226e1626bd83p-7, 0x1.d6cf277a1fa3cp-9,
        -0x1.7d689dd82e906p-10, 0x1.3365f3239e115p-11, -0x1.df548e3ab795p-13,
        0x1.438f322d0d8bbp-14, -0x1.0da3a1bc60dadp-16});
  }
}

// tanh(r) = 1 + x P(x), where x = e^(-2 r).
// The relative errors are 2^-25.6 and 2^-57.5.
template <class V>
THOPS_INLINE V tanh_far_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        -0x1.ffffbap+0F, 0x1.ffedc2p+0F, -0x1.fe61e8p+0F, 0x1.eea554p+0F, -0x1.9d648cp+0F,
        0x1.9cf02p-1F});
  } else {
    return polynomial(x, {
        -0x1.fffffffffffebp+0, 0x1.fffffffffe691p+0, -0x1.ffffffff5201p+0,
        0x1.ffffffda2b28p+0, -0x1.fffffb1867952p+0, 0x1.ffff96034fb2p+0,
        -0x1.fff9dae2f757ap+0, 0x1.ffbf3af7f8398p+0, -0x1.fe1175594d9b9p+0,
        0x1.f535cf67c0e75p+0, -0x1.d3da53c00d9dp+0, 0x1.7c6614791c858p+0,
        -0x1.c9869f3fd1bbdp-1, 0x1.21eda995bd412p-2});
  }
}

// ln(1 + x) = x + x^2 P(x).
// The relative errors are 2^-27.8 and 2^-56.7.
template <class V>
THOPS_INLINE V log_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        -0x1.fffff8p-2F, 0x1.55555p-2F, -0x1.000432p-2F, 0x1.99a412p-3F, -0x1.5425b6p-3F,
        0x1.226ee6p-3F, -0x1.0f417p-3F, 0x1.085a66p-3F, -0x1.382b76p-4F});
  } else {
    return polynomial(x, {
        -0x1.0000000000003p-1, 0x1.5555555555518p-2, -0x1.fffffffffdedep-3,
        0x1.99999999a1fe6p-3, -0x1.55555556e2e86p-3, 0x1.2492492216f3ap-3,
        -0x1.fffffef622a8cp-4, 0x1.c71c71ea0b2bap-4, -0x1.9999c92a143c9p-4,
        0x1.745d43373179ep-4, -0x1.5550700bda1d7p-4, 0x1.3b0ae7b861f5ap-4,
        -0x1.24dc9ff15a1e3p-4, 0x1.11d713f53a42bp-4, -0x1.fb66e3188ea3fp-5,
        0x1.cfbf7eddb6da9p-5, -0x1.d187543adf939p-5, 0x1.0b5713afaf7e5p-4,
        -0x1.ead32fa83b77fp-5, 0x1.ab16c99b67438p-6});
  }
}

// atanh(r) = r + r x / 3 + r x^2 P(x), where x = r^2.
// The relative errors are 2^-36.8 and 2^-66.3.
template <class V>
THOPS_INLINE V atanh_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        0x1.999ap-3F, 0x1.24528p-3F, 0x1.dfa10ep-4F});
  } else {
    return polynomial(x, {
        0x1.9999999999b3p-3, 0x1.2492492457d62p-3, 0x1.c71c722d665e1p-4,
        0x1.745ce9e331c8p-4, 0x1.3b1eec1a0960dp-4, 0x1.0f7fe7947b36ep-4,
        0x1.0e42c4dc0101p-4});
  }
}

// sin(r) = r + r x P(x), where x = r^2.
// The relative errors are 2^-27.3 and 2^-56.8.
template <class V>
THOPS_INLINE V sin_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        -0x1.55553ep-3F, 0x1.11049ap-7F, -0x1.986c2cp-13F});
  } else {
    return polynomial(x, {
        -0x1.555555555553cp-3, 0x1.111111110e4f7p-7, -0x1.a01a0199b024fp-13,
        0x1.71de3374ef60bp-19, -0x1.ae5cde430a07ap-26, 0x1.5d24a011fccd3p-33});
  }
}

// cos(r) = 1 + x P(x), where x = r^2.
// The relative errors are 2^-32.1 and 2^-62.6.
template <class V>
THOPS_INLINE V cos_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        -0x1p-1F, 0x1.555546p-5F, -0x1.6c09c2p-10F, 0x1.993cap-16F});
  } else {
    return polynomial(x, {
        -0x1p-1, 0x1.555555555554p-5, -0x1.6c16c16c1395ap-10,
        0x1.a01a019a6f15ep-16, -0x1.27e4f67847b94p-22, 0x1.1ee8e54511ec8p-29,
        -0x1.8f2bac6e831b2p-37});
  }
}

// asin(r) = r + r x P(x), where x = r^2.
// The relative errors are 2^-27.6 and 2^-55.9.
template <class V>
THOPS_INLINE V asin_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        0x1.5555c8p-3F, 0x1.330206p-4F, 0x1.747b72p-5F, 0x1.8c415ap-6F, 0x1.5959aap-5F});
  } else {
    return polynomial(x, {
        0x1.555555555539p-3, 0x1.333333336e7fp-4, 0x1.6db6db427c348p-5,
        0x1.f1c72c3840966p-6, 0x1.6e89f453469fbp-6, 0x1.1c6be075ef6cbp-6,
        0x1.c6fdd9de73b59p-7, 0x1.8ec25b41e5b4ap-7, 0x1.abd4da399a3d5p-8,
        0x1.3ff0e744716d5p-6, -0x1.09cd4702157c6p-6, 0x1.056b6bbf074f8p-5});
  }
}

// atan(r) = r + r x P(x), where x = r^2.
// The relative errors are 2^-28.5 and 2^-57.6.
template <class V>
THOPS_INLINE V atan_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        -0x1.55553ep-2F, 0x1.9991eap-3F, -0x1.2420fap-3F, 0x1.c092dcp-4F, -0x1.5820e8p-4F,
        0x1.da89d2p-5F, -0x1.fe56fap-6F, 0x1.6527a6p-7F, -0x1.d5546ap-10F});
  } else {
    return polynomial(x, {
        -0x1.5555555555525p-2, 0x1.99999999954bap-3, -0x1.249249237c77cp-3,
        0x1.c71c717f3f074p-4, -0x1.745d11a5aa1d1p-4, 0x1.3b13663daa70ap-4,
        -0x1.110e4e71ee687p-4, 0x1.e1bb887ac672ap-5, -0x1.ae5df57f549b9p-5,
        0x1.82d94492e39bcp-5, -0x1.59a00ef3cea22p-5, 0x1.2c26a977f6fd5p-5,
        -0x1.e9e2816268c9cp-6, 0x1.6820c547e7f8ep-6, -0x1.c75c82e2651e8p-7,
        0x1.d7725aafb3148p-8, -0x1.79f25db97593dp-9, 0x1.b3983a78b6357p-11,
        -0x1.3ee27f2e666bbp-13, 0x1.bb69a1adce1e9p-17});
  }
}

// erf(r) = r + r P(x), where x = r^2.
// The relative errors are 2^-29.3 and 2^-56.0.
template <class V>
THOPS_INLINE V erf_near_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        0x1.06eba8p-3F, -0x1.81273ep-2F, 0x1.ce2cf2p-4F, -0x1.b7f88cp-6F, 0x1.54017p-8F,
        -0x1.a3d7ecp-11F, 0x1.4916f2p-14F});
  } else {
    return polynomial(x, {
        0x1.06eba8214db68p-3, -0x1.812746b0379b2p-2, 0x1.ce2f21a0408cfp-4,
        -0x1.b82ce311edfd3p-6, 0x1.565bccf7e097bp-8, -0x1.c02db0144c896p-11,
        0x1.f9a2b74d41c64p-14, -0x1.f4ca1fcfb333ap-17, 0x1.b97e3f4e3aa65p-20,
        -0x1.5bfe588503922p-23, 0x1.d6e311c62d1fp-27, -0x1.ab1369716ec8bp-31});
  }
}

// erf(r) = 1 - P(x)^4, where x = r - 1.5.
// The relative errors are 2^-26.7 and 2^-57.1.
template <class V>
THOPS_INLINE V erf_far_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        0x1.b75f8p-2F, -0x1.816af4p-2F, 0x1.1bf996p-4F, 0x1.0de646p-5F, -0x1.997ee6p-7F,
        -0x1.9ae8c2p-10F, 0x1.44cd6ap-10F, -0x1.6e3b9ap-14F, -0x1.7cbc3ap-16F});
  } else {
    return polynomial(x, {
        0x1.b75f7f049192cp-2, -0x1.816b095d576bep-2, 0x1.1bf9c0fed9e9ap-4,
        0x1.0df534be4b256p-5, -0x1.9976857bc1133p-7, -0x1.a4b7eb868baa8p-10,
        0x1.4767193f10ee1p-10, -0x1.c054a434f0216p-16, -0x1.37d33d79bb7d5p-14,
        0x1.184a587ba302ap-17, 0x1.751bde304af9ep-19, -0x1.1583c5e65edebp-21,
        -0x1.6d2ebf96ecd51p-24, 0x1.8ec5072af52b7p-26, 0x1.4cfa00bf0a8c2p-29,
        -0x1.18f7bb9605302p-30, -0x1.85282617ab59dp-35, 0x1.e217c01505327p-35,
        -0x1.50bb9edf36cdbp-37, 0x1.a6e8a1603afa6p-41, -0x1.a66b632acaf35p-46});
  }
}

// erfc(r) = e^(-r^2) t P(x), where t = 2 / (2 + r) and x = t - 0.5.
// The relative errors are 2^-25.8 and 2^-55.8.
template <class V>
THOPS_INLINE V erfc_series(V x) {
  if constexpr (kIsSingle<V>) {
    return polynomial(x, {
        0x1.058672p-1F, 0x1.5fd388p-1F, 0x1.1e2dc2p-1F, 0x1.2a86d6p-3F, -0x1.604f6p-3F,
        -0x1.a83ec4p-4F, 0x1.907d56p-4F, 0x1.b240fap-5F, -0x1.31f3f4p-4F, -0x1.7c392ep-7F,
        0x1.13d294p-5F});
  } else {
    return polynomial(x, {
        0x1.058671b52c776p-1, 0x1.5fd386754eff9p-1, 0x1.1e2deea6b1108p-1,
        0x1.2a88e6107d1dbp-3, -0x1.606e4155100dfp-3, -0x1.a89eaff813802p-4,
        0x1.9517bb5d246acp-4, 0x1.b6fbf96247ce2p-5, -0x1.5ba434818a29fp-4,
        -0x1.2053ed227a93p-7, 0x1.2ef9b868ed387p-4, -0x1.1e7741ca57defp-5,
        -0x1.6bf05d2ef5512p-5, 0x1.0e7ef2043506ep-4, -0x1.3172a2dfc3703p-7,
        -0x1.e9aa4563abe63p-5, 0x1.10768c711c981p-4, 0x1.1ec0d9bfc98dp-12,
        -0x1.4a9744cd1fffdp-4, 0x1.585d225c5d03bp-4, 0x1.7f12983fe760ap-6,
        -0x1.e28a0afd459a2p-4, 0x1.a96131a65f9c4p-5, 0x1.01cebe47e6b1ap-4,
        -0x1.9cd1ee2e2ef7bp-5});
  }
}

// The bits of 2 / pi. Word 0 is its integer part.
THOPS_INLINE uint64_t word_of_two_over_pi(int number) {
  static constexpr uint64_t kWords[] = {
      0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
      0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
      0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
      0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
      0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
  return kWords[number];
}

}  // namespace thops::portable
// clang-format on
