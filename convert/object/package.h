/* Software packages: .deb, .ddeb, .rpm, tar files, and Alpine's and Android's .apk. */
#pragma once

#include "convert/object/source.h"

/* By its first bytes, and for a compressed file or a zip by its name too. */
bool is_package(const struct source *source, const char *name);

/* In what package_unpack writes, each binary follows one of these. */
struct package_member {
    uint64_t size;
    uint64_t fault; /* an error_kind; unless it is ERROR_NONE, a message stands for the binary */
    char name[PATH_MAX];
};

/* Writes each ELF or Mach-O file, decompressed if it is a kernel module or a debug file. */
bool package_unpack(struct span package, int output, struct error *error);
