#include "fs/symbolize/space.h"

#include "convert/base/text.h"
#include "fs/symbolize/process.h"

void address_space_deinit(struct address_space *space)
{
    VECTOR_EACH (region, &space->regions)
        free(region->path);
    vector_deinit(&space->regions);
}

bool address_space_add(struct address_space *space, struct region region, struct text path)
{
    if (space->regions.count == MAX_REGIONS || !vector_reserve(&space->regions, 1))
        return false;
    region.path = strndup(path.data ?: "", path.size);
    if (!region.path)
        return false;
    struct region *regions = space->regions.items;
    const size_t place = count_up_to(regions, space->regions.count, start, region.start);
    memmove(regions + place + 1, regions + place, (space->regions.count++ - place) * sizeof region);
    regions[place] = region;
    return true;
}

const struct region *address_space_find(const struct address_space *space, uint64_t address)
{

    const size_t count = count_up_to(space->regions.items, space->regions.count, start, address);
    const struct region *region = count ? &space->regions.items[count - 1] : NULL;
    return region && address < region->end ? region : NULL;
}

/* Where code was moved, the mappings' sizes no longer tell which segment each one is. */
static struct region region_of(const struct mapping *mapping, const struct load *load,
                               const char *path)
{
    struct region region = {.start = mapping->start,
                            .end = mapping->end,
                            .kind = REGION_OF_FILE,
                            .origin = mapping->offset};
    if (is_mapped_archive(mapping->path, path)) {
        region.kind = REGION_OF_ARCHIVE;
    } else if (load) {
        region.kind = REGION_FROM_BASE;
        region.origin = mapping->start - load->start;
        region.load = *load;
    }
    return region;
}

/* `process` is NULL for a copy, whose paths are all that there is. */
static bool name_file(const struct process *process, const struct mapping *mapping,
                      char path[PATH_MAX])
{
    if (process)
        return process_name_file(process, mapping, path);
    return !is_anonymous(mapping) && format_into(path, PATH_MAX, "%s", mapping->path);
}

static bool add_code(struct address_space *space, const struct maps *maps, const load_list *loads,
                     const struct process *process, struct error *error)
{
    char path[PATH_MAX];
    VECTOR_EACH (mapping, &maps->mappings) {
        const struct load *load = load_with_code(loads, mapping);
        const struct mapping *host = load ? &maps->mappings.items[load->last] : mapping;
        if (!mapping->is_code || !name_file(process, host, path))
            continue;
        const struct region region = region_of(mapping, load, path);
        const bool is_beside_archive = region.kind == REGION_OF_ARCHIVE && is_anonymous(mapping);
        if (!is_beside_archive && !address_space_add(space, region, text_of(path)))
            return fail(error, ERROR_LIMIT, "it has more than %d mappings of code", MAX_REGIONS);
    }
    return true;
}

bool address_space_read_maps(struct address_space *space, const char *path, struct error *error)
{
    CLEANUP(maps_deinit) struct maps maps = {0};
    CLEANUP(load_list_deinit) load_list loads = {0};
    if (!maps_read_file(&maps, path))
        return fail_errno(error, "%s: cannot read it", path);
    /* A copy may have gained blanks or a CR. */
    VECTOR_EACH (mapping, &maps.mappings) {
        const struct text name = text_trimmed(text_of(mapping->path));
        mapping->path += name.data - mapping->path;
        mapping->path[name.size] = 0;
    }
    if (!loads_find(&loads, &maps))
        return fail_memory(error);
    if (!add_code(space, &maps, &loads, NULL, error))
        return fail_in(error, path);
    return space->regions.count ||
           fail(error, ERROR_INVALID, "%s: no line maps code; give a copy of /proc/PID/maps", path);
}

bool address_space_read_process(struct address_space *space, pid_t number, struct error *error)
{
    CLEANUP(process_deinit) struct process process = {.number = number};
    return process_read(&process, error) &&
           add_code(space, &process.maps, &process.loads, &process, error);
}
