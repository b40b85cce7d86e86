/* The small debug file that a tool gets for a stripped binary. */
#pragma once

#include "fs/symbolize/modules.h"

/* Opens the ELF file with this ID at a path. Call binary_close even if it fails. */
bool open_binary_with_id(const char *path, const struct build_id *id, struct binary *binary);

/* False if it has only the symbols that a tool can read in the binary itself. */
bool knows_more_than_binary(struct module *module);

/* `path` may be NULL. It leaves `out` empty unless gsymfs knows more than the binary. */
bool make_small_file(struct modules *modules, const char *path, const struct build_id *id,
                     struct buffer *out, struct error *error);

/* Appends four bytes that give the whole file the checksum that a debug link asks for. */
void give_checksum(struct buffer *file, uint32_t wanted);
