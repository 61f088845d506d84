/* The compiler's check covers the operating system's support for the wider registers too. */
static inline int count_tiers(void) {
#if defined(__x86_64__) && defined(__GNUC__)
#define HAS __builtin_cpu_supports
    if (!(HAS("avx2") && HAS("fma"))) return 1;
    return HAS("avx512f") && HAS("avx512dq") && HAS("avx512vl") && HAS("avx512bw") ? 3 : 2;
#else
    return 1;
#endif
}
