/* Serves and dials under a stream of signals, as a Go program does, while another thread keeps
 * changing the port in the address to the one in its argument. Prints what went wrong. */
#include <arpa/inet.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

static volatile struct sockaddr_in shared;
static volatile in_port_t own, other;

static void ignore(int signal) { (void)signal; }

static void *change(void *unused) {
    for (;;) shared.sin_port = other, shared.sin_port = own;
    return unused;
}

#define CHECK(call) if ((call) < 0) return perror(#call), 1

int main(int count, char **words) {
    sigset_t alarm;
    pthread_t thread;
    other = htons(atoi(words[count - 1]));
    sigemptyset(&alarm), sigaddset(&alarm, SIGALRM), sigprocmask(SIG_BLOCK, &alarm, NULL);
    pthread_create(&thread, NULL, change, NULL);
    sigprocmask(SIG_UNBLOCK, &alarm, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);

    for (int round = 0; round < 200; round++) {
        struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        socklen_t size = sizeof address;
        int server, client;
        CHECK(server = socket(AF_INET, SOCK_STREAM, 0));
        CHECK(bind(server, (void *)&address, size));
        CHECK(listen(server, 1));
        CHECK(getsockname(server, (void *)&address, &size));
        own = address.sin_port, shared = address;
        CHECK(client = socket(AF_INET, SOCK_STREAM, 0));
        if (connect(client, (void *)&shared, size) < 0) {
            CHECK(errno == ECONNREFUSED ? connect(client, (void *)&address, size) : -1);
        }
        CHECK(write(client, "x", 1));
        close(client), close(server);
    }
    printf("%d\n", dup(0));
}
