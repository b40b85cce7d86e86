/* A frame as a log spells it, and the parsers that find one. They open no file. */
#pragma once

#include "convert/base/build_id.h"
#include "convert/base/table.h"
#include "convert/base/text.h"
#include "convert/base/vector.h"

/* What a frame's `number` means. */
enum frame_basis {
    BASIS_LINKED,
    BASIS_LOAD_ADDRESS,
    BASIS_EXPORT,        /* from the dynamic symbol `symbol` */
    BASIS_KERNEL_SYMBOL, /* from the function `symbol` of `size` bytes */
    BASIS_FILE,          /* an offset in the file, which lies in a mapping of `size` bytes */
    BASIS_MAPPING,       /* from the start of a mapping of `size` bytes */
    BASIS_UNKNOWN,       /* only a table of images could tell */
};

struct log_frame {
    const char *format;
    struct text module; /* a path or a name */
    struct build_id id;
    enum frame_basis basis;
    struct text symbol;
    uint64_t number, size;
    uint64_t run_time_address;  /* only for BASIS_EXPORT */
    uint64_t offset_in_mapping; /* for BASIS_FILE and BASIS_MAPPING */
    bool is_return_address;
    bool is_doubtful; /* ordinary text may look like it */
    const char *end;  /* in the line */
};

/* A log that was copied from a web page or a mail has these for spaces. */
#define NO_BREAK_SPACE "\xc2\xa0"

#define KERNEL_NAME "vmlinux"
#define APPLE_FORMAT "apple"

enum { MAX_REMEMBERED_MODULES = 4096 };

struct apple_image {
    uint64_t start, last;
    struct build_id id;
};

/* What other lines have said. All zeros is an empty one. */
struct log_memory {
    struct named_ids {
        VECTOR(struct build_id) ids;
        struct table places; /* from the hash of a name to a place in `ids`, plus 1 */
    } process, kernel;
    uint64_t kernel_fault; /* a hash of the frame at which the kernel stopped */
    VECTOR(struct apple_image) images;
    bool follows_exception_heading; /* so even a first frame is a return address */
    bool is_report_cut;             /* its table, which may name another build, is yet to come */
};

void log_memory_deinit(struct log_memory *memory);

/* An empty ID forgets the name's. */
void named_ids_set(struct named_ids *ids, struct text name, const struct build_id *id);
struct build_id named_ids_get(const struct named_ids *ids, struct text name);
void named_ids_deinit(struct named_ids *ids);

/* `line` has no colour codes and no line end. The frame is all zeros, and will point into it. */
typedef bool frame_parser(struct log_memory *memory, const char *line, struct log_frame *frame);

frame_parser parse_android, parse_apple, parse_coredump, parse_dmesg, parse_glibc, parse_kernel,
    parse_sanitizer;

/* For a row of the table that ends an Apple report. */
bool parse_apple_image(const char *line, struct apple_image *image);

/* The first sign in `text` that a line may matter to a parser, or NULL. */
const char *find_clue(struct text text);

/* Replaces `plain` with the line as parsers take it. It is empty if the line is too long. */
const char *plain_line(struct buffer *plain, struct text line);
