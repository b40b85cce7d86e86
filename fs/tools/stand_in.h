/* What the stand-ins for addr2line and llvm-symbolizer share. */
#pragma once

#include "convert/base/text.h"

#include "fs/symbolize/modules.h"
#include "fs/tools/wording.h"

/* Which parts of an answer are printed, and how. */
struct answer_form {
    bool has_address, has_function, has_inlines;
    bool demangles, strips_directories, is_pretty;
};

/*
 * Turns an address as those tools take it into one as linked. It counts from `section`, unless that
 * is NULL. In an object file it then counts from the first section of code that is long enough.
 * False if it lies outside.
 */
bool module_address_as_given(struct module *module, const struct image_section *section,
                             uint64_t given, uint64_t *linked);

/* The reverse, with no section. */
uint64_t module_address_as_shown(struct module *module, uint64_t linked);

/* For a frame that has a file. */
void append_file(struct buffer *out, const struct wording *wording, const struct answer_form *form,
                 const struct gsym_frame *frame);

/* A link with this after a file's name leads to the binary that `run` made the file for. */
#define ORIGIN_SUFFIX ".gsymfs-origin"

/*
 * module_request_for, but for such a file it names that binary, whose result the cache already has.
 * The request may point into `origin`.
 */
struct module_request request_for_origin(const char *name, char origin[static PATH_MAX]);

/* Whether it is ELF or Mach-O, with or without anything to tell. */
bool is_binary(const char *path);
