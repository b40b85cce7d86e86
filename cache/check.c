/* What cache.h offers an operator to find damage. */
#include "cache/chunks.h"
#include "cache/losses.h"
#include "cache/numbers.h"
#include "cache/transaction.h"
#include "cache/upkeep.h"
#include "convert/base/system.h"

/* A rescue that can go on is waited for. */
#define RESCUE_PATIENCE 86400.0

struct checking {
    struct cache *cache;
    struct cache_check *check;
    struct database *database;
    number_list damaged;
};

static void check_structure(struct database *database)
{
    CLEANUP(query_end) sqlite3_stmt *row = query(database, "PRAGMA integrity_check(1)", "");
    if (query_next(database, row) && strcmp(column_text(row, 0), "ok") != 0)
        database_fail(database, SQLITE_CORRUPT);
}

static void check_ids(struct database *database)
{
    CLEANUP(query_end) sqlite3_stmt *id = query(database, "SELECT build_id, options FROM ids", "");
    while (query_next(database, id)) {
        struct row row = row_of_id(database, column_text(id, 0), column_text(id, 1));
        row_end(&row);
    }
}

static void check_result(void *context, int64_t number, const struct cache_entry *entry)
{
    struct checking *checking = context;
    struct database *database = checking->database;
    CLEANUP(row_end) struct row row = row_of_number(database, number);
    const bool is_sound = row.state == ROW_SOUND &&
                          chunks_read(database, number, &row.facts, NULL, row.facts.size, 0);
    checking->check->count++;
    if (is_sound || database->code != SQLITE_OK || !vector_push(&checking->damaged, number))
        return;
    checking->check->visit_damaged(checking->check->context, entry);
    if (entry->is_published)
        loss_log(checking->cache, entry->facts.build_id, entry->facts.source, "it is damaged");
}

static bool check_once(struct cache *cache, struct cache_check *check, struct error *error)
{
    cache_flush(cache, clock_seconds() + RESCUE_PATIENCE);
    struct database *database = begin_looking(cache);
    struct checking checking = {cache, check, .database = database};
    check->count = 0;
    /* Pages in memory would hide what has become of the file. */
    if (database->connection)
        sqlite.sqlite3_db_release_memory(database->connection);
    check_structure(database);
    check_ids(database);
    visit_stored(cache, database, NULL, check_result, &checking);
    losses_visit(database, check->visit_lost, check->context);
    if (database == &cache->writer) {
        remove_results(cache, &checking.damaged);
        losses_clear(cache);
        orphans_sweep(cache);
        shrink_file(cache);
    }
    number_list_deinit(&checking.damaged);
    check->was_set_aside |= cache->was_set_aside;
    cache->was_set_aside = false;
    return end_upkeep(cache, database, error);
}

/* If the first look starts a rescue, the second tells how that has ended. */
bool cache_check(struct cache *cache, struct cache_check *check, struct error *error)
{
    const uint64_t attachments = cache->attachments;
    bool is_done = check_once(cache, check, error);
    if (cache->attachments != attachments && cache->is_writable)
        is_done = check_once(cache, check, error);
    check->waiting = cache_stats(cache).rescuing;
    return is_done;
}
