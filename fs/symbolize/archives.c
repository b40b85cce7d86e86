#include "fs/symbolize/archives.h"

#include "convert/base/text.h"
#include "discovery/files/maps.h"

/* Past this it starts afresh. */
enum { MAX_ARCHIVES = 256 };

struct archive {
    struct stat file;
    slice_list slices;
    member_place_list places;
    bool is_listed;
    struct error failure;
};

void archives_deinit(struct archives *archives)
{
    VECTOR_EACH (archive, &archives->listed) {
        vector_deinit(&archive->slices);
        vector_deinit(&archive->places);
    }
    vector_deinit(&archives->listed);
}

bool is_zip(const struct found *file)
{
    const struct source source =
        source_of_descriptor(file->descriptor, (uint64_t)file->status.st_size);
    enum container_kind kind;
    struct error ignored;
    return container_identify(&source, &kind, &ignored) && kind == CONTAINER_ZIP;
}

bool is_mapped_archive(const char *name, const char *path)
{
    CLEANUP(found_close) struct found file = FOUND_NOTHING;
    struct error ignored;
    if (view_open(&(struct view){0}, path, &file, &ignored))
        return is_zip(&file);
    return ends_with_any_case(name, ".apk") || ends_with_any_case(name, ".apk" DELETED_MARK);
}

/* NULL if memory runs out. */
static const struct archive *get_listing(struct archives *archives, struct guest *guest,
                                         const struct found *file)
{
    VECTOR_EACH (archive, &archives->listed)
        if (status_is_same(&archive->file, &file->status))
            return archive;
    if (archives->listed.count == MAX_ARCHIVES)
        archives_deinit(archives);
    if (!vector_push(&archives->listed, (struct archive){.file = file->status}))
        return NULL;
    struct archive *archive = vector_last(&archives->listed);
    archive->is_listed =
        guest_list_packed(guest, file, &archive->slices, &archive->places, &archive->failure);
    return archive;
}

bool archives_find(struct archives *archives, struct guest *guest, const char *path,
                   uint64_t offset, struct archive_member *member, struct error *error)
{
    CLEANUP(found_close) struct found file = FOUND_NOTHING;
    if (!view_open(&(struct view){0}, path, &file, error))
        return fail_in(error, path);
    const struct archive *archive = get_listing(archives, guest, &file);
    if (!archive)
        return fail_memory(error);
    if (!archive->is_listed) {
        *error = archive->failure;
        return false;
    }
    const struct member_place *place =
        member_select(&archive->slices, &archive->places, offset, &member->slice, error);
    if (!place)
        return fail_in(error, path);
    member->offset = place->offset;
    member->size = place->size;
    return true;
}
