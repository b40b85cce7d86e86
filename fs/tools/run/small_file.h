/* The small debug file that a tool gets for a stripped binary. */
#pragma once

#include "fs/symbolize/modules.h"

/* Opens the ELF file with this ID at a path. Call binary_close even if it fails. */
bool open_binary_with_id(const char *path, const struct build_id *id, struct binary *binary);

/*
 * `path` may be NULL. It leaves `out` empty if gsymfs knows only the symbols that the tool can read
 * in the binary.
 */
bool make_small_file(struct modules *modules, const char *path, const struct build_id *id,
                     struct buffer *out, struct error *error);

/* Appends four bytes that give the whole file the checksum that a debug link asks for. */
void give_checksum(struct buffer *file, uint32_t wanted);
