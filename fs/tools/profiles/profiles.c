#include "fs/tools/profiles/profiles.h"

#include "convert/base/text.h"
#include "fs/tools/profiles/functions.h"
#include "fs/tools/profiles/placement.h"

#include <inttypes.h>

#define LARGE_OUTPUT (64 * KIB)

/* A location to look up. */
struct task {
    uint64_t mapping_id, address;
    Pprof__Location *location;
    bool has_name; /* and lacks only its lines */
};

struct filling {
    struct frame_writer *writer;
    struct pprof profile;
    struct functions functions;
    VECTOR(struct task) tasks;
};

static void filling_deinit(struct filling *filling)
{
    pprof_deinit(&filling->profile);
    functions_deinit(&filling->functions);
    vector_deinit(&filling->tasks);
}

static bool has_line_number(const Pprof__Location *location)
{
    for (size_t i = 0; i < location->n_lines; i++)
        if (location->lines[i]->number)
            return true;
    return false;
}

/* A name that came from a symbol table, ours or another's, may yet gain lines. */
static bool may_gain_lines(const struct pprof *profile, const Pprof__Location *location)
{
    const Pprof__Mapping *mapping = pprof_mapping_of(profile, location);
    return mapping && mapping->build_id && !mapping->has_line_numbers && !has_line_number(location);
}

static int compare_tasks(const void *left_pointer, const void *right_pointer)
{
    const struct task *left = left_pointer;
    const struct task *right = right_pointer;
    return compare_numbers(left->mapping_id, right->mapping_id)
               ?: compare_numbers(left->address, right->address)
               ?: compare_numbers(left->location->id, right->location->id);
}

/* In this order one module at a time is needed, and its file is read from start to end. */
static bool list_tasks(struct filling *filling)
{
    const struct pprof *profile = &filling->profile;
    for (size_t i = 0; i < profile->message->n_locations; i++) {
        Pprof__Location *location = profile->message->locations[i];
        const struct task task = {location->mapping_id, location->address, location,
                                  pprof_has_name_for(profile, location)};
        const bool is_wanted =
            task.address && (!task.has_name || may_gain_lines(profile, location));
        if (is_wanted && !vector_push(&filling->tasks, task))
            return false;
    }
    vector_sort(&filling->tasks, compare_tasks);
    return true;
}

static void note_frame(Pprof__Mapping *mapping, const struct gsym_frame *frame)
{
    mapping->has_functions |= frame->name[0] != 0;
    mapping->has_files |= frame_has_file(frame);
    mapping->has_line_numbers |= frame->line != 0;
    mapping->has_inline_frames = true;
}

/* Gives a location the frames of the last look-up. `mapping` may be NULL. */
static bool store_frames(struct filling *filling, Pprof__Location *location,
                         Pprof__Mapping *mapping)
{
    const struct frames *frames = &filling->writer->frames;
    if (!pprof_renew_lines(&filling->profile, location, frames->list.count))
        return false;
    location->is_folded = false;
    for (size_t i = 0; i < frames->list.count; i++) {
        const struct gsym_frame *frame = &frames->list.items[i];
        location->lines[i]->number = frame->line;
        location->lines[i]->function_id = function_for(&filling->functions, frame);
        if (!location->lines[i]->function_id)
            return false;
        if (mapping)
            note_frame(mapping, frame);
    }
    return true;
}

static void write_record(struct frame_writer *writer, const Pprof__Location *location,
                         struct frame_record record)
{
    char
        members[sizeof "\"location\": 18446744073709551615, \"address\": \"0xffffffffffffffff\", "];
    format_array(members, "\"location\": %" PRIu64 ", \"address\": \"0x%" PRIx64 "\", ",
                 location->id, location->address);
    record.members = members;
    write_json_record(writer, &record);
    if (writer->conversation.out.size >= LARGE_OUTPUT)
        conversation_flush(&writer->conversation);
}

/* For the tasks of one mapping. False if memory runs out. */
static bool fill_mapping(struct filling *filling, const struct task *tasks, size_t count)
{
    struct frame_writer *writer = filling->writer;
    Pprof__Mapping *mapping = pprof_mapping_of(&filling->profile, tasks->location);
    struct placement placement;
    place_mapping(&placement, &writer->given, &filling->profile, mapping);

    for (const struct task *task = tasks; task < tasks + count; task++) {
        struct frame_record record = {.format = "pprof", .is_doubtful = task->has_name};
        place_address(&placement, task->address, &record);
        const bool is_better = look_up_frame(writer, &record) &&
                               (!task->has_name || frame_has_file(writer->frames.list.items));
        if (writer->is_json)
            write_record(writer, task->location, record);
        else if (is_better && !store_frames(filling, task->location, mapping))
            return false;
    }
    modules_tidy(writer->given.modules);
    return true;
}

static bool fill(struct filling *filling)
{
    const struct task *tasks = filling->tasks.items;
    for (size_t first = 0, end = 0; first < filling->tasks.count; first = end) {
        end = count_up_to(tasks, filling->tasks.count, mapping_id, tasks[first].mapping_id);
        if (!fill_mapping(filling, tasks + first, end - first))
            return false;
    }
    return true;
}

bool symbolize_profile(struct frame_writer *writer, struct error *error)
{
    CLEANUP(filling_deinit) struct filling filling = {.writer = writer};
    filling.functions =
        (struct functions){.profile = &filling.profile, .modules = writer->given.modules};
    if (!pprof_read(&filling.profile, &writer->conversation, error))
        return false;
    if (!list_tasks(&filling) || !fill(&filling))
        return fail_memory(error);
    return writer->is_json || pprof_write(&filling.profile, &writer->conversation.out, error);
}
