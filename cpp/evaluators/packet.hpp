// Eight-lane operations with bit masks, for which Eigen has no portable form.
#pragma once

#include <array>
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

// Bit i is set where values[i] has any of `bits`.
inline std::uint32_t having(const std::int32_t* values, std::int32_t bits) {
#ifdef __AVX2__
  const __m256i common =
      _mm256_and_si256(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(values)), _mm256_set1_epi32(bits));
  return _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(common, _mm256_setzero_si256()))) ^ 0xFF;
#else
  std::uint32_t found = 0;
  for (int lane = 0; lane < kPacket; ++lane) found |= std::uint32_t((values[lane] & bits) != 0) << lane;
  return found;
#endif
}

// For each mask, the positions of its set bits, and how many there are.
struct SetBits {
  std::array<std::array<std::uint8_t, kPacket>, 256> positions{};
  std::array<std::uint8_t, 256> count{};

  constexpr SetBits() {
    for (int mask = 0; mask < 256; ++mask)
      for (int lane = 0; lane < kPacket; ++lane)
        if (mask >> lane & 1) positions[mask][count[mask]++] = std::uint8_t(lane);
  }
};
inline constexpr SetBits kSetBits;

// Copies the values that `mask` picks to the front of `to`. All eight places of `to` are written.
inline void compress(const std::int32_t* from, std::uint32_t mask, std::int32_t* to) {
  const std::uint8_t* positions = kSetBits.positions[mask].data();
#ifdef __AVX2__
  const __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(positions)));
  const __m256i values = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm256_permutevar8x32_epi32(values, order));
#else
  for (int lane = 0; lane < kPacket; ++lane) to[lane] = from[positions[lane]];
#endif
}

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
