#include "convert/gsym/reader.h"

static bool take_table(struct span bytes, uint64_t offset, uint64_t size, const char *what,
                       struct span *out, struct error *error)
{
    if (!fits_within(offset, size, bytes.size))
        return fail(error, ERROR_DAMAGED, "truncated or damaged: the %s is outside the file", what);
    *out = (struct span){bytes.data + offset, size};
    return true;
}

/* `table` starts with the count of files, and may run on past them. */
static bool take_files(struct gsym_reader *reader, struct span table, struct error *error)
{
    struct cursor cursor = cursor_at(table, 0, reader->big_endian);
    reader->file_count = cursor_u32(&cursor);
    return take_table(table, sizeof(uint32_t), (uint64_t)reader->file_count * 2 * reader->word,
                      "file table", &reader->files, error);
}

static bool read_first_version(struct gsym_reader *reader, struct span bytes, struct cursor *header,
                               uint8_t id_size, struct error *error)
{
    const uint32_t strings_offset = cursor_u32(header);
    const uint32_t strings_size = cursor_u32(header);
    const struct cursor id = cursor_take(header, GSYM_V1_MAX_ID_SIZE);
    if (header->failed || id_size > GSYM_V1_MAX_ID_SIZE)
        return fail(error, ERROR_DAMAGED, "truncated or damaged: the header's ID is malformed");
    build_id_set(&reader->id, id.at, id_size);
    reader->word = sizeof(uint32_t);
    reader->records = bytes;
    const uint64_t addresses_size = (uint64_t)reader->function_count * reader->address_width;
    const uint64_t offsets = align_up(GSYM_V1_HEADER_SIZE + addresses_size, reader->word);
    const uint64_t files = offsets + (uint64_t)reader->function_count * reader->word;
    return take_table(bytes, GSYM_V1_HEADER_SIZE, addresses_size, "address table",
                      &reader->addresses, error) &&
           take_table(bytes, offsets, files - offsets, "table of record offsets", &reader->offsets,
                      error) &&
           take_files(reader, (struct span){bytes.data + files, bytes.size - files}, error) &&
           take_table(bytes, strings_offset, strings_size, "string table", &reader->strings, error);
}

static bool read_second_version(struct gsym_reader *reader, struct span bytes,
                                struct cursor *header, uint8_t string_encoding, struct error *error)
{
    static const char *const part_names[GSYM_PART_COUNT] = {"",
                                                            "address table",
                                                            "table of record offsets",
                                                            "string table",
                                                            "file table",
                                                            "table of records",
                                                            "ID"};
    struct span parts[GSYM_PART_COUNT] = {0};
    if (string_encoding != 0)
        return fail(error, ERROR_DAMAGED, "unknown string table encoding %u", string_encoding);
    for (uint32_t type; (type = cursor_u32(header)) != GSYM_PART_END;) {
        const uint64_t offset = cursor_u64(header);
        const uint64_t size = cursor_u64(header);
        if (type < GSYM_PART_COUNT &&
            !take_table(bytes, offset, size, part_names[type], &parts[type], error))
            return false;
    }
    for (size_t type = GSYM_PART_ADDRESSES; type < GSYM_PART_ID; type++)
        if (parts[type].size == 0)
            return fail(error, ERROR_DAMAGED, "truncated or damaged: the %s is missing",
                        part_names[type]);
    reader->word = sizeof(uint64_t);
    reader->addresses = parts[GSYM_PART_ADDRESSES];
    reader->offsets = parts[GSYM_PART_OFFSETS];
    reader->strings = parts[GSYM_PART_STRINGS];
    reader->records = parts[GSYM_PART_RECORDS];
    if (reader->addresses.size != (uint64_t)reader->function_count * reader->address_width ||
        reader->offsets.size != (uint64_t)reader->function_count * reader->word)
        return fail(error, ERROR_DAMAGED, "damaged: its tables do not hold %u functions",
                    reader->function_count);
    if (!build_id_set(&reader->id, parts[GSYM_PART_ID].data, parts[GSYM_PART_ID].size))
        return fail(error, ERROR_LIMIT, "its ID is longer than the limit of %d bytes",
                    BUILD_ID_MAX_SIZE);
    return take_files(reader, parts[GSYM_PART_FILES], error);
}

static struct span up_to_last_end(struct span strings)
{
    const uint8_t *last = strings.data ? memrchr(strings.data, 0, strings.size) : NULL;
    return (struct span){strings.data, last ? (size_t)(last - strings.data) + 1 : 0};
}

bool gsym_reader_init(struct gsym_reader *reader, struct span bytes, struct error *error)
{
    struct cursor header = cursor_at(bytes, 0, false);
    const uint32_t magic = cursor_u32(&header);
    if (magic != GSYM_MAGIC && magic != __builtin_bswap32(GSYM_MAGIC))
        return fail(error, ERROR_DAMAGED, bytes.size ? "not a GSYM file" : "the file is empty");
    header.big_endian = magic != GSYM_MAGIC;
    *reader = (struct gsym_reader){.big_endian = header.big_endian, .version = cursor_u16(&header)};
    reader->address_width = cursor_u8(&header);
    const uint8_t versioned_byte = cursor_u8(&header);
    reader->base = cursor_u64(&header);
    reader->function_count = cursor_u32(&header);
    if (header.failed)
        return fail(error, ERROR_DAMAGED, "truncated: the file ends inside its header");
    if (reader->version != 1 && reader->version != 2)
        return fail(error, ERROR_DAMAGED, "unknown GSYM version %u", reader->version);
    if (reader->address_width == 0 || reader->address_width > sizeof(uint64_t) ||
        !powerof2(reader->address_width))
        return fail(error, ERROR_DAMAGED, "damaged: addresses are said to be %zu bytes wide",
                    reader->address_width);
    if (reader->function_count == 0)
        return fail(error, ERROR_DAMAGED, "it has no functions");
    if (reader->version == 1 ? !read_first_version(reader, bytes, &header, versioned_byte, error)
                             : !read_second_version(reader, bytes, &header, versioned_byte, error))
        return false;
    reader->strings = up_to_last_end(reader->strings);
    return true;
}

uint64_t gsym_reader_start(const struct gsym_reader *reader, size_t index)
{
    struct cursor cursor =
        cursor_at(reader->addresses, index * reader->address_width, reader->big_endian);
    return reader->base + cursor_uint(&cursor, reader->address_width);
}

bool gsym_record_read(const struct gsym_reader *reader, struct cursor *cursor,
                      struct gsym_record *record)
{
    *record = (struct gsym_record){.size = cursor_u32(cursor)};
    record->name = cursor_uint(cursor, reader->word);
    for (uint32_t type = GSYM_ITEM_LINES; type != GSYM_ITEM_END;) {
        type = cursor_u32(cursor);
        const struct cursor item = cursor_take(cursor, cursor_u32(cursor));
        if (type < GSYM_ITEM_COUNT)
            record->items[type] = item;
        else
            record->unknown_item = type;
    }
    return !cursor->failed;
}
