#include "bindings/convert.hpp"

#ifdef _M_X64
#include <intrin.h>
#endif

namespace {

// Asked of the baseline module before the AVX2 one is loaded.
bool runs_avx2() {
#if defined(_M_X64)
  int features[4], extended[4];
  __cpuid(features, 1);
  __cpuidex(extended, 7, 0);
  const bool saved_by_system = (features[2] >> 27 & 1) && (_xgetbv(0) & 6) == 6;
  return saved_by_system && (features[2] >> 12 & 1) && (extended[1] >> 5 & 1) && (extended[1] >> 8 & 1);
#elif defined(__x86_64__)
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
#else
  return false;
#endif
}

}  // namespace

PYBIND11_MODULE(UNBRAID_MODULE, module) {
  module.def("runs_avx2", runs_avx2);
  for (const auto define : unbraid::bindings::Section::all()) define(module);
}
