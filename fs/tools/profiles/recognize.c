#include "fs/tools/profiles/recognize.h"

#include "convert/object/unpack.h"

#include <protobuf-c/protobuf-c.h>

#define MAX_EXAMINED (64 * KIB)

enum { WIRE_BITS = 3, WIRE_MASK = 7 };
#define NUMBER_TAG(field) ((field) << WIRE_BITS | PROTOBUF_C_WIRE_TYPE_VARINT)
#define BYTES_TAG(field) ((field) << WIRE_BITS | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)

/* Those before the strings are all messages. */
enum { FIELD_SAMPLE = 2, FIELD_STRING = 6, FIELD_PERIOD_TYPE = 11 };

enum verdict { VERDICT_NO, VERDICT_YES, VERDICT_TOO_SHORT };

/* A sample begins with its locations or values, and any other message with two numbers. */
static bool begins_message(struct cursor cursor, uint64_t field)
{
    const uint8_t tag = cursor_u8(&cursor);
    if (field == FIELD_SAMPLE)
        return tag == NUMBER_TAG(1) || tag == BYTES_TAG(1) || tag == NUMBER_TAG(2) ||
               tag == BYTES_TAG(2);
    cursor_uleb(&cursor);
    return tag == NUMBER_TAG(1) && cursor_u8(&cursor) == NUMBER_TAG(2);
}

/* Whether what follows a tag has control characters just where a profile has them. */
static bool is_telling(struct cursor cursor, uint64_t field)
{
    const uint64_t size = cursor_uleb(&cursor);
    if (field != FIELD_STRING)
        return size && begins_message(cursor, field);
    /* Only the first string is empty. */
    return size == 0 && cursor_u8(&cursor) == BYTES_TAG(FIELD_STRING) && cursor_u8(&cursor);
}

static bool skip_value(struct cursor *cursor, uint64_t tag)
{
    switch (tag & WIRE_MASK) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        cursor_uleb(cursor);
        return true;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        cursor_skip(cursor, cursor_uleb(cursor));
        return true;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        cursor_u32(cursor);
        return true;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        cursor_u64(cursor);
        return true;
    default:
        return false;
    }
}

/* Fields come in any order, so it reads on until one tells, or cannot be a profile's. */
static enum verdict judge_plain(struct span bytes)
{
    struct cursor cursor = cursor_at(bytes, 0, false);
    for (;;) {
        const uint64_t tag = cursor_uleb(&cursor);
        const uint64_t field = tag >> WIRE_BITS;
        const bool has_bytes = field <= FIELD_STRING || field == FIELD_PERIOD_TYPE;
        if (cursor.failed)
            return VERDICT_TOO_SHORT;
        if (field == 0 || (has_bytes && tag != BYTES_TAG(field)))
            return VERDICT_NO;
        if (has_bytes && is_telling(cursor, field))
            return VERDICT_YES;
        if (!skip_value(&cursor, tag))
            return VERDICT_NO;
    }
}

static enum verdict judge_gzipped(struct span packed)
{
    uint8_t bytes[MAX_EXAMINED];
    size_t size = sizeof bytes;
    struct error ignored;
    struct unpacker *unpacker = unpacker_create(CONTAINER_GZIP, &ignored);
    /* Reading it then fails too, and says why. */
    if (!unpacker)
        return VERDICT_YES;
    unpacker_step(unpacker, &packed, bytes, &size);
    unpacker_destroy(unpacker);
    return judge_plain((struct span){bytes, size});
}

/* Its header has the words 0 and 3. */
static bool is_of_gperftools(struct span bytes)
{
    for (size_t word = sizeof(uint32_t); word <= sizeof(uint64_t); word *= 2)
        if (bytes.size >= 2 * word && load_uint(bytes.data, word, false) == 0 &&
            load_uint(bytes.data + word, word, false) == 3)
            return true;
    return false;
}

/* A newline alone is also the tag that most profiles begin with. */
static bool ends_line(struct span bytes)
{
    return bytes.size > 1 && is_line_end((char)bytes.data[bytes.size - 1]);
}

enum profile_kind recognize_profile(struct conversation *conversation)
{
    for (;;) {
        const struct span bytes = conversation_peek(conversation);
        if (is_of_gperftools(bytes))
            return PROFILE_OF_GPERFTOOLS;
        const enum verdict verdict = is_gzipped(bytes) ? judge_gzipped(bytes) : judge_plain(bytes);
        if (verdict == VERDICT_YES)
            return PROFILE_OF_PPROF;
        const bool may_wait =
            bytes.size && bytes.size < MAX_EXAMINED && (is_gzipped(bytes) || !ends_line(bytes));
        if (verdict == VERDICT_NO || !may_wait || !conversation_read_more(conversation))
            return PROFILE_NONE;
    }
}
