#include "fs/mount/keeper/program/holdings.h"

#include "fs/mount/keeper/program/basics.h"

#include <stdlib.h>
#include <sys/stat.h>

void holdings_add(struct holdings *holdings, int64_t number, int descriptor)
{
    if (holdings->count == holdings->capacity) {
        const size_t capacity = 2 * holdings->capacity + 1;
        struct holding *items = reallocarray(holdings->items, capacity, sizeof *items);
        if (!items) {
            say("out of memory; an open file may not outlast the server");
            let_go(&descriptor);
            return;
        }
        holdings->items = items;
        holdings->capacity = capacity;
    }
    holdings->items[holdings->count++] = (struct holding){number, descriptor};
}

void holdings_remove(struct holdings *holdings, int64_t number)
{
    for (size_t i = 0; i < holdings->count; i++) {
        if (holdings->items[i].number == number) {
            let_go(&holdings->items[i].descriptor);
            holdings->items[i] = holdings->items[--holdings->count];
            return;
        }
    }
}

bool holdings_send(const struct holdings *holdings, int socket, enum message_kind kind)
{
    for (size_t i = 0; i < holdings->count; i++)
        if (!message_send(socket, kind, holdings->items[i].number, holdings->items[i].descriptor))
            return false;
    return true;
}

bool holdings_have_deleted_cache(const struct holdings *holdings)
{
    struct stat status;
    for (size_t i = 0; i < holdings->count; i++)
        if (holdings->items[i].number <= FIRST_HELD_DATABASE &&
            fstat(holdings->items[i].descriptor, &status) == 0 && status.st_nlink == 0)
            return true;
    return false;
}
