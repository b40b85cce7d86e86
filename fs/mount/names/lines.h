/* The folder that has each ID's small debug file where DWARF readers look for a debug file. */
#pragma once

#include "convert/base/build_id.h"
#include "fs/mount/names/entry.h"

#define LINES_FOLDER CONTROL_FOLDER "/lines"
#define DEBUG_TREE ".build-id"
#define SERVER_TREE "buildid"

enum lines_place { LINES_NOTHING, LINES_SUBFOLDER, LINES_FILE };

/* What a path at or below LINES_FOLDER is. For a file it sets the ID. */
enum lines_place lines_parse(const char *path, struct build_id *id);
