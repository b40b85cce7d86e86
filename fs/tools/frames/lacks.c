#include "fs/tools/frames/lacks.h"

#include "convert/base/text.h"
#include "fs/tools/printing.h"

#include <inttypes.h>
#include <xxhash.h>

enum { MAX_LACKS = 200 };

struct lack {
    uint64_t key, frames;
    const char *fate;
    char name[NAME_MAX + 1];
    struct build_id id;
    struct error error;
};

void lacks_deinit(struct lacks *lacks)
{
    vector_deinit(&lacks->listed);
}

void lacks_note(struct lacks *lacks, const char *fate, const struct module_label *label,
                const struct error *error)
{
    const struct text name = label->path.size ? label->path : text_of("an unknown module");
    const uint64_t key = XXH3_64bits_withSeed(name.data, name.size,
                                              XXH3_64bits(label->id.bytes, label->id.size) +
                                                  error->kind + (uintptr_t)fate);
    VECTOR_EACH (lack, &lacks->listed) {
        if (lack->key == key) {
            lack->frames++;
            return;
        }
    }
    struct lack lack = {.key = key, .frames = 1, .fate = fate, .id = label->id, .error = *error};
    format_array(lack.name, "%.*s", TEXT_ARGUMENTS(name));
    if (lacks->listed.count == MAX_LACKS || !vector_push(&lacks->listed, lack))
        lacks->unlisted++;
}

void lacks_list(const struct lacks *lacks, string_list *complaints)
{
    char message[2 * ERROR_MESSAGE_SIZE];
    VECTOR_EACH (lack, &lacks->listed) {
        format_array(message, "%" PRIu64 " frame%s %s in %s%s%s: %s", lack->frames,
                     lack->frames == 1 ? "" : "s", lack->fate, lack->name,
                     lack->id.size ? ", ID " : "", build_id_format(&lack->id).digits,
                     lack->error.message);
        keep_or_print_complaint(complaints, message);
    }
    format_array(message, "and %" PRIu64 " more in other modules", lacks->unlisted);
    if (lacks->unlisted)
        keep_or_print_complaint(complaints, message);
}
