#include "cache/state.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

void cache_log(const struct cache *cache, const char *format, ...)
{
    char message[2 * ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cache->settings.log(message);
}

int64_t now_in_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * MICROSECONDS + now.tv_nsec / 1000;
}

bool end_reading(struct cache *cache, struct database *reader, struct error *error)
{
    const bool is_sound = error ? database_verdict(reader, error) : database_forgive(reader);
    if (reader->is_damaged && cache->is_writable) {
        pthread_mutex_lock(&cache->lock);
        cache->is_damaged = true;
        pthread_cond_signal(&cache->has_work);
        pthread_mutex_unlock(&cache->lock);
    }
    reader->is_damaged = false;
    readers_give_back(&cache->readers, reader);
    return is_sound;
}
