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

void loss_record(struct cache *cache, const char *build_id, const char *source)
{
    execute(&cache->writer,
            "INSERT OR REPLACE INTO notes SELECT '" PREFIX "' || ?1, CAST(?2 AS BLOB) WHERE NOT "
            "EXISTS (SELECT 1 FROM ids JOIN uses USING (result) WHERE build_id = ?1 AND standing "
            ">= ?3)",
            "tti", build_id, source, (int64_t)RANK_PINNED);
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
        loss_record(cache, name + strlen(PREFIX), source);
    }
}

static bool record_stored(struct cache *cache, const void *context, size_t done, size_t amount)
{
    const number_list *numbers = context;
    const size_t end = MIN(done + amount, numbers->count);
    for (size_t i = done; i < end; i++) {
        CLEANUP(query_end)
        sqlite3_stmt *row =
            query(&cache->writer,
                  "SELECT i.build_id, source FROM ids i JOIN uses USING (result) JOIN "
                  "results ON number = result WHERE result = ? AND standing >= ?",
                  "ii", numbers->items[i], (int64_t)RANK_IRREPLACEABLE);
        if (!query_next(&cache->writer, row))
            continue;
        execute(&cache->writer,
                "INSERT OR REPLACE INTO notes VALUES ('" PREFIX "' || ?, CAST(? AS BLOB))", "tt",
                column_text(row, 0), column_text(row, 1));
    }
    return end < numbers->count;
}

void losses_record_stored(struct cache *cache, const number_list *numbers)
{
    if (numbers->count)
        write_in_steps(cache, record_stored, numbers);
}

void losses_visit(struct database *database, cache_loss_visitor *visit, void *context)
{
    CLEANUP(query_end)
    sqlite3_stmt *row = query(database, "SELECT name, data FROM notes WHERE " IS_LOSS, "");
    while (query_next(database, row))
        visit(context, column_text(row, 0) + strlen(PREFIX), column_text(row, 1));
}

static bool clear(struct cache *cache, const void *context, size_t done, size_t amount)
{
    (void)context;
    (void)done;
    (void)amount;
    execute(&cache->writer, "DELETE FROM notes WHERE " IS_LOSS, "");
    return false;
}

void losses_clear(struct cache *cache)
{
    write_in_steps(cache, clear, NULL);
}
