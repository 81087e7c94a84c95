/* Decaying statistics reach the denormals, which are many times slower. They are flushed while a kernel runs. */
#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH_DENORMALS = 0x8040 };
static unsigned long float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(unsigned long mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
enum { FLUSH_DENORMALS = 1 << 24 };
static unsigned long float_mode(void) {
    unsigned long mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_float_mode(unsigned long mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
enum { FLUSH_DENORMALS = 0 };
static unsigned long float_mode(void) { return 0; }
static void set_float_mode(unsigned long mode) {}
#endif

/* Return the mode to restore afterwards. */
static unsigned long flush_denormals(void) {
    unsigned long mode = float_mode();
    set_float_mode(mode | FLUSH_DENORMALS);
    return mode;
}
