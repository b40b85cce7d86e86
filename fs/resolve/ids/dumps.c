#include "fs/resolve/ids/dumps.h"

#include "convert/base/system.h"
#include "convert/unwind/binaries.h"
#include "convert/unwind/identity.h"
#include "fs/resolve/ids/binaries.h"

struct supplier {
    const struct dump_request *request;
    struct search_query search;
    struct error *trouble;
};

/* The answer to one of the worker's requests. */
struct choice {
    const struct companion_request *request;
    struct error *trouble;
    uint32_t to_skip;
    struct binary chosen;
    struct binary image; /* for a debug file: the first binary that was met */
};

static void choice_deinit(struct choice *choice)
{
    binary_close(&choice->chosen);
    binary_close(&choice->image);
}

static bool is_made(const struct choice *choice)
{
    return choice->chosen.file.descriptor >= 0;
}

static void move_binary(struct binary *to, struct binary *from)
{
    *to = *from;
    from->file.descriptor = -1;
}

/* The worker has the last word. But a path of its choosing gets it no archive, nor another build.
 */
static bool may_be_module(const struct binary *file, const char *path,
                          const struct companion_request *request)
{
    const struct build_id *id = &request->id;
    if (file->is_packed)
        return strcmp(path, request->name) != 0;
    return !id->size || id_stands_for(id, &file->slice.id) ||
           (!file->slice.id.size && id_may_be_checksum(id));
}

/* True while the choice is open. A debug file stands for a binary only to complete an ID. */
static bool consider(void *context, struct binary *file)
{
    struct choice *choice = context;
    const struct companion_request *request = choice->request;
    const bool is_of_use = request->role == ROLE_DEBUG
                               ? file->slice.has_dwarf
                               : file->slice.has_code || file->slice.id.size != request->id.size;
    if (is_of_use && choice->to_skip-- == 0)
        move_binary(&choice->chosen, file);
    else if (file->slice.has_code && choice->image.file.descriptor < 0)
        move_binary(&choice->image, file);
    return !is_made(choice);
}

static void try_suggested(const struct supplier *supplier, struct choice *choice)
{
    const struct companion_request *request = choice->request;
    CLEANUP(string_list_deinit) string_list paths = {0};
    supplier->request->suggest(supplier->request->context, request->name, &request->id, &paths);
    VECTOR_EACH (path, &paths) {
        CLEANUP(binary_close) struct binary file;
        struct error ignored;
        if (binary_open(&supplier->search.view, *path, &(struct slice_selector){0}, &file,
                        &ignored) &&
            may_be_module(&file, *path, request) && !consider(choice, &file))
            return;
    }
}

/* Replaces a minidump's short ID, if just one in the local sources begins so. */
static bool complete_id(const struct search_query *search, struct build_id *id)
{
    CLEANUP(string_list_deinit) string_list known = {0};
    struct build_id whole = *id;
    size_t count = 0;
    if (id->size == MINIDUMP_ID_SIZE)
        discovery_list_ids(search->discovery, &known);
    string_list_sort(&known);
    VECTOR_EACH (digits, &known) {
        struct build_id other;
        if (build_id_parse(&other, text_of(*digits)) && id_stands_for(id, &other) && count++ == 0)
            whole = other;
    }
    const bool is_new = count == 1 && whole.size != id->size;
    if (is_new)
        *id = whole;
    return is_new;
}

static void try_sources_for_binary(const struct search_query *search, struct choice *choice)
{
    CLEANUP(binary_close) struct binary download = BINARY_NOTHING;
    struct build_id id = choice->request->id;
    if (!id.size)
        return;
    visit_local_files(search, &id, consider, choice);
    if (!is_made(choice) && complete_id(search, &id))
        visit_local_files(search, &id, consider, choice);
    if (!is_made(choice) && search_download_executable(search, &id, &download, choice->trouble))
        consider(choice, &download);
}

static void try_sources_for_debug_file(struct search_query search, struct choice *choice)
{
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    struct companion_request request = {.role = ROLE_DEBUG, .id = choice->request->id};
    search_outcome_init(&outcome);
    if (choice->image.file.descriptor >= 0) {
        search.image = &choice->image;
        request = debug_request_for(&choice->image);
    }
    request.attempt = choice->to_skip;
    search.needs_dwarf = true;
    if ((search.image || request.id.size) &&
        !search_find(&search, &request, &choice->chosen, &outcome)) {
        binary_close(&choice->chosen);
        keep_if_passing(choice->trouble, &outcome.failure);
    }
}

static bool supply(void *context, const struct companion_request *request, struct input_file *file)
{
    const struct supplier *supplier = context;
    CLEANUP(choice_deinit)
    struct choice choice = {request, supplier->trouble, request->attempt, BINARY_NOTHING,
                            BINARY_NOTHING};
    if (request->attempt >= MAX_FILES_OFFERED)
        return false;
    try_suggested(supplier, &choice);
    if (!is_made(&choice) && request->role == ROLE_DEBUG)
        try_sources_for_debug_file(supplier->search, &choice);
    else if (!is_made(&choice))
        try_sources_for_binary(&supplier->search, &choice);
    if (!is_made(&choice))
        return false;
    binary_as_input(&choice.chosen, file);
    choice.chosen.file.descriptor = -1;
    return true;
}

/* The worker takes no slot, since its memory does not follow the size of its input. */
bool read_stacks(const struct query *query, const struct dump_request *request,
                 struct stacks *stacks, struct error *trouble, struct error *error)
{
    struct supplier supplier = {request, search_for(query, &query->resolver->system), trouble};
    CLEANUP(buffer_deinit) struct buffer bytes = {0};
    CLEANUP(work_deinit) struct work work;
    work_init(&work, request->wants_stacks ? WORK_UNWIND : WORK_MODULES, request->input,
              request->name);
    work.order.may_meet_zip = request->may_meet_zip;
    work.interest = query->job->interest;
    work.find = supply;
    work.find_context = &supplier;
    if (!workers_run(&query->resolver->workers, &work, error))
        return false;
    const size_t size = MIN(work.size, MAX_STACKS_SIZE);
    if (!buffer_reserve(&bytes, size))
        return fail_memory(error);
    return (read_all_at(work.output, bytes.data, size, 0) ||
            fail_errno(error, "cannot read the stacks")) &&
           stacks_read(stacks, (struct span){bytes.data, size}, error);
}
