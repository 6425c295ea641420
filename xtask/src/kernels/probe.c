// probe CALL PATH: makes one call that BusyBox has no command for.
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int call(const char *name, const char *path) {
    if (!strcmp(name, "truncate")) return truncate(path, 0);
    if (!strcmp(name, "open")) return open(path, O_RDONLY | O_TRUNC);
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int own = socket(AF_UNIX, SOCK_STREAM, 0);
    if (!strcmp(name, "connect")) return connect(own, (void *)&address, sizeof address);
    if (bind(own, (void *)&address, sizeof address) || listen(own, 16) || daemon(1, 0)) return -1;
    return pause();
}

int main(int count, char **words) {
    if (count == 3 && call(words[1], words[2]) >= 0) return 0;
    perror("probe");
    return 1;
}
