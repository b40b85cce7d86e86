#include "fs/tools/logs/frame.h"

#include <xxhash.h>

#define MAX_FRAME_LINE (16 * KIB)

void named_ids_deinit(struct named_ids *ids)
{
    vector_deinit(&ids->ids);
    table_deinit(&ids->places);
}

void log_memory_deinit(struct log_memory *memory)
{
    named_ids_deinit(&memory->process);
    named_ids_deinit(&memory->kernel);
    vector_deinit(&memory->images);
}

void named_ids_set(struct named_ids *ids, struct text name, const struct build_id *id)
{
    const uint64_t key = XXH3_64bits(name.data, name.size);
    const uint64_t place = table_get(&ids->places, key);
    if (place)
        ids->ids.items[place - 1] = *id;
    else if (ids->ids.count < MAX_REMEMBERED_MODULES && vector_push(&ids->ids, *id))
        table_set(&ids->places, key, ids->ids.count);
}

struct build_id named_ids_get(const struct named_ids *ids, struct text name)
{
    const uint64_t place = table_get(&ids->places, XXH3_64bits(name.data, name.size));
    return place ? ids->ids.items[place - 1] : (struct build_id){0};
}

/* The size of the control sequence that begins `text`, or 1 if its escape begins none. */
static size_t sequence_size(const char *text, size_t size)
{
    if (size < 2 || text[1] != '[')
        return 1;
    size_t end = 2;
    while (end < size && text[end] >= ' ' && text[end] < '@')
        end++;
    return MIN(end + 1, size);
}

const char *plain_line(struct buffer *plain, struct text line)
{
    plain->size = 0;
    if (line.size > MAX_FRAME_LINE || !buffer_reserve(plain, line.size + 1))
        return "";
    for (size_t i = 0; i < line.size; i++) {
        const char letter = line.data[i];
        if (letter == '\033') {
            i += sequence_size(line.data + i, line.size - i) - 1;
        } else if (i + 1 < line.size && letter == NO_BREAK_SPACE[0] &&
                   line.data[i + 1] == NO_BREAK_SPACE[1]) {
            plain->data[plain->size++] = ' ';
            i++;
        } else if (letter != '\r' && letter != '\n') {
            plain->data[plain->size++] = (uint8_t)(letter ?: ' ');
        }
    }
    return buffer_string(plain);
}
