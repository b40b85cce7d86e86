#include "cache/remains.h"

#include "cache/schema.h"
#include "convert/base/system.h"
#include "convert/base/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static int64_t slot_of_file(size_t index)
{
    return KEPT_FIRST_OLD_FILE - 2 * (int64_t)index;
}

static int64_t slot_of_log(size_t index)
{
    return slot_of_file(index) - 1;
}

static void old_file_destroy(struct old_file *file)
{
    salvage_deinit(&file->salvage);
    close_descriptor(&file->salvage.pages.file);
    close_descriptor(&file->salvage.pages.log);
    free(file);
}

static struct old_file *find_file(const struct remains *remains, struct file_key key)
{
    VECTOR_EACH (file, &remains->files)
        if (is_same_file((*file)->key, key))
            return *file;
    return NULL;
}

static void note_numbers(struct remains *remains, const struct salvage *salvage)
{
    VECTOR_EACH (relic, &salvage->relics)
        if ((relic->has_rank || relic->build_id) && salvage_has_chunk(salvage, relic->number, 0))
            remains->highest_number = MAX(remains->highest_number, relic->number);
}

static bool append(struct remains *remains, struct old_file *file)
{
    pthread_rwlock_wrlock(&remains->lock);
    const bool is_added = vector_push(&remains->files, file);
    pthread_rwlock_unlock(&remains->lock);
    return is_added;
}

/* The descriptors stay the caller's. A file that is there already is not added again. */
static struct old_file *add(struct remains *remains, const struct files *files, int database,
                            int log, struct error *error)
{
    const struct file_key key = key_of_descriptor(database);
    struct old_file *file = find_file(remains, key);
    if (file)
        return file;
    if (!(file = malloc(sizeof *file))) {
        fail_memory(error);
        return NULL;
    }
    const int own_database = fcntl(database, F_DUPFD_CLOEXEC, 0);
    const int own_log = fcntl(log, F_DUPFD_CLOEXEC, 0);
    *file = (struct old_file){.salvage.pages = {own_database, own_log},
                              .key = key,
                              .identity = identity_of_descriptor(database)};
    files_name_set_aside(files, file->identity, file->path);
    if (own_database < 0 || (log >= 0 && own_log < 0) ||
        !salvage_init(&file->salvage, own_database, own_log) || !append(remains, file)) {
        error_set_errno(error, "cannot read the old database");
        old_file_destroy(file);
        return NULL;
    }
    note_numbers(remains, &file->salvage);
    inheritance_keep(files->inheritance, slot_of_log(remains->files.count - 1), own_log);
    inheritance_keep(files->inheritance, slot_of_file(remains->files.count - 1), own_database);
    return file;
}

bool remains_add_current(struct remains *remains, const struct files *files, struct error *error)
{
    return add(remains, files, files->database, files->log, error) != NULL;
}

static bool add_set_aside(struct remains *remains, const struct files *files, const char *path,
                          struct error *error)
{
    CLEANUP(close_descriptor) int log = -1;
    CLEANUP(close_descriptor) int database = open_set_aside(path, &log);
    if (database < 0)
        return fail_errno(error, "%s", path);
    struct old_file *file = add(remains, files, database, log, error);
    if (!file)
        return false;
    format_array(file->path, "%s", path);
    file->identity = identity_in_name(path);
    return true;
}

static bool has_links(int descriptor, nlink_t count)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 && status.st_nlink == count;
}

/* If the process before was killed as it saved the file, some pages may be only in the copy. */
static bool add_inherited(struct remains *remains, const struct files *files, int database, int log,
                          struct error *error)
{
    char name[PATH_MAX];
    files_name_set_aside(files, identity_of_descriptor(database), name);
    CLEANUP(close_descriptor)
    int copy = remains_find(remains, name) ? -1 : files_reopen_copy(files, name, database);
    if (copy >= 0) {
        CLEANUP(pages_deinit) struct pages pages;
        const bool is_disposable = has_links(database, 0);
        const bool is_whole = pages_init(&pages, database, log) &&
                              pages_copy(&pages, copy, is_disposable, &(struct heartbeat){0});
        close_descriptor(&copy);
        if (is_whole || is_disposable)
            return add_set_aside(remains, files, name, error);
        unlink(name);
    }
    return add(remains, files, database, log, error) != NULL;
}

bool remains_inherit(struct remains *remains, const struct files *files,
                     struct inheritance *inheritance, struct error *error)
{
    for (size_t index = 0;; index++) {
        CLEANUP(close_descriptor) int database = inheritance_take(inheritance, slot_of_file(index));
        CLEANUP(close_descriptor) int log = inheritance_take(inheritance, slot_of_log(index));
        if (database < 0)
            return true;
        if (!add_inherited(remains, files, database, log, error))
            return false;
    }
}

bool remains_gather(struct remains *remains, const struct files *files, struct error *error)
{
    CLEANUP(string_list_deinit) string_list paths = {0};
    if (!files_list_set_aside(files, &paths))
        return fail_memory(error);
    VECTOR_EACH (path, &paths)
        if (!add_set_aside(remains, files, *path, error))
            return false;
    return true;
}

const struct old_file *remains_find(const struct remains *remains, const char *path)
{
    return find_file(remains, key_of_path(path));
}

bool old_file_is_set_aside(const struct old_file *file)
{
    return is_same_file(file->key, key_of_path(file->path));
}

bool old_file_is_disposable(const struct old_file *file)
{
    return has_links(file->salvage.pages.file, old_file_is_set_aside(file) ? 1 : 0);
}

bool old_file_save(const struct old_file *file, const struct files *files,
                   struct heartbeat *heartbeat, struct error *error)
{
    char name[PATH_MAX];
    files_name_set_aside(files, identity_of_descriptor(file->salvage.pages.file), name);
    const bool is_disposable = old_file_is_disposable(file);
    CLEANUP(close_descriptor) int copy = create_set_aside(name);
    if (copy < 0)
        return fail_errno(error, "%s", name);
    if (pages_copy(&file->salvage.pages, copy, is_disposable, heartbeat))
        return true;
    error_set_errno(error, "%s", name);
    /* Otherwise a part of the copy may be the only one. */
    if (!is_disposable)
        unlink(name);
    return false;
}

bool remains_read(struct remains *remains, int64_t number, const struct result_facts *facts,
                  uint8_t *data, size_t size, uint64_t offset)
{
    CLEANUP(record_deinit) struct record record = {0};
    const uint64_t end = offset + size;
    pthread_rwlock_rdlock(&remains->lock);
    while (offset < end) {
        const uint64_t start = offset - offset % CHUNK_SIZE;
        struct span chunk = {0};
        for (size_t i = 0; i < remains->files.count && !chunk.size; i++)
            chunk = salvage_chunk(&remains->files.items[i]->salvage, number, facts, start, &record);
        if (!chunk.size)
            break;
        const size_t part = MIN(end, start + chunk.size) - offset;
        data = mempcpy(data, chunk.data + (offset - start), part);
        offset += part;
    }
    pthread_rwlock_unlock(&remains->lock);
    return offset == end;
}

bool remains_have_chunks(const struct remains *remains, int64_t number, uint64_t size)
{
    bool is_there = true;
    for (uint64_t offset = 0; offset < size && is_there; offset += CHUNK_SIZE) {
        is_there = false;
        VECTOR_EACH (file, &remains->files)
            is_there |= salvage_has_chunk(&(*file)->salvage, number, offset);
    }
    return is_there;
}

bool remains_note(struct remains *remains, const char *name, struct buffer *out)
{
    CLEANUP(record_deinit) struct record record = {0};
    bool is_found = false;
    pthread_rwlock_rdlock(&remains->lock);
    for (size_t i = remains->files.count; i > 0 && !is_found; i--)
        is_found = salvage_note(&remains->files.items[i - 1]->salvage, name, &record);
    pthread_rwlock_unlock(&remains->lock);
    if (is_found && record.bytes[1].size)
        buffer_append(out, record.bytes[1].data, record.bytes[1].size);
    return is_found;
}

void remains_close(struct remains *remains)
{
    pthread_rwlock_wrlock(&remains->lock);
    VECTOR_EACH (file, &remains->files)
        old_file_destroy(*file);
    vector_deinit(&remains->files);
    pthread_rwlock_unlock(&remains->lock);
}

/* From the last, because a successor stops at the first slot that is empty. */
void remains_retire(struct remains *remains, const struct files *files)
{
    for (size_t i = remains->files.count; i > 0; i--) {
        inheritance_keep(files->inheritance, slot_of_file(i - 1), -1);
        inheritance_keep(files->inheritance, slot_of_log(i - 1), -1);
    }
    remains_close(remains);
}
