/* Preloaded, this lowers the Landlock ABI that the kernel reports. A program then asks only for what
 * that ABI has, and the kernel keeps such rules as its older self did. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

typedef long Syscall(long, long, long, long, long, long, long);
static Syscall *next;

/* Before main, since a program may make its first call where the loader is not safe to enter. */
__attribute__((constructor)) static void find_next(void) { next = dlsym(RTLD_NEXT, "syscall"); }

long syscall(long number, long a, long b, long flags, long d, long e, long f) {
    if (!next) find_next();
    long answer = next(number, a, b, flags, d, e, f);
    int asks_version =
        number == SYS_landlock_create_ruleset && (unsigned)flags == LANDLOCK_CREATE_RULESET_VERSION;
    return asks_version && answer > ABI ? ABI : answer;
}
