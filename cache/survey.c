/* A *survey* asks which results have lost their source, and marks them for eviction to see. */
#include "cache/eviction.h"
#include "cache/schema.h"
#include "convert/base/system.h"

/* Between surveys the cache rests this many times as long as one takes, unless it is quick. */
#define SURVEY_REST_FACTOR 20
#define QUICK_SURVEY 0.002
#define FLUSH_SECONDS 1.0

/* What a result's rows may take beyond its bytes. */
#define ROW_ALLOWANCE MIB

enum { BATCH_SIZE = 256 };

struct batch {
    size_t count;
    int64_t numbers[BATCH_SIZE];
    enum mark stored[BATCH_SIZE], found[BATCH_SIZE];
    string_list identities, sources;
};

/* An upload that is not entrusted to this cache has the store for its source. */
static void read_batch(struct cache *cache, int64_t after, struct batch *batch)
{
    struct database *reader = readers_take(&cache->readers);
    sqlite3_stmt *row =
        query(reader,
              "SELECT number, identity, source, standing FROM results JOIN uses ON result = number "
              "WHERE number > ? AND NOT " IS_ENTRUSTED " AND (identity != '' OR NOT EXISTS "
              "(SELECT 1 FROM ids WHERE ids.result = number)) ORDER BY number",
              "i", after);
    while (batch->count < BATCH_SIZE && query_next(reader, row)) {
        if (!string_list_add(&batch->identities, text_of(column_text(row, 1))) ||
            !string_list_add(&batch->sources, text_of(column_text(row, 2))))
            break;
        const bool had_source = sqlite.sqlite3_column_int(row, 3) == RANK_ORDINARY;
        batch->numbers[batch->count] = sqlite.sqlite3_column_int64(row, 0);
        batch->stored[batch->count] = had_source ? MARK_HAS_SOURCE : MARK_SOURCE_GONE;
        batch->count++;
    }
    query_end(&row);
    end_reading(cache, reader, NULL);
}

static void keep_changes(struct cache *cache, const struct batch *batch)
{
    pthread_mutex_lock(&cache->write_lock);
    for (size_t i = 0; i < batch->count; i++) {
        const uint64_t number = (uint64_t)batch->numbers[i];
        if (batch->found[i] != batch->stored[i] || table_get(&cache->unsaved_marks, number))
            table_set(&cache->unsaved_marks, number, batch->found[i]);
    }
    pthread_mutex_unlock(&cache->write_lock);
}

/* The marks are saved when the writer next tidies up, and before anything is evicted. */
void cache_survey(struct cache *cache, cache_source_check *has_source, void *context)
{
    cache->next_survey = NEVER;
    cache_flush(cache, clock_seconds() + FLUSH_SECONDS);
    const double start = clock_seconds();
    for (int64_t after = 0;;) {
        struct batch batch = {0};
        read_batch(cache, after, &batch);
        for (size_t i = 0; i < batch.count; i++) {
            const bool is_there =
                has_source(context, batch.identities.items[i], batch.sources.items[i]);
            batch.found[i] = is_there ? MARK_HAS_SOURCE : MARK_SOURCE_GONE;
        }
        keep_changes(cache, &batch);
        string_list_deinit(&batch.identities);
        string_list_deinit(&batch.sources);
        if (batch.count < BATCH_SIZE)
            break;
        after = batch.numbers[batch.count - 1];
    }
    const double seconds = clock_seconds() - start;
    cache->next_survey = seconds < QUICK_SURVEY ? 0 : start + SURVEY_REST_FACTOR * seconds;
    pthread_cond_signal(&cache->has_work);
}

bool cache_wants_survey(struct cache *cache, uint64_t incoming_bytes)
{
    pthread_mutex_lock(&cache->lock);
    const uint64_t new_bytes = cache->queued_bytes + incoming_bytes;
    pthread_mutex_unlock(&cache->lock);
    const uint64_t expected = cache->bytes_in_use + with_page_overhead(new_bytes) + ROW_ALLOWANCE;
    return !cache->is_guest && expected > cache->settings.size_limit &&
           clock_seconds() >= cache->next_survey;
}
