/*
 * A parcel is a result's bytes; its texts, each ended by NUL; its trace; and `struct label`.
 * Losing one is harmless, so a release that changes this form need only change LABEL_VERSION.
 */
#include "cache/inbox.h"

#include "cache/rows.h"
#include "convert/base/system.h"
#include "convert/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define FOLDER_FORMAT "%s.inbox"
#define USE_PREFIX "used-"
#define DRAFT_PREFIX "draft-"
#define MAX_INBOX_BYTES GIB
enum { LABEL_VERSION = 1, MAX_INBOX_FILES = 256, MAX_TRIES = 3, DECIMAL = 10 };

struct label {
    uint32_t version, maker, revision, quality;
    uint64_t size, digest;
    int64_t created, checksum;
};

int inbox_open(const char *cache_path)
{
    char path[PATH_MAX];
    struct stat status;
    int folder = format_array(path, FOLDER_FORMAT, cache_path)
                     ? open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                     : -1;
    if (folder >= 0 && (fstat(folder, &status) != 0 || status.st_uid != geteuid() ||
                        status.st_mode & (S_IWGRP | S_IWOTH))) {
        close_descriptor(&folder);
        errno = EACCES;
    }
    return folder;
}

void inbox_tidy(const char *cache_path)
{
    char path[PATH_MAX];
    if (format_array(path, FOLDER_FORMAT, cache_path))
        rmdir(path);
}

void inbox_list(int folder, string_list *names)
{
    DIR *stream = folder < 0 ? NULL : fdopendir(openat(folder, ".", O_RDONLY | O_CLOEXEC));
    if (!stream)
        return;
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (entry->d_name[0] != '.')
            string_list_add(names, text_of(entry->d_name));
    closedir(stream);
}

double inbox_fullness(const char *cache_path)
{
    CLEANUP(close_descriptor) int folder = inbox_open(cache_path);
    CLEANUP(string_list_deinit) string_list names = {0};
    double bytes = 0;
    inbox_list(folder, &names);
    VECTOR_EACH (name, &names) {
        struct stat status;
        if (fstatat(folder, *name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            bytes += (double)status.st_size;
    }
    return MAX(bytes / (double)MAX_INBOX_BYTES, (double)names.count / MAX_INBOX_FILES);
}

/* The owner removes an empty folder, also one that was made a moment ago. */
static int create_file(const char *cache_path, const char *name, int *folder)
{
    char path[PATH_MAX];
    char parent[PATH_MAX];
    int file = -1;

    if (!format_array(path, FOLDER_FORMAT, cache_path) || inbox_fullness(cache_path) >= 1) {
        errno = EAGAIN;
        return -1;
    }
    format_array(parent, "%.*s/", TEXT_ARGUMENTS(path_directory(path)));
    make_directories(parent, S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH);
    for (uint32_t tries = 0; tries < MAX_TRIES && file < 0; tries++) {
        close_descriptor(folder);
        if ((mkdir(path, S_IRWXU) == 0 || errno == EEXIST) &&
            (*folder = inbox_open(cache_path)) >= 0)
            file = openat(*folder, name, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    }
    return file;
}

struct inbox_name inbox_name_for(const char *identity, const char *variant)
{
    struct inbox_name name;
    format_array(
        name.text, "%016" PRIx64,
        XXH3_64bits_withSeed(identity, strlen(identity), XXH3_64bits(variant, strlen(variant))));
    return name;
}

static bool write_parcel(int file, const struct result_facts *facts, int descriptor)
{
    const char *const texts[] = {facts->identity, facts->variant, facts->options,
                                 facts->build_id, facts->source,  facts->report};
    const struct label label = {LABEL_VERSION,  facts->maker,         facts->revision,
                                facts->quality, facts->size,          facts->digest,
                                facts->created, facts_checksum(facts)};
    CLEANUP(buffer_deinit) struct buffer rest = {0};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_append(&rest, texts[i], strlen(texts[i]) + 1);
    buffer_append(&rest, facts->trace.data, facts->trace.size);
    buffer_append(&rest, &label, sizeof label);
    for (off_t offset = 0; (uint64_t)offset < facts->size;)
        if (sendfile(file, descriptor, &offset, facts->size - (uint64_t)offset) <= 0)
            return false;
    return !rest.failed && write_all(file, rest.data, rest.size);
}

bool inbox_add(const char *cache_path, const struct result_facts *facts, int descriptor)
{
    char draft[32];
    format_array(draft, DRAFT_PREFIX "%08x%08x", arc4random(), arc4random());
    CLEANUP(close_descriptor) int folder = -1;
    CLEANUP(close_descriptor) int file = create_file(cache_path, draft, &folder);
    if (file < 0)
        return false;
    if (write_parcel(file, facts, descriptor) &&
        renameat(folder, draft, folder, inbox_name_for(facts->identity, facts->variant).text) == 0)
        return true;
    const int cause = errno;
    unlinkat(folder, draft, 0);
    errno = cause;
    return false;
}

bool inbox_add_use(const char *cache_path, int64_t number)
{
    char name[32];
    format_array(name, USE_PREFIX "%" PRId64, number);
    CLEANUP(close_descriptor) int folder = -1;
    CLEANUP(close_descriptor) int file = create_file(cache_path, name, &folder);
    return file >= 0;
}

int64_t inbox_use_of(const char *name)
{
    return starts_with(name, USE_PREFIX) ? strtoll(name + strlen(USE_PREFIX), NULL, DECIMAL) : 0;
}

bool inbox_is_draft(const char *name)
{
    return starts_with(name, DRAFT_PREFIX);
}

static bool read_facts(struct span file, struct result_facts *facts)
{
    struct label label;
    file.size -= sizeof label;
    memcpy(&label, file.data + file.size, sizeof label);
    *facts = (struct result_facts){.maker = label.maker,
                                   .revision = label.revision,
                                   .quality = label.quality,
                                   .size = label.size,
                                   .digest = label.digest,
                                   .created = label.created};
    const char **const texts[] = {&facts->identity, &facts->variant, &facts->options,
                                  &facts->build_id, &facts->source,  &facts->report};
    uint64_t offset = label.size;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct text text = span_string(file, offset);
        if (!text.data)
            return false;
        *texts[i] = text.data;
        offset += text.size + 1;
    }
    facts->trace = (struct span){file.data + offset, file.size - offset};
    return label.version == LABEL_VERSION && label.checksum == facts_checksum(facts) &&
           !is_upload(facts) && label.digest == XXH3_64bits(file.data, label.size);
}

bool parcel_open(struct parcel *parcel, int folder, const char *name)
{
    struct stat status;
    *parcel = (struct parcel){
        .descriptor = openat(folder, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)};
    if (fstat(parcel->descriptor, &status) != 0 || (size_t)status.st_size < sizeof(struct label))
        return false;
    const void *memory =
        mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, parcel->descriptor, 0);
    if (memory == MAP_FAILED)
        return false;
    parcel->file = (struct span){memory, (size_t)status.st_size};
    return read_facts(parcel->file, &parcel->facts);
}

void parcel_close(struct parcel *parcel)
{
    if (parcel->file.data)
        munmap((void *)parcel->file.data, parcel->file.size);
    close_descriptor(&parcel->descriptor);
}
