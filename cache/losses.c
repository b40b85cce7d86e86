#include "cache/losses.h"

#include "cache/transaction.h"
#include "convert/base/text.h"

/* A note's name is this and the ID. Its data is the source. */
#define PREFIX "lost "
#define IS_LOSS "name GLOB '" PREFIX "*'"

void loss_log(const struct cache *cache, const char *build_id, const char *source, const char *why)
{
    cache_log(cache, "lost %s%s%s: %s", build_id[0] ? build_id : "results whose IDs are unknown",
              source[0] ? ", from " : "", source, why);
}

void loss_record(struct cache *cache, const struct result_facts *facts)
{
    execute(&cache->writer,
            "INSERT OR REPLACE INTO notes SELECT '" PREFIX "' || ?1, CAST(?2 AS BLOB) WHERE NOT "
            "EXISTS (SELECT 1 FROM ids JOIN uses USING (result) WHERE build_id = ?1 AND "
            "?3 IN (options, '') AND " IS_ENTRUSTED ")",
            "ttt", facts->build_id, facts->source, facts->options);
}

void loss_forget(struct cache *cache, const char *build_id)
{
    execute(&cache->writer, "DELETE FROM notes WHERE name = '" PREFIX "' || ?", "t", build_id);
}

void losses_inherit(struct cache *cache, const struct salvage *salvage)
{
    CLEANUP(record_deinit) struct record note = {0};
    char name[PATH_MAX];
    char source[PATH_MAX];
    VECTOR_EACH (place, &salvage->note_places) {
        if (!salvage_note_at(salvage, *place, &note))
            continue;
        format_array(name, "%.*s", TEXT_ARGUMENTS(note.bytes[0]));
        if (!starts_with(name, PREFIX))
            continue;
        format_array(source, "%.*s", TEXT_ARGUMENTS(note.bytes[1]));
        loss_record(cache, &(struct result_facts){
                               .build_id = name + strlen(PREFIX), .source = source, .options = ""});
    }
}

static void record_stored(struct cache *cache, const void *numbers, size_t index)
{
    execute(&cache->writer,
            "INSERT OR REPLACE INTO notes SELECT '" PREFIX "' || i.build_id, CAST(source AS BLOB) "
            "FROM ids i JOIN uses USING (result) JOIN results ON number = result "
            "WHERE result = ? AND standing >= ?",
            "ii", ((const int64_t *)numbers)[index], (int64_t)RANK_IRREPLACEABLE);
}

/* Needs `lock`. */
static void copy_numbers(const number_list *numbers, number_list *copy)
{
    VECTOR_EACH (number, numbers)
        if (!vector_push(copy, *number))
            break;
}

/* Needs `lock`. */
static void drop_first(number_list *numbers, size_t count)
{
    numbers->count -= count;
    if (count)
        memmove(numbers->items, numbers->items + count, numbers->count * sizeof(int64_t));
}

void remove_discarded(struct cache *cache)
{
    CLEANUP(number_list_deinit) number_list numbers = {0};
    CLEANUP(number_list_deinit) number_list spoiled = {0};
    pthread_mutex_lock(&cache->lock);
    copy_numbers(&cache->discarded, &numbers);
    copy_numbers(&cache->spoiled, &spoiled);
    pthread_mutex_unlock(&cache->lock);
    write_each(cache, spoiled.count, record_stored, spoiled.items);
    remove_results(cache, &numbers);
    if (cache->writer.code != SQLITE_OK)
        return;
    pthread_mutex_lock(&cache->lock);
    drop_first(&cache->discarded, numbers.count);
    drop_first(&cache->spoiled, spoiled.count);
    pthread_mutex_unlock(&cache->lock);
}

void losses_visit(struct database *database, cache_loss_visitor *visit, void *context)
{
    CLEANUP(query_end)
    sqlite3_stmt *row = query(database, "SELECT name, data FROM notes WHERE " IS_LOSS, "");
    while (query_next(database, row))
        visit(context, column_text(row, 0) + strlen(PREFIX), column_text(row, 1));
}

static void clear(struct cache *cache, const void *context, size_t index)
{
    (void)context;
    (void)index;
    execute(&cache->writer, "DELETE FROM notes WHERE " IS_LOSS, "");
}

void losses_clear(struct cache *cache)
{
    write_each(cache, 1, clear, NULL);
}
