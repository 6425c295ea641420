/* Preloaded into sbx, it caps the kernel's answer about its Landlock ABI at SBX_TEST_ABI. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

/* The guests of `cargo xtask kernels` preload it into every program, with a fixed cap. */
#ifndef CAP
#define CAP atol(getenv("SBX_TEST_ABI"))
#endif

static long (*next)(long, ...);
static long cap;

/* Init wipes its variables, so this cannot wait for the first call. */
__attribute__((constructor)) static void start(void) {
    next = dlsym(RTLD_NEXT, "syscall");
    cap = CAP;
}

long syscall(long number, long a, long b, long c, long d, long e, long f) {
    if (!next) start();
    long result = next(number, a, b, c, d, e, f);
    int asks_for_version = number == 444 && (int)c == 1;
    return asks_for_version && result > cap ? cap : result;
}
