/*
 * A file's symbol and section tables in one flat block, so that a process which must not parse the
 * file can use them. GSYM keeps one name for each address, and no variables.
 */
#pragma once

#include "convert/inputs/job.h"
#include "convert/report/report.h"

enum place_kind {
    PLACE_FUNCTION, /* of the full table */
    PLACE_EXPORT,   /* a function of the dynamic table */
    PLACE_VARIABLE, /* of the full table, or else of the dynamic one */
    PLACE_CODE_SECTION,
    PLACE_SECTION
};

struct named_place {
    const char *name; /* it may end in a version, after "@" */
    uint64_t start;
    uint64_t size; /* 0 if the table gives none */
    uint64_t
        room; /* up to the next symbol or the section's end, as in an oops; a variable's extent */
    enum place_kind kind;
};

typedef VECTOR(struct named_place) place_list;

void place_list_deinit(place_list *places);

/* Of the job, only the image and the slice count. The report gets the image's record. */
bool tables_write(const struct convert_job *job, struct buffer *out, struct report *report,
                  struct error *error);

/*
 * Appends the places of one kind: symbols by address, and sections in the file's order. The bytes
 * need not be trusted, and must outlive the list. False if memory runs out.
 */
bool tables_read(struct span tables, enum place_kind kind, place_list *places);
