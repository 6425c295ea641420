/* Makes one system call and prints "ok" or its error, to show what a filter does with it. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static long forked(long pid) {
    if (pid == 0) _exit(0);
    return pid;
}

static long call(const char *name) {
    static char zeroes[256];
    struct clone_args new_user = {.flags = CLONE_NEWUSER, .exit_signal = SIGCHLD};
    struct rlimit limit;
#define IS(text) (strcmp(name, text) == 0)
    if (IS("unshare")) return syscall(SYS_unshare, CLONE_NEWUSER);
    if (IS("clone")) return forked(syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0));
    if (IS("clone3")) return forked(syscall(SYS_clone3, &new_user, sizeof new_user));
    if (IS("bpf")) return syscall(SYS_bpf, -1, zeroes, 0);
    if (IS("keyctl")) return syscall(SYS_keyctl, -1, 0, 0);
    if (IS("io_uring")) return syscall(SYS_io_uring_setup, 1, zeroes);
    if (IS("tiocsti")) return syscall(SYS_ioctl, -1, TIOCSTI, "x");
    if (IS("tiocsti_high_bits")) return syscall(SYS_ioctl, -1, TIOCSTI | 1UL << 32, "x");
    if (IS("vsock")) return socket(AF_VSOCK, SOCK_STREAM, 0);
    if (IS("ptrace_init")) return ptrace(PTRACE_SEIZE, getppid(), 0, 0);
    if (IS("prlimit_init")) return prlimit(getppid(), RLIMIT_NOFILE, NULL, &limit);
    if (IS("ptrace_child")) {
        pid_t child = fork();
        if (child == 0) pause();
        long traced = ptrace(PTRACE_SEIZE, child, 0, 0);
        kill(child, SIGKILL);
        return traced;
    }
#ifdef __x86_64__
    if (IS("x32")) return syscall(SYS_getpid | 0x40000000);
    if (IS("i386")) {
        long result = 20; /* getpid */
        __asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
        errno = -(int)result;
        return (int)result;
    }
#endif
    errno = EDOM;
    return -1;
}

int main(int count, char **names) {
    for (int index = 1; index < count; index++) {
        long result = call(names[index]);
        puts(result >= 0 ? "ok" : errno == EPERM ? "EPERM" : errno == ENOSYS ? "ENOSYS" : "other");
        fflush(stdout);
    }
}
