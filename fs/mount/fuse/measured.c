#include "fs/mount/fuse/measured.h"

#include "convert/base/system.h"
#include "fs/mount/names/namespace.h"

/* The key's own if it has one, or else the oldest. Needs the lock. */
static struct measured_text *slot_for(struct measured *measured, uint64_t key)
{
    struct measured_text *oldest = measured->texts;
    for (size_t i = 0; i < MAX_MEASURED_TEXTS; i++) {
        struct measured_text *text = &measured->texts[i];
        if (text->key == key)
            return text;
        if (text->time < oldest->time)
            oldest = text;
    }
    return oldest;
}

void measured_add(struct measured *measured, uint64_t key, struct result *result)
{
    pthread_mutex_lock(&measured->lock);
    struct measured_text *text = slot_for(measured, key);
    if (text->result != result) {
        result_release(&text->result);
        *text = (struct measured_text){key, clock_seconds(), result_retain(result)};
    }
    pthread_mutex_unlock(&measured->lock);
}

int64_t measured_find(struct measured *measured, uint64_t key, double seconds)
{
    pthread_mutex_lock(&measured->lock);
    const struct measured_text *text = slot_for(measured, key);
    const bool is_found =
        text->key == key && text->result && clock_seconds() <= text->time + seconds;
    const int64_t number = is_found ? content_of(text->result).result : 0;
    pthread_mutex_unlock(&measured->lock);
    return number;
}

void measured_note_read(struct measured *measured, const struct result *result)
{
    pthread_mutex_lock(&measured->lock);
    for (size_t i = 0; i < MAX_MEASURED_TEXTS; i++)
        if (measured->texts[i].result == result)
            measured->texts[i].key = 0;
    pthread_mutex_unlock(&measured->lock);
}

void measured_expire(struct measured *measured, double time)
{
    pthread_mutex_lock(&measured->lock);
    for (size_t i = 0; i < MAX_MEASURED_TEXTS; i++)
        if (measured->texts[i].time < time)
            result_release(&measured->texts[i].result);
    pthread_mutex_unlock(&measured->lock);
}
