/* A linked program's bytes by address, as the loader leaves them when it moves nothing. */
#pragma once

#include "convert/base/table.h"
#include "convert/object/object.h"

struct go_memory {
    const struct object *object;
    struct table addends; /* of ELF's relative relocations, by the address that each one fills */
};

/* The object must be in memory. False if memory runs out. Call go_memory_deinit even then. */
bool go_memory_init(struct go_memory *memory, const struct object *object);
void go_memory_deinit(struct go_memory *memory);

/* The bytes from `address` to the end of its segment. Empty if the file has none there. */
struct span go_memory_at(const struct go_memory *memory, uint64_t address);

/* Word `index` of the array at `address`, as a number or as a pointer. 0 if it is not there. */
uint64_t go_memory_number(const struct go_memory *memory, uint64_t address, uint64_t index);
uint64_t go_memory_pointer(const struct go_memory *memory, uint64_t address, uint64_t index);
