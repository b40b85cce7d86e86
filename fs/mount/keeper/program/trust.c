#include "fs/mount/keeper/program/trust.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { HEXADECIMAL = 16 };

struct standing {
    uint64_t capabilities;
    uint32_t namespaces; /* in which it has a number; 0 if it cannot be seen */
};

static struct standing standing_of(pid_t process)
{
    static const char capabilities[] = "CapEff:";
    static const char numbers[] = "NSpid:";
    struct standing standing = {0};
    char path[32];
    char *line = NULL;
    snprintf(path, sizeof path, "/proc/%d/status", process);
    FILE *status = fopen(path, "re");
    if (!status)
        return standing;
    for (size_t capacity = 0; getline(&line, &capacity, status) > 0;) {
        if (strncmp(line, capabilities, strlen(capabilities)) == 0)
            standing.capabilities = strtoull(line + strlen(capabilities), NULL, HEXADECIMAL);
        if (strncmp(line, numbers, strlen(numbers)) == 0)
            for (const char *tab = line; (tab = strchr(tab + 1, '\t'));)
                standing.namespaces++;
    }
    free(line);
    fclose(status);
    return standing;
}

bool is_trusted(int socket, bool is_abstract)
{
    struct ucred peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 ||
        (peer.uid != 0 && peer.uid != geteuid()))
        return false;
    if (!is_abstract)
        return true;
    const struct standing own = standing_of(getpid());
    const struct standing theirs = standing_of(peer.pid);
    return own.namespaces && theirs.namespaces == own.namespaces &&
           (own.capabilities & ~theirs.capabilities) == 0;
}
