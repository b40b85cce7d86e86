#include "cache/rows.h"

#include <endian.h>
#include <xxhash.h>

#define SELECT_ROW "SELECT " ALL_FACTS ", number, r.checksum"
enum { NUMBER_COLUMN = FACT_COUNT, CHECKSUM_COLUMN, ID_CHECKSUM_COLUMN };

int64_t facts_checksum(const struct result_facts *facts)
{
    const char *const strings[] = {facts->identity, facts->variant, facts->options,
                                   facts->build_id, facts->source,  facts->report};
    const uint64_t numbers[] = {htole64(facts->maker),   htole64(facts->revision),
                                htole64(facts->quality), htole64(facts->size),
                                htole64(facts->digest),  htole64((uint64_t)facts->created)};
    uint64_t sum = XXH3_64bits(numbers, sizeof numbers);
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        sum = XXH3_64bits_withSeed(strings[i], strlen(strings[i]), sum);
    return (int64_t)XXH3_64bits_withSeed(facts->trace.data, facts->trace.size, sum);
}

static const char *text_of_value(sqlite3_value *value)
{
    return (const char *)sqlite.sqlite3_value_text(value) ?: "";
}

static struct result_facts facts_of_values(sqlite3_value *const *next)
{
    struct result_facts facts = {0};
    facts.identity = text_of_value(*next++);
    facts.variant = text_of_value(*next++);
    facts.options = text_of_value(*next++);
    facts.build_id = text_of_value(*next++);
    facts.source = text_of_value(*next++);
    facts.maker = (uint32_t)sqlite.sqlite3_value_int64(*next++);
    facts.revision = (uint32_t)sqlite.sqlite3_value_int64(*next++);
    facts.quality = (uint32_t)sqlite.sqlite3_value_int64(*next++);
    facts.size = (uint64_t)sqlite.sqlite3_value_int64(*next++);
    facts.digest = (uint64_t)sqlite.sqlite3_value_int64(*next++);
    facts.created = sqlite.sqlite3_value_int64(*next++);
    facts.report = text_of_value(*next++);
    facts.trace.data = sqlite.sqlite3_value_blob(*next);
    facts.trace.size = (size_t)sqlite.sqlite3_value_bytes(*next);
    return facts;
}

/* A column's value may be read like an argument's, because the connections have no mutex. */
struct result_facts facts_of_columns(sqlite3_stmt *statement)
{
    sqlite3_value *values[FACT_COUNT];
    for (int i = 0; i < FACT_COUNT; i++)
        values[i] = sqlite.sqlite3_column_value(statement, i);
    return facts_of_values(values);
}

static void compute_checksum(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    const struct result_facts facts = facts_of_values(values);
    sqlite.sqlite3_result_int64(context, facts_checksum(&facts));
}

void rows_define_checksum(struct database *database)
{
    if (database->connection)
        database_fail(database, sqlite.sqlite3_create_function(database->connection, "row_checksum",
                                                               FACT_COUNT, SQLITE_UTF8, NULL,
                                                               compute_checksum, NULL, NULL));
}

bool facts_succeed(const struct result_facts *one, int64_t number, const struct result_facts *other,
                   int64_t other_number)
{
    return facts_are_better(one, other) || (!facts_are_better(other, one) && number > other_number);
}

static struct row read_row(struct database *database, sqlite3_stmt *statement)
{
    struct row row = {.state = ROW_ABSENT, .statement = statement};
    if (!query_next(database, statement))
        return row;
    row.number = sqlite.sqlite3_column_int64(statement, NUMBER_COLUMN);
    row.facts = facts_of_columns(statement);
    const int64_t checksum = sqlite.sqlite3_column_int64(statement, CHECKSUM_COLUMN);
    row.state = checksum == facts_checksum(&row.facts) ? ROW_SOUND : ROW_DAMAGED;
    if (row.state == ROW_DAMAGED &&
        execute(database, "SELECT 1 FROM spares WHERE number = ?", "i", row.number)) {
        database_fail(database, SQLITE_CORRUPT);
        row.state = ROW_ABSENT;
    }
    return row;
}

struct row row_of_number(struct database *database, int64_t number)
{
    return read_row(database,
                    query(database, SELECT_ROW " FROM results r WHERE number = ?", "i", number));
}

static bool belongs_to_id(const struct row *row, const char *build_id, const char *options)
{
    if (row->number == 0)
        return false;
    if (row->state == ROW_DAMAGED)
        return true; /* It is dropped, whoever it belongs to. */
    return strcmp(row->facts.build_id, build_id) == 0 && strcmp(row->facts.options, options) == 0 &&
           sqlite.sqlite3_column_int64(row->statement, CHECKSUM_COLUMN) ==
               sqlite.sqlite3_column_int64(row->statement, ID_CHECKSUM_COLUMN);
}

struct row row_of_id(struct database *database, const char *build_id, const char *options)
{
    sqlite3_stmt *statement =
        query(database,
              SELECT_ROW ", i.checksum FROM ids i LEFT JOIN results r ON "
                         "number = result WHERE i.build_id = ? AND i.options = ?",
              "tt", build_id, options);
    struct row row = read_row(database, statement);
    if (row.state != ROW_ABSENT && !belongs_to_id(&row, build_id, options)) {
        database_fail(database, SQLITE_CORRUPT);
        row.state = ROW_ABSENT;
    }
    return row;
}

void row_end(struct row *row)
{
    query_end(&row->statement);
}

void rows_of_input(struct database *database, const char *identity, const char *variant,
                   number_list *numbers)
{
    enum { MAX_RESULTS_OF_INPUT = 16 };
    query_numbers(database,
                  query(database,
                        "SELECT number FROM results WHERE identity = ? AND variant = ? "
                        "ORDER BY number DESC LIMIT ?",
                        "tti", identity, variant, (int64_t)MAX_RESULTS_OF_INPUT),
                  numbers);
}

bool note_read(struct database *database, const char *name, struct buffer *out)
{
    CLEANUP(query_end)
    sqlite3_stmt *row = query(database, "SELECT data FROM notes WHERE name = ?", "t", name);
    if (!query_next(database, row))
        return false;
    const struct span data = column_bytes(row, 0);
    buffer_append(out, data.data, data.size);
    return true;
}

enum rank rank_of_number(struct database *database, int64_t number)
{
    return (enum rank)execute(database, "SELECT standing FROM uses WHERE result = ?", "i", number);
}

void row_insert(struct database *database, int64_t number, const struct result_facts *facts,
                enum rank rank, int64_t used)
{
    execute(database, "INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            "itttttiiiiiitbi", number, facts->identity, facts->variant, facts->options,
            facts->build_id, facts->source, (int64_t)facts->maker, (int64_t)facts->revision,
            (int64_t)facts->quality, (int64_t)facts->size, (int64_t)facts->digest, facts->created,
            facts->report, facts->trace, facts_checksum(facts));
    execute(database, "INSERT INTO uses VALUES (?, ?, ?, ?)", "iiii", number, (int64_t)rank, used,
            (int64_t)facts->size);
}
