#include "fs/symbolize/mapped_object.h"

#include "convert/object/formats.h"
#include "discovery/search/search.h"

bool mapped_object_open(struct mapped_object *mapped, const struct binary *binary,
                        struct error *error)
{
    struct slice_selector slice = {.id = binary->slice.id};
    memcpy(slice.arch, binary->slice.arch, sizeof slice.arch);
    *mapped = (struct mapped_object){0};
    mapped->is_open = source_map(&mapped->whole, binary->file.descriptor, error) &&
                      container_unwrap(&mapped->whole, &slice, &mapped->unwrapped, error) &&
                      object_init(&mapped->object, &mapped->unwrapped.source, error);
    if (!mapped->is_open)
        mapped_object_close(mapped);
    return mapped->is_open;
}

void mapped_object_close(struct mapped_object *mapped)
{
    object_deinit(&mapped->object);
    unwrapped_deinit(&mapped->unwrapped);
    source_unmap(&mapped->whole);
    mapped->is_open = false;
}

bool find_debug_file(struct discovery *discovery, const struct binary *image,
                     const struct build_id *id, struct binary *out)
{
    *out = BINARY_NOTHING;
    if (!discovery)
        return false;
    const struct search_query query = {.discovery = discovery,
                                       .view = discovery->view,
                                       .image = image,
                                       .uses_servers = true,
                                       .may_wait = true};
    const struct companion_request request =
        image ? debug_request_for(image)
              : (struct companion_request){.role = ROLE_DEBUG, .id = *id};
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    return search_find(&query, &request, out, &outcome);
}
