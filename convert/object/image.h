/* What is known of a binary once its file is closed. Reports keep it, as report/image_json.h says.
 */
#pragma once

#include "convert/object/elf_headers.h"

struct image_section {
    char *name;       /* empty in Mach-O */
    uint64_t address; /* in an object file, the one that the converter has made up */
    uint64_t size;
    bool is_code;
};

enum { ALIAS_WORDS = 4 };

/* All zeros is one of which nothing is known. */
struct image {
    char arch[ARCH_NAME_SIZE];
    uint8_t address_size;
    bool is_relocatable; /* an ELF .o or .ko file, whose sections all begin at 0 */
    bool has_segments;   /* the list is known, even if it is empty */
    segment_list segments;
    /* Its code, and a few sections of data that no tool moves after the link. */
    VECTOR(struct image_section) sections;
    uint64_t go_digest;     /* of Go's table, or 0 */
    struct elf_headers elf; /* only a conversion records them */

    /*
     * Of a GSYM file's image: a filter of the addresses at which a public function has another name
     * in that file.
     */
    bool has_aliases;
    uint64_t aliases[ALIAS_WORDS];
};

void image_deinit(struct image *image);

/* Fills in a zeroed image from headers alone. False if memory runs out. */
bool image_of_object(struct image *image, const struct object *object);

bool image_add_section(struct image *image, const char *name, uint64_t address, uint64_t size,
                       bool is_code);

/* Whether there are segments, and every one with code has its offset. */
bool image_has_offsets(const struct image *image);

/* Whether a file offset cannot become an address, though the binary has segments or may have. */
bool image_lacks_offsets(const struct image *image);

/* Whether `other` has this image's segments, so that its file offsets hold for the image too. */
bool image_has_segments_of(const struct image *image, const struct image *other);

/* Takes the other's segments, and its sections if this has none. False if memory runs out. */
bool image_take_layout(struct image *image, const struct image *other);
