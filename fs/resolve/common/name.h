/* What one name in a folder of the mount asks for. */
#pragma once

#include "convert/base/build_id.h"
#include "convert/object/object.h"

enum name_form { FORM_PLAIN, FORM_GSYM, FORM_INFO, FORM_TEXT, FORM_REPORT, FORM_SMALL };

struct name {
    enum name_form form;
    bool is_short;      /* "app.info" rather than "app.gsym.info" */
    struct text stem;   /* what precedes the suffixes; it points into the name */
    struct build_id id; /* if the stem spells one */
};

/* Suffixes are taken in any letter case. A stem is never empty, "." or "..". */
struct name name_parse(const char *entry);

/* For "App.arm64", sets `arch` and returns the length of "App". Otherwise returns 0. */
size_t name_split_arch(const char *stem, char arch[ARCH_NAME_SIZE]);

/* A subject is what a GSYM file is for: an ID in lowercase hex, or a path without ".gsym". */
static inline bool is_path_subject(const char *subject)
{
    return strchr(subject, '/') != NULL;
}
