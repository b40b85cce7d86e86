#include "cache/inheritance.h"

int inheritance_take(struct inheritance *inheritance, int64_t number)
{
    VECTOR_EACH (kept, &inheritance->descriptors) {
        if (kept->number == number) {
            const int descriptor = kept->descriptor;
            *kept = inheritance->descriptors.items[--inheritance->descriptors.count];
            return descriptor;
        }
    }
    return -1;
}

void inheritance_keep(const struct inheritance *inheritance, int64_t number, int descriptor)
{
    if (inheritance)
        inheritance->keep(inheritance->context, number, descriptor);
}
