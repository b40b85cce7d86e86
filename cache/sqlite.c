#include "cache/sqlite.h"

DEFINE_LIBRARY(sqlite, SQLITE_FUNCTIONS, "libsqlite3.so.0")
