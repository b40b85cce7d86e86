#include "fs/resolve/results/facts.h"

#include "convert/gsym/reader.h"
#include "convert/report/segments.h"

static void segment_list_deinit(segment_list *segments)
{
    vector_deinit(segments);
}

static bool read_segments(const json_t *facts, segment_list *segments)
{
    return segments_from_json(json_object_get(facts, "segments"), segments);
}

json_t *facts_of_binary(const struct binary *binary)
{
    CLEANUP(object_deinit) struct object object = {0};
    if (!binary_read_headers(binary, &object))
        return json_object();
    return json_pack("{so so}", "arch", json_of_text(object.arch), "segments",
                     segments_to_json(&object.segments));
}

json_t *facts_of_path(const struct binary *image)
{
    const struct stat *status = &image->file.status;
    json_t *facts = facts_of_binary(image);
    json_object_set_new(facts, "file",
                        json_pack("{sI sI sI}", "inode", (json_int_t)status->st_ino, "size",
                                  (json_int_t)status->st_size, "modified",
                                  (json_int_t)status->st_mtime));
    return facts;
}

static void copy_members(json_t *facts, json_t *report, const char *key, json_type type)
{
    json_auto_t *copy = json_object();
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(report, key), name, value)
        if (json_typeof(value) == type)
            json_object_set(copy, name, value);
    if (json_object_size(copy))
        json_object_set(facts, key, copy);
}

static json_t *copy_section_bases(const json_t *bases)
{
    json_t *copy = json_array();
    size_t index = 0;
    const json_t *item = NULL;
    json_array_foreach (bases, index, item)
        json_array_append_new(copy,
                              json_pack("{ss ss sI}", "section", json_text_at(item, "section"),
                                        "base", json_text_at(item, "base"), "size",
                                        json_integer_value(json_object_get(item, "size"))));
    return copy;
}

json_t *facts_to_share(json_t *report)
{
    CLEANUP(segment_list_deinit) segment_list segments = {0};
    const json_t *bases = json_object_get(report, "section_bases");
    const char *arch = json_text_at(report, "arch");
    json_t *facts = json_pack("{ss}", "build_id", json_text_at(report, "build_id"));
    if (arch[0] && strlen(arch) < ARCH_NAME_SIZE)
        json_object_set_new(facts, "arch", json_string(arch));
    if (read_segments(report, &segments))
        json_object_set_new(facts, "segments", segments_to_json(&segments));
    if (json_is_array(bases))
        json_object_set_new(facts, "section_bases", copy_section_bases(bases));
    copy_members(facts, report, "counts", JSON_INTEGER);
    copy_members(facts, report, "apple", JSON_STRING);
    return facts;
}

bool facts_lack_offsets(const json_t *facts)
{
    CLEANUP(segment_list_deinit) segment_list segments = {0};
    if (json_object_get(facts, "section_bases"))
        return false;
    return !read_segments(facts, &segments) ||
           (segments.count && !segments_have_offsets(&segments));
}

/* Without its offset, a segment has its size in memory, which may be the larger. */
static bool is_same_segment(const struct segment *known, const struct segment *other)
{
    return known->address == other->address && known->is_code == other->is_code &&
           known->size >= other->size;
}

bool facts_agree(const json_t *report, const json_t *facts)
{
    CLEANUP(segment_list_deinit) segment_list known = {0};
    CLEANUP(segment_list_deinit) segment_list offered = {0};
    if (strcmp(json_text_at(report, "arch"), json_text_at(facts, "arch")) != 0 ||
        !read_segments(report, &known) || !read_segments(facts, &offered) ||
        known.count != offered.count)
        return false;
    for (size_t i = 0; i < known.count; i++)
        if (!is_same_segment(&known.items[i], &offered.items[i]))
            return false;
    return true;
}

static bool is_in_code(const segment_list *segments, uint64_t address)
{
    VECTOR_EACH (segment, segments)
        if (segment->is_code && address - segment->address <= segment->size)
            return true;
    return false;
}

bool facts_cover(const json_t *facts, int gsym)
{
    CLEANUP(segment_list_deinit) segment_list segments = {0};
    CLEANUP(source_unmap) struct source source = {0};
    struct gsym_reader reader;
    struct error ignored;
    if (!read_segments(facts, &segments))
        return false;
    if (segments.count == 0)
        return json_object_get(facts, "section_bases") != NULL;
    if (!source_map(&source, gsym, &ignored) ||
        !gsym_reader_init(&reader, (struct span){source.memory, source.size}, &ignored) ||
        reader.base != segments.items[0].address)
        return false;
    for (uint32_t i = 0; i < reader.function_count; i++)
        if (!is_in_code(&segments, gsym_reader_start(&reader, i)))
            return false;
    return true;
}
