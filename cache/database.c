#include "cache/database.h"

#include <errno.h>
#include <stdarg.h>

enum { BUSY_MILLISECONDS = 2000 };

static bool means_damage(int code)
{
    return code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
}

static bool note(struct database *database, int code)
{
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return true;
    database->code = database->code ?: code;
    database->is_damaged |= means_damage(code);
    return false;
}

bool database_open(struct database *database, const char *name, int flags)
{
    struct error ignored;
    *database = (struct database){0};
    if (!sqlite_load(&ignored))
        return note(database, SQLITE_CANTOPEN);
    return note(database, sqlite.sqlite3_open_v2(name, &database->connection,
                                                 flags | SQLITE_OPEN_NOMUTEX, NULL)) &&
           note(database, sqlite.sqlite3_busy_timeout(database->connection, BUSY_MILLISECONDS));
}

void database_close(struct database *database)
{
    VECTOR_EACH (prepared, &database->prepared)
        sqlite.sqlite3_finalize(prepared->statement);
    vector_deinit(&database->prepared);
    if (database->connection)
        sqlite.sqlite3_close(database->connection);
    *database = (struct database){0};
}

static bool is_usable(struct database *database)
{
    return note(database, database->connection ? database->code : SQLITE_READONLY);
}

bool database_script(struct database *database, const char *sql)
{
    return is_usable(database) &&
           note(database, sqlite.sqlite3_exec(database->connection, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *prepare(struct database *database, const char *sql)
{
    VECTOR_EACH (prepared, &database->prepared)
        if (prepared->sql == sql)
            return prepared->statement;
    struct prepared prepared = {.sql = sql};
    const int code = sqlite.sqlite3_prepare_v3(
        database->connection, sql, -1, SQLITE_PREPARE_PERSISTENT, &prepared.statement, NULL);
    /* The statements are sound, so it is the file that lacks a table or a column. */
    if (note(database, code == SQLITE_ERROR ? SQLITE_CORRUPT : code) &&
        note(database, vector_push(&database->prepared, prepared) ? SQLITE_OK : SQLITE_NOMEM))
        return prepared.statement;
    sqlite.sqlite3_finalize(prepared.statement);
    return NULL;
}

sqlite3_stmt *query(struct database *database, const char *sql, const char *types, ...)
{
    sqlite3_stmt *statement = is_usable(database) ? prepare(database, sql) : NULL;
    va_list arguments;
    va_start(arguments, types);
    for (int index = 1; statement && *types; types++, index++) {
        if (*types == 'i') {
            note(database, sqlite.sqlite3_bind_int64(statement, index, va_arg(arguments, int64_t)));
        } else if (*types == 't') {
            note(database,
                 sqlite.sqlite3_bind_text(statement, index, va_arg(arguments, const char *), -1,
                                          SQLITE_STATIC));
        } else {
            const struct span bytes = va_arg(arguments, struct span);
            note(database,
                 sqlite.sqlite3_bind_blob64(statement, index, bytes.data ?: (const uint8_t *)"",
                                            bytes.size, SQLITE_STATIC));
        }
    }
    va_end(arguments);
    return statement;
}

bool query_next(struct database *database, sqlite3_stmt *statement)
{
    const int code =
        statement && database->code == SQLITE_OK ? sqlite.sqlite3_step(statement) : SQLITE_DONE;
    return note(database, code) && code == SQLITE_ROW;
}

void query_end(sqlite3_stmt **statement)
{
    if (*statement)
        sqlite.sqlite3_reset(*statement);
    *statement = NULL;
}

int64_t query_run(struct database *database, sqlite3_stmt *statement)
{
    const int64_t value =
        query_next(database, statement) ? sqlite.sqlite3_column_int64(statement, 0) : 0;
    query_end(&statement);
    return value;
}

void number_list_deinit(number_list *numbers)
{
    vector_deinit(numbers);
}

bool number_list_has(const number_list *numbers, int64_t number)
{
    VECTOR_EACH (item, numbers)
        if (*item == number)
            return true;
    return false;
}

void query_numbers(struct database *database, sqlite3_stmt *statement, number_list *numbers)
{
    while (query_next(database, statement))
        note(database, vector_push(numbers, sqlite.sqlite3_column_int64(statement, 0))
                           ? SQLITE_OK
                           : SQLITE_NOMEM);
    query_end(&statement);
}

const char *column_text(sqlite3_stmt *statement, int column)
{
    return (const char *)sqlite.sqlite3_column_text(statement, column) ?: "";
}

struct span column_bytes(sqlite3_stmt *statement, int column)
{
    const uint8_t *data = sqlite.sqlite3_column_blob(statement, column);
    return (struct span){data, (size_t)sqlite.sqlite3_column_bytes(statement, column)};
}

void database_end_transaction(struct database *database)
{
    if (!database_script(database, "COMMIT") && database->connection)
        sqlite.sqlite3_exec(database->connection, "ROLLBACK", NULL, NULL, NULL);
}

bool database_verdict(struct database *database, struct error *error)
{
    const int code = database->code;
    if (database_forgive(database))
        return true;
    if (!sqlite_load(error))
        return false;
    error_set(error, means_damage(code) ? ERROR_DAMAGED : ERROR_SYSTEM, "%s",
              sqlite.sqlite3_errstr(code));
    error->number = code == SQLITE_FULL ? ENOSPC : 0;
    return false;
}

bool database_forgive(struct database *database)
{
    const bool is_sound = database->code == SQLITE_OK;
    database->code = SQLITE_OK;
    return is_sound;
}

void database_fail(struct database *database, int code)
{
    note(database, code);
}

void database_abandon(struct database *database)
{
    if (database->connection)
        sqlite.sqlite3_db_config(database->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    database_close(database);
}
