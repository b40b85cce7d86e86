#include "fs/tools/logs/formats/frame.h"

#include <xxhash.h>

void named_ids_deinit(struct named_ids *ids)
{
    vector_deinit(&ids->ids);
    table_deinit(&ids->places);
}

void markup_context_deinit(struct markup_context *context)
{
    VECTOR_EACH (module, &context->modules)
        free(module->name);
    vector_deinit(&context->modules);
    address_space_deinit(&context->space);
}

void log_memory_deinit(struct log_memory *memory)
{
    address_space_deinit(&memory->apple.images);
    named_ids_deinit(&memory->coredump.ids);
    named_ids_deinit(&memory->kernel.ids);
    named_ids_deinit(&memory->flutter.units);
    markup_context_deinit(&memory->markup);
}

void named_ids_set(struct named_ids *ids, struct text name, const struct build_id *id)
{
    const uint64_t key = XXH3_64bits(name.data, name.size);
    const uint64_t place = table_get(&ids->places, key);
    if (place)
        ids->ids.items[place - 1] = *id;
    else if (ids->ids.count < MAX_REMEMBERED_MODULES && vector_push(&ids->ids, *id))
        table_set(&ids->places, key, ids->ids.count);
}

struct build_id named_ids_get(const struct named_ids *ids, struct text name)
{
    const uint64_t place = table_get(&ids->places, XXH3_64bits(name.data, name.size));
    return place ? ids->ids.items[place - 1] : (struct build_id){0};
}

void place_in_region(struct log_frame *frame, const struct region *region)
{
    static const enum frame_basis bases[] = {[REGION_FROM_BASE] = BASIS_LOAD_ADDRESS,
                                             [REGION_LINKED] = BASIS_LINKED,
                                             [REGION_OF_FILE] = BASIS_FILE,
                                             [REGION_OF_ARCHIVE] = BASIS_MAPPING};
    frame->label.path = text_of(region->path);
    frame->label.id = region->id;
    frame->label.archive_offset = region->kind == REGION_OF_ARCHIVE ? region->origin : 0;
    frame->basis = bases[region->kind];
    frame->offset_in_mapping = frame->run_time_address - region->start;
    frame->has_offset_in_mapping = true;
    frame->number = region->origin + frame->offset_in_mapping;
    frame->size = region->end - region->start;
}
