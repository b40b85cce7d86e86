/* One SQLite connection, which remembers its first failure. One thread uses it at a time. */
#pragma once

#include "cache/sqlite.h"
#include "convert/base/error.h"
#include "convert/base/vector.h"

struct prepared {
    const char *sql;
    sqlite3_stmt *statement;
};

/* All zeros is a closed one, on which every query fails. */
struct database {
    sqlite3 *connection;
    VECTOR(struct prepared) prepared;
    int code; /* SQLITE_OK, or the first failure since database_verdict */
    bool is_damaged;
};

bool database_open(struct database *database, const char *name, int flags);
void database_close(struct database *database);

/* Runs statements that have no parameters. */
bool database_script(struct database *database, const char *sql);

/*
 * Binds a statement, whose text must be a literal. Each letter of `types` takes an argument:
 * i an int64_t, t a string, b a struct span. NULL on failure. End it with query_end.
 */
sqlite3_stmt *query(struct database *database, const char *sql, const char *types, ...);
bool query_next(struct database *database, sqlite3_stmt *statement);
void query_end(sqlite3_stmt **statement);

/* The first column of the first row, or 0. It ends the statement. */
int64_t query_run(struct database *database, sqlite3_stmt *statement);
#define execute(database, ...) query_run(database, query(database, __VA_ARGS__))

typedef VECTOR(int64_t) number_list;

void number_list_deinit(number_list *numbers);
bool number_list_has(const number_list *numbers, int64_t number);

/* Appends the first column of every row, and ends the statement. */
void query_numbers(struct database *database, sqlite3_stmt *statement, number_list *numbers);

const char *column_text(sqlite3_stmt *statement, int column);
struct span column_bytes(sqlite3_stmt *statement, int column);

/* Records a failure that SQLite did not see itself, as one of its codes. */
void database_fail(struct database *database, int code);

/* Commits, or rolls back if anything has failed. */
void database_end_transaction(struct database *database);

/* Whether nothing has failed since the last call. A full disk has the number ENOSPC. */
bool database_verdict(struct database *database, struct error *error);

/* The same, where the cause is of no use. */
bool database_forgive(struct database *database);

/* Closes it, and leaves alone the files that have its name now. */
void database_abandon(struct database *database);
