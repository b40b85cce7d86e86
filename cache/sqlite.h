/* SQLite, loaded when a database is first opened. */
#pragma once

#include "convert/base/library.h"

#include <sqlite3.h>

#define SQLITE_FUNCTIONS(X)                                                                        \
    X(sqlite3_bind_blob64)                                                                         \
    X(sqlite3_bind_int64)                                                                          \
    X(sqlite3_bind_text)                                                                           \
    X(sqlite3_busy_timeout)                                                                        \
    X(sqlite3_changes)                                                                             \
    X(sqlite3_close)                                                                               \
    X(sqlite3_column_blob)                                                                         \
    X(sqlite3_column_bytes)                                                                        \
    X(sqlite3_column_int)                                                                          \
    X(sqlite3_column_int64)                                                                        \
    X(sqlite3_column_text)                                                                         \
    X(sqlite3_column_value)                                                                        \
    X(sqlite3_create_function)                                                                     \
    X(sqlite3_db_config)                                                                           \
    X(sqlite3_db_release_memory)                                                                   \
    X(sqlite3_errstr)                                                                              \
    X(sqlite3_exec)                                                                                \
    X(sqlite3_finalize)                                                                            \
    X(sqlite3_open_v2)                                                                             \
    X(sqlite3_prepare_v3)                                                                          \
    X(sqlite3_reset)                                                                               \
    X(sqlite3_result_int64)                                                                        \
    X(sqlite3_step)                                                                                \
    X(sqlite3_value_blob) X(sqlite3_value_bytes) X(sqlite3_value_int64) X(sqlite3_value_text)

DECLARE_LIBRARY(sqlite, SQLITE_FUNCTIONS)
