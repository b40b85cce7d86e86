#include "cache/schema.h"

#include "cache/rows.h"
#include "convert/base/text.h"

/* "GSYM" */
enum { APPLICATION_ID = 0x4753594d };

struct migration {
    const char *script;
    /* Run for each range of result numbers, since SQLite keeps a statement's undo log in memory. */
    const char *updates[2];
};

enum { NUMBERS_IN_RANGE = 64 };

#define STANDING_IN_FORMAT_3                                                                       \
    "iif(standing = 2 AND EXISTS (SELECT 1 FROM main.results r JOIN main.ids i ON i.result ="      \
    " r.number WHERE r.number = uses.result AND identity = ''), 4, standing)"

/*
 * Entry `n` turns format `n` into format `n + 1`, in one transaction. A released entry never
 * changes, and each released format has a fixture in tests/fixtures. salvage.c knows the shapes.
 */
static const struct migration migrations[] = {
    {.script =
         "CREATE TABLE results (number INTEGER PRIMARY KEY, identity TEXT NOT NULL,"
         " variant TEXT NOT NULL, options TEXT NOT NULL, build_id TEXT NOT NULL, source TEXT NOT "
         "NULL,"
         " maker INTEGER NOT NULL, revision INTEGER NOT NULL, quality INTEGER NOT NULL,"
         " size INTEGER NOT NULL, digest INTEGER NOT NULL, created INTEGER NOT NULL,"
         " report TEXT NOT NULL, trace BLOB NOT NULL);"
         "CREATE INDEX results_by_input ON results (identity);"
         /* Apart from the results, so that a use rewrites only a short row. `used` is in
          * microseconds.
          */
         "CREATE TABLE uses (result INTEGER PRIMARY KEY, standing INTEGER NOT NULL,"
         " used INTEGER NOT NULL, size INTEGER NOT NULL);"
         "CREATE INDEX uses_by_age ON uses (standing, used, size);"
         "CREATE TABLE ids (build_id TEXT NOT NULL, options TEXT NOT NULL, result INTEGER NOT NULL,"
         " PRIMARY KEY (build_id, options)) WITHOUT ROWID;"
         "CREATE INDEX ids_by_result ON ids (result);"
         "CREATE TABLE chunks (key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, data BLOB NOT "
         "NULL);"
         /* Results that have chunks but no row: half written, or removed while they were open. */
         "CREATE TABLE orphans (result INTEGER PRIMARY KEY);"
         "CREATE TABLE notes (name TEXT PRIMARY KEY, data BLOB NOT NULL);"},

    /* An ID's row repeats the checksum of its result's row, so it cannot lead to another. */
    {.script = "ALTER TABLE results ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0;"
               "ALTER TABLE ids ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0;"
               "CREATE INDEX results_by_id ON results (build_id);",
     .updates = {"UPDATE results AS r SET checksum = " ROW_CHECKSUM " WHERE number BETWEEN ? AND ?",
                 "UPDATE ids SET checksum = ifnull((SELECT r.checksum FROM results r WHERE number "
                 "= result), 0)"
                 " WHERE result BETWEEN ? AND ?"}},

    /* Uploads get a rank of their own. What is entrusted has a second row, in another page. */
    {.script =
         "CREATE TABLE spares (number INTEGER PRIMARY KEY, identity, variant, options, build_id,"
         " source, maker, revision, quality, size, digest, created, report, trace, checksum);",
     .updates = {"UPDATE uses SET standing = " STANDING_IN_FORMAT_3 " WHERE result BETWEEN ? AND ?",
                 "INSERT INTO spares SELECT r.* FROM results r JOIN uses ON result = number"
                 " WHERE standing >= 3 AND number BETWEEN ? AND ?"}},
};

/* Entry `n` lets format `n` be read as format `n + 1`. */
static const char *const views[COUNT_OF(migrations)] = {
    [1] =
        "CREATE TEMP VIEW results AS SELECT *, " ROW_CHECKSUM " AS checksum FROM main.results r;"
        "CREATE TEMP VIEW ids AS SELECT *,"
        " (SELECT r.checksum FROM temp.results r WHERE number = result) AS checksum FROM main.ids",
    [2] = "CREATE TEMP TABLE spares (number);"
          "CREATE TEMP VIEW uses AS SELECT result, " STANDING_IN_FORMAT_3 " AS standing, used, size"
          " FROM main.uses",
};

enum schema_state schema_inspect(struct database *database)
{
    /* In one transaction, because the file's owner may be creating it. */
    database_script(database, "BEGIN");
    const int64_t application = execute(database, "PRAGMA application_id", "");
    const int64_t version = execute(database, "PRAGMA user_version", "");
    const int64_t tables = execute(database, "SELECT count(*) FROM sqlite_schema", "");
    database_end_transaction(database);
    if (!application && !version && !tables)
        return SCHEMA_EMPTY;
    if (application != APPLICATION_ID || version < 1)
        return SCHEMA_FOREIGN;
    if (version == COUNT_OF(migrations))
        return SCHEMA_CURRENT;
    return (size_t)version < COUNT_OF(migrations) ? SCHEMA_OLDER : SCHEMA_NEWER;
}

void schema_adapt(struct database *database)
{
    rows_define_checksum(database);
    database_script(database, "PRAGMA temp_store = MEMORY");
    for (size_t version = (size_t)execute(database, "PRAGMA user_version", "");
         version < COUNT_OF(views) && database->code == SQLITE_OK; version++)
        database_script(database, views[version]);
}

static void migrate(struct database *database, const struct migration *migration)
{
    database_script(database, migration->script);
    for (int64_t last = 0; last < INT64_MAX;) {
        const int64_t first =
            execute(database, "SELECT min(number) FROM results WHERE number > ?", "i", last);
        if (!first)
            return;
        last = first + MIN(NUMBERS_IN_RANGE, INT64_MAX - first);
        for (size_t i = 0; i < COUNT_OF(migration->updates) && migration->updates[i]; i++)
            execute(database, migration->updates[i], "ii", first, last);
    }
}

bool schema_upgrade(struct database *database)
{
    rows_define_checksum(database);
    /* The first two are ignored once the file has a page, or a write-ahead log. */
    database_script(
        database,
        "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL");
    for (size_t version = (size_t)execute(database, "PRAGMA user_version", "");
         version < COUNT_OF(migrations); version++) {
        char set_format[128];
        format_array(set_format, "PRAGMA application_id = %d; PRAGMA user_version = %zu",
                     APPLICATION_ID, version + 1);
        database_script(database, "BEGIN IMMEDIATE");
        migrate(database, &migrations[version]);
        database_script(database, set_format);
        database_end_transaction(database);
    }
    return database->code == SQLITE_OK;
}

bool schema_accept(enum schema_state state, struct error *error)
{
    if (state == SCHEMA_NEWER)
        return fail(
            error, ERROR_DENIED,
            "the cache was written by a newer release of gsymfs; upgrade, or give another --cache");
    if (state == SCHEMA_FOREIGN)
        return fail(error, ERROR_DENIED, "it is another program's database; give another --cache");
    return true;
}
