// Eight lanes compared with a threshold, as a bit mask. Eigen has no portable way to get one.
#pragma once

#include <cstdint>

#if defined(__SSE2__) || defined(_M_X64)
#include <immintrin.h>
#endif
#ifdef _MSC_VER
#include <intrin.h>
#endif

namespace unbraid {

constexpr int kPacket = 8;

// Bit i is set where cells[i] <= threshold.
template <class Cell>
inline std::uint32_t at_most(const Cell* cells, Cell threshold) {
  std::uint32_t bits = 0;
  for (int lane = 0; lane < kPacket; ++lane) bits |= std::uint32_t(cells[lane] <= threshold) << lane;
  return bits;
}

#if defined(__AVX2__)
inline std::uint32_t at_most(const float* cells, float threshold) {
  return _mm256_movemask_ps(_mm256_cmp_ps(_mm256_set1_ps(threshold), _mm256_loadu_ps(cells), _CMP_GE_OQ));
}
inline std::uint32_t at_most(const double* cells, double threshold) {
  const auto half = [&](int at) {
    return _mm256_movemask_pd(
        _mm256_cmp_pd(_mm256_set1_pd(threshold), _mm256_loadu_pd(cells + at), _CMP_GE_OQ));
  };
  return half(0) | half(4) << 4;
}
#elif defined(__SSE2__) || defined(_M_X64)
inline std::uint32_t at_most(const float* cells, float threshold) {
  const auto half = [&](int at) {
    return _mm_movemask_ps(_mm_cmple_ps(_mm_loadu_ps(cells + at), _mm_set1_ps(threshold)));
  };
  return half(0) | half(4) << 4;
}
#endif

inline int lowest_bit(std::uint64_t bits) {
#ifdef _MSC_VER
  unsigned long position;
  _BitScanForward64(&position, bits);
  return int(position);
#else
  return __builtin_ctzll(bits);
#endif
}

}  // namespace unbraid
