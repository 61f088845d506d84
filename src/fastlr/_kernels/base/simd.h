/* A vector of doubles as wide as the build's instruction set.
   Cython takes `vec` for a double, so the kernels' arithmetic reads as plain scalar code. */
#ifndef FASTLR_SIMD_H
#define FASTLR_SIMD_H

#include <math.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX2__)
#define LANES 4
#elif defined(__GNUC__) || defined(__clang__) /* Clang for Windows does not claim to be GCC. */
#define LANES 2
#else
#define LANES 1
#endif

#if LANES > 2
#include <immintrin.h>
#elif LANES == 2 && defined(__aarch64__)
#include <arm_neon.h>
#endif

#define HAS_FMA (LANES > 2 || NEON)
#define REGISTERS (LANES == 8 || NEON ? 32 : 16)
#if LANES == 2 && defined(__aarch64__)
#define NEON 1
#else
#define NEON 0
#endif

#if LANES > 1
/* Register tiles exist only if their constant sizes reach the loops. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
typedef double vec __attribute__((vector_size(8 * LANES)));
typedef long long lane_mask __attribute__((vector_size(8 * LANES)));
#define LANE(v, i) (v)[i]
#define prefetch(address) __builtin_prefetch(address, 0, 2)
#define prefetch_close(address) __builtin_prefetch(address, 0, 3)
#else
typedef double vec;
#define LANE(v, i) (v)
#define prefetch(address) ((void)(address))
#define prefetch_close prefetch
#endif
#define EACH_LANE for (int i = 0; i < LANES; i++)
#define SIMD static CYTHON_INLINE

SIMD vec splat(double value) { return value - (vec){0}; }
SIMD double lane(vec v, int i) { return LANE(v, i); }
SIMD vec load(const double *from) { vec v; memcpy(&v, from, sizeof v); return v; }
SIMD void store(double *to, vec v) { memcpy(to, &v, sizeof v); }

#if LANES == 8
SIMD vec load_floats(const float *from) { return _mm512_cvtps_pd(_mm256_loadu_ps(from)); }
SIMD vec load_first(const double *from, int n) { return _mm512_maskz_loadu_pd((1u << n) - 1, from); }
SIMD vec load_first_floats(const float *from, int n) {
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1u << n) - 1, from));
}
SIMD vec fmadd(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }
SIMD vec vmin(vec a, vec b) { return _mm512_min_pd(a, b); }
SIMD vec vmax(vec a, vec b) { return _mm512_max_pd(a, b); }
SIMD vec vsqrt(vec a) { return _mm512_sqrt_pd(a); }
SIMD double lane_sum(vec v) { return _mm512_reduce_add_pd(v); }
#elif LANES == 4
SIMD vec load_floats(const float *from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }
SIMD vec load_first(const double *from, int n) {
    return _mm256_maskload_pd(from, (__m256i)((lane_mask){0, 1, 2, 3} < n));
}
SIMD vec load_first_floats(const float *from, int n) {
    return _mm256_cvtps_pd(_mm_maskload_ps(from, _mm_cmplt_epi32(_mm_setr_epi32(0, 1, 2, 3), _mm_set1_epi32(n))));
}
SIMD vec fmadd(vec a, vec b, vec c) { return _mm256_fmadd_pd(a, b, c); }
SIMD vec vmin(vec a, vec b) { return _mm256_min_pd(a, b); }
SIMD vec vmax(vec a, vec b) { return _mm256_max_pd(a, b); }
SIMD vec vsqrt(vec a) { return _mm256_sqrt_pd(a); }
SIMD double lane_sum(vec v) { return (v[0] + v[2]) + (v[1] + v[3]); }
#else
SIMD vec load_floats(const float *from) { vec v = {0}; EACH_LANE LANE(v, i) = from[i]; return v; }
SIMD vec load_first(const double *from, int n) { vec v = {0}; EACH_LANE if (i < n) LANE(v, i) = from[i]; return v; }
SIMD vec load_first_floats(const float *from, int n) {
    vec v = {0};
    EACH_LANE if (i < n) LANE(v, i) = from[i];
    return v;
}
#if NEON
SIMD vec fmadd(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
#else
SIMD vec fmadd(vec a, vec b, vec c) { return a * b + c; }
#endif
SIMD vec vmin(vec a, vec b) { EACH_LANE LANE(b, i) = LANE(a, i) < LANE(b, i) ? LANE(a, i) : LANE(b, i); return b; }
SIMD vec vmax(vec a, vec b) { EACH_LANE LANE(b, i) = LANE(a, i) > LANE(b, i) ? LANE(a, i) : LANE(b, i); return b; }
SIMD vec vsqrt(vec a) { EACH_LANE LANE(a, i) = sqrt(LANE(a, i)); return a; }
SIMD double lane_sum(vec v) { double sum = 0; EACH_LANE sum += LANE(v, i); return sum; }
#endif

/* Four lanes where a vector has eight, and otherwise the whole vector. */
#if LANES == 8
SIMD vec load_short(const double *from) { return _mm512_zextpd256_pd512(_mm256_loadu_pd(from)); }
SIMD void store_short(double *to, vec v) { _mm256_storeu_pd(to, _mm512_castpd512_pd256(v)); }
#else
#define load_short load
#define store_short store
#endif

#if LANES == 8
SIMD void store_first(double *to, vec v, int n) { _mm512_mask_storeu_pd(to, (1u << n) - 1, v); }
#else
SIMD void store_first(double *to, vec v, int n) { EACH_LANE if (i < n) to[i] = LANE(v, i); }
#endif

SIMD vec vabs(vec a) { return vmax(a, -a); }

/* `value` in the lanes where a >= b, and 0 in the others and where either is NaN. */
#if LANES > 1
SIMD vec where_at_least(vec a, vec b, vec value) { return (vec)((lane_mask)(a >= b) & (lane_mask)value); }
#else
SIMD vec where_at_least(vec a, vec b, vec value) { return a >= b ? value : 0; }
#endif

/* Both functions pair the off-diagonal blocks of LANES vectors, of size 1, 2 and 4 in turn. */
#if defined(__clang__)
#define SHUFFLE(...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(...) __builtin_shuffle(a, b, (lane_mask){__VA_ARGS__})
#endif
#if LANES == 8
#define STAGES(STAGE)                                                    \
    STAGE(1, (0, 8, 2, 10, 4, 12, 6, 14), (1, 9, 3, 11, 5, 13, 7, 15))   \
    STAGE(2, (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15))   \
    STAGE(4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15))
#elif LANES == 4
#define STAGES(STAGE) STAGE(1, (0, 4, 2, 6), (1, 5, 3, 7)) STAGE(2, (0, 1, 4, 5), (2, 3, 6, 7))
#elif LANES == 2
#define STAGES(STAGE) STAGE(1, (0, 2), (1, 3))
#else
#define STAGES(STAGE)
#endif
#define SWAP_BLOCKS(step, low, high) \
    EACH_LANE if (!(i & step)) { vec a = v[i], b = v[i + step]; v[i] = SHUFFLE low; v[i + step] = SHUFFLE high; }
#define ADD_BLOCKS(step, low, high) \
    EACH_LANE if (i % (2 * step) == 0) { vec a = v[i], b = v[i + step]; v[i] = SHUFFLE low + SHUFFLE high; }
SIMD void transpose(vec *v) { STAGES(SWAP_BLOCKS) }
SIMD vec lane_sums(vec *v) { STAGES(ADD_BLOCKS) return v[0]; }

#endif
