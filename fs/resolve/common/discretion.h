/* What a server tells other machines says nothing of where its files are. */
#pragma once

#include "convert/report/json.h"

/*
 * Cuts a message from its first absolute path or URL to its last slash, so that only a file's name
 * stays. A folder's name may hold any letter, so no smaller cut is safe.
 */
void hide_folders(char *message);

/* The same for each string in it. */
void hide_folders_in_json(json_t *json);
