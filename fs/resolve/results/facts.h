/* The parts of a report that describe a binary, and say nothing of where it is. */
#pragma once

#include "convert/report/report.h"
#include "discovery/files/binary.h"

/* The next three give a new reference, or NULL if memory runs out. */

/* "arch" and "segments". It is empty for a packed file, whose headers only a worker reads. */
json_t *facts_of_binary(const struct binary *binary);

/* The same, and "file", by which a caller can tell that the path means the same file to it. */
json_t *facts_of_path(const struct binary *image);

/* A copy of those facts of any JSON that are well formed and name no path. */
json_t *facts_to_share(json_t *report);

/* Whether a file offset cannot become an address, though the binary has segments or may have. */
bool facts_lack_offsets(const json_t *facts);

/* Whether both have one architecture, and their segments the same addresses. */
bool facts_agree(const json_t *report, const json_t *facts);

/* For a GSYM file with no such report: whether each of its functions is in a segment with code. */
bool facts_cover(const json_t *facts, int gsym);
