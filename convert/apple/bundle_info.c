#include "convert/apple/bundle_info.h"

#include "convert/base/library.h"
#include "convert/base/text.h"

#include <plist/plist.h>

#define MAX_PLIST_SIZE (64 * KIB)
#define BINARY_MAGIC "bplist00"
#define IDENTIFIER_PREFIX "com.apple.xcode.dsym."

#define PLIST_FUNCTIONS(X)                                                                         \
    X(plist_dict_get_item)                                                                         \
    X(plist_free) X(plist_from_bin) X(plist_from_xml) X(plist_get_node_type) X(plist_get_string_ptr)

DECLARE_LIBRARY(libplist, PLIST_FUNCTIONS)
DEFINE_LIBRARY(libplist, PLIST_FUNCTIONS, GSYMFS_PLIST_SONAME)

/* libplist recurses once for each level of nesting, and an Info.plist has few. */
enum { MAX_PLIST_CONTAINERS = 256, MAX_PLIST_NODES = 1 << 16 };

/* The trailer's size leaves out its unused first bytes. */
enum { BINARY_TRAILER_SIZE = 26, BINARY_LENGTH = 0x0f, BINARY_FIRST_CONTAINER = 0xa0 };

static size_t count_of(struct span bytes, const char *word)
{
    size_t count = 0;
    for (const uint8_t *at = bytes.data, *end = at + bytes.size;
         (at = memmem(at, (size_t)(end - at), word, strlen(word))); at++)
        count++;
    return count;
}

static bool is_binary(struct span bytes)
{
    return bytes.size >= BINARY_TRAILER_SIZE &&
           memcmp(bytes.data, BINARY_MAGIC, strlen(BINARY_MAGIC)) == 0;
}

/*
 * libplist copies an object of a binary list for each reference to it, so a short list can stand
 * for a vast tree. The product of the containers' lengths bounds that tree.
 */
static bool expands_too_far(struct span bytes)
{
    if (!is_binary(bytes))
        return false;
    struct cursor trailer = cursor_at(bytes, bytes.size - BINARY_TRAILER_SIZE, true);
    const uint8_t offset_size = cursor_u8(&trailer);
    cursor_skip(&trailer, 1); /* the size of references */
    const uint64_t count = cursor_u64(&trailer);
    cursor_skip(&trailer, sizeof(uint64_t)); /* the root */
    struct cursor offsets = cursor_at(bytes, cursor_u64(&trailer), true);
    uint64_t nodes = count <= bytes.size ? 1 : UINT64_MAX;
    for (uint64_t i = 0; i < count && nodes <= MAX_PLIST_NODES; i++) {
        struct cursor object = cursor_at(bytes, cursor_uint(&offsets, offset_size), true);
        const uint8_t marker = cursor_u8(&object);
        uint64_t length = marker & BINARY_LENGTH;
        if (length == BINARY_LENGTH)
            length = cursor_uint(&object, (size_t)1 << (cursor_u8(&object) & BINARY_LENGTH));
        if (marker >= BINARY_FIRST_CONTAINER)
            nodes *= 1 + (object.failed ? MAX_PLIST_NODES : MIN(length, (uint64_t)MAX_PLIST_NODES));
    }
    return offsets.failed || nodes > MAX_PLIST_NODES;
}

/* Since libplist 2.3, plist_from_memory also takes JSON and OpenStep, which our limits miss. */
static plist_t parse_plist(struct span bytes)
{
    plist_t root = NULL;
    if (is_binary(bytes))
        libplist.plist_from_bin((const char *)bytes.data, (uint32_t)bytes.size, &root);
    else
        libplist.plist_from_xml((const char *)bytes.data, (uint32_t)bytes.size, &root);
    return root;
}

static bool read_plist(struct report *report, struct span bytes, struct error *refusal)
{
    static const struct {
        const char *key;
        const char *name;
    } fields[] = {{"CFBundleIdentifier", "bundle_identifier"},
                  {"CFBundleShortVersionString", "short_version"},
                  {"CFBundleVersion", "version"},
                  {"Toolchain", "toolchain"}};
    /* libplist takes no byte order mark. */
    if (bytes.size > 3 && memcmp(bytes.data, BYTE_ORDER_MARK, 3) == 0)
        bytes = (struct span){bytes.data + 3, bytes.size - 3};
    if (bytes.size > MAX_PLIST_SIZE || expands_too_far(bytes) ||
        count_of(bytes, "<dict") + count_of(bytes, "<array") > MAX_PLIST_CONTAINERS)
        return fail(refusal, ERROR_LIMIT, "it is too large for an Info.plist");
    if (!libplist_load(refusal))
        return false;
    plist_t root = parse_plist(bytes);
    const bool is_dictionary = libplist.plist_get_node_type(root) == PLIST_DICT;
    for (size_t i = 0; is_dictionary && i < COUNT_OF(fields); i++) {
        const char *value =
            libplist.plist_get_string_ptr(libplist.plist_dict_get_item(root, fields[i].key), NULL);
        report_bundle(report, fields[i].name,
                      value && starts_with(value, IDENTIFIER_PREFIX)
                          ? value + strlen(IDENTIFIER_PREFIX)
                          : value);
    }
    libplist.plist_free(root);
    return is_dictionary || fail(refusal, ERROR_DAMAGED, "it is not a property list");
}

static bool check_plist(void *report, struct input *candidate, struct error *refusal)
{
    return read_plist(report, (struct span){candidate->whole.memory, candidate->whole.size},
                      refusal);
}

void describe_bundle(struct conversion *conversion, const struct input *input)
{
    if (input->unwrapped.plist.size) {
        struct error refusal;
        if (!read_plist(conversion->report, buffer_span(&input->unwrapped.plist), &refusal))
            report_warn(conversion->report, WARNING_REFUSED_COMPANION, ROLE_PLIST,
                        "%s: its Info.plist: %s", input->path, refusal.message);
        return;
    }
    struct companion_request request;
    CLEANUP(input_close) struct input plist = {0};
    companion_request_init(&request, ROLE_PLIST, &input->object, (struct text){0});
    input_find(conversion, &request, check_plist, conversion->report, &plist);
}
