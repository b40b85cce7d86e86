/*
 * readers MOUNTPOINT MODELS COUNT SEED
 * COUNT threads check MOUNTPOINT/NAME against MODELS/NAME, for every NAME in MODELS, until standard
 * input ends. The first error, wrong byte or SIGBUS is printed, and ends them with status 1.
 */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DECIMAL = 10, MAX_READERS = 1024, LARGEST_READ = 1 << 16, LONGEST_REST = 4000 };

/* A reader's file N is exchanged a sixteenth as often as its file N - 1. */
enum { FILES_EACH = 4, AGE_BITS = 4 };

/* Three opens in four are of a few names, or else all readers would be waiting for conversions. */
enum { POPULAR_MODELS = 16, RARE_SHARE = 4 };

struct model {
    const char *name;
    const char *bytes;
    size_t size;
};

struct open_file {
    const struct model *model;
    int descriptor;
    char *view;
    struct stat status;
};

struct reader {
    pthread_t thread;
    unsigned seed;
    struct open_file files[FILES_EACH];
};

static int mountpoint;
static struct model *models;
static size_t model_count;
static atomic_bool is_ending;
static _Atomic uint64_t opens, listings, bytes;

static size_t below(struct reader *reader, size_t limit)
{
    return (size_t)rand_r(&reader->seed) % limit;
}

static void compare(const struct model *model, const char *found, size_t offset, size_t size)
{
    if (memcmp(found, model->bytes + offset, size) != 0)
        errx(EXIT_FAILURE, "%s: wrong bytes in the %zu at %zu", model->name, size, offset);
    bytes += size;
}

static void check_status(const struct open_file *file)
{
    struct statx status;
    if (statx(file->descriptor, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS,
              &status) != 0)
        err(EXIT_FAILURE, "%s: statx", file->model->name);
    if (status.stx_size != file->model->size || status.stx_ino != file->status.st_ino ||
        status.stx_mtime.tv_sec != file->status.st_mtime)
        errx(EXIT_FAILURE, "%s: its size, number or time has changed", file->model->name);
}

static void drop_pages(const struct open_file *file)
{
    if (madvise(file->view, file->model->size, MADV_DONTNEED) != 0 ||
        (errno = posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_DONTNEED)) != 0)
        err(EXIT_FAILURE, "%s: cannot drop its pages", file->model->name);
}

static void read_through(struct reader *reader, const struct open_file *file)
{
    char part[LARGEST_READ];
    for (size_t offset = 0; offset < file->model->size;) {
        const ssize_t size =
            pread(file->descriptor, part, 1 + below(reader, sizeof part), (off_t)offset);
        if (size < 0)
            err(EXIT_FAILURE, "%s: read at %zu", file->model->name, offset);
        if (size == 0 || offset + (size_t)size > file->model->size)
            errx(EXIT_FAILURE, "%s: %zd bytes at %zu", file->model->name, size, offset);
        compare(file->model, part, offset, (size_t)size);
        offset += (size_t)size;
    }
}

/* It reads nothing, so that some pages are first touched many servers later. */
static void open_any(struct reader *reader, struct open_file *file)
{
    const size_t choices =
        below(reader, RARE_SHARE) ? MIN(model_count, POPULAR_MODELS) : model_count;
    const struct model *model = &models[below(reader, choices)];
    *file =
        (struct open_file){.model = model, .descriptor = openat(mountpoint, model->name, O_RDONLY)};
    if (file->descriptor < 0 || fstat(file->descriptor, &file->status) != 0)
        err(EXIT_FAILURE, "%s: open", model->name);
    if ((size_t)file->status.st_size != model->size)
        errx(EXIT_FAILURE, "%s: size %jd", model->name, (intmax_t)file->status.st_size);
    file->view = mmap(NULL, model->size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (file->view == MAP_FAILED)
        err(EXIT_FAILURE, "%s: mmap", model->name);
    opens++;
}

static void check(struct reader *reader, const struct open_file *file)
{
    drop_pages(file);
    if (below(reader, 2))
        read_through(reader, file);
    else
        compare(file->model, file->view, 0, file->model->size);
    check_status(file);
}

static void check_and_close(struct reader *reader, const struct open_file *file)
{
    check(reader, file);
    if (munmap(file->view, file->model->size) != 0 || close(file->descriptor) != 0)
        err(EXIT_FAILURE, "%s: close", file->model->name);
}

static int compare_names(const void *name, const void *model)
{
    return strcmp(name, ((const struct model *)model)->name);
}

static int is_gsym(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');
    return suffix && strcmp(suffix, ".gsym") == 0;
}

/* Which files are cached changes all the time, but each is a model, and is there once. */
static void list(void)
{
    struct dirent **entries = NULL;
    const int count = scandirat(mountpoint, ".", &entries, is_gsym, alphasort);
    if (count < 0)
        err(EXIT_FAILURE, "cannot list the mount");
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (!bsearch(name, models, model_count, sizeof *models, compare_names) ||
            (i + 1 < count && strcmp(name, entries[i + 1]->d_name) == 0))
            errx(EXIT_FAILURE, "%s is listed twice, or is no model", name);
        free(entries[i]);
    }
    free(entries);
    listings++;
}

static void *keep_reading(void *context)
{
    struct reader *reader = context;
    for (size_t i = 0; i < FILES_EACH; i++)
        open_any(reader, &reader->files[i]);
    while (!is_ending) {
        for (size_t i = 0; i < FILES_EACH; i++) {
            if (below(reader, (size_t)1 << (AGE_BITS * i)) == 0) {
                check_and_close(reader, &reader->files[i]);
                open_any(reader, &reader->files[i]);
            }
        }
        const size_t choice = below(reader, FILES_EACH + 1);
        if (choice == FILES_EACH)
            list();
        else
            check(reader, &reader->files[choice]);
        usleep((useconds_t)below(reader, LONGEST_REST));
    }
    for (size_t i = 0; i < FILES_EACH; i++)
        check_and_close(reader, &reader->files[i]);
    return NULL;
}

static void load_models(const char *path)
{
    struct dirent **entries = NULL;
    const int folder = open(path, O_RDONLY | O_DIRECTORY);
    const int count = scandir(path, &entries, is_gsym, alphasort);
    if (count <= 0 || !(models = calloc((size_t)count, sizeof *models)))
        errx(EXIT_FAILURE, "%s: no models", path);
    for (; model_count < (size_t)count; model_count++) {
        const char *name = strdup(entries[model_count]->d_name);
        const int file = openat(folder, entries[model_count]->d_name, O_RDONLY);
        const size_t size = (size_t)lseek(file, 0, SEEK_END);
        const char *view = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
        if (!name || view == MAP_FAILED)
            err(EXIT_FAILURE, "%s/%s", path, entries[model_count]->d_name);
        models[model_count] = (struct model){name, view, size};
        close(file);
        free(entries[model_count]);
    }
    free(entries);
}

static void report_bus_error(int number)
{
    static const char message[] = "readers: SIGBUS\n";
    (void)number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILURE);
}

int main(int count, char **arguments)
{
    static struct reader readers[MAX_READERS];
    const size_t reader_count = count == 5 ? strtoul(arguments[3], NULL, DECIMAL) : 0;
    if (reader_count == 0 || reader_count > MAX_READERS)
        errx(EXIT_FAILURE, "usage: readers MOUNTPOINT MODELS COUNT SEED");
    signal(SIGBUS, report_bus_error);
    mountpoint = open(arguments[1], O_RDONLY | O_DIRECTORY);
    if (mountpoint < 0)
        err(EXIT_FAILURE, "%s", arguments[1]);
    load_models(arguments[2]);
    for (size_t i = 0; i < reader_count; i++) {
        readers[i].seed = (unsigned)(strtoul(arguments[4], NULL, DECIMAL) + i);
        if ((errno = pthread_create(&readers[i].thread, NULL, keep_reading, &readers[i])) != 0)
            err(EXIT_FAILURE, "cannot start a reader");
    }
    /* Not through stdio: a reader's exit would wait for the lock of stdin in newer glibc. */
    while (read(STDIN_FILENO, &(char){0}, 1) > 0) {
    }
    is_ending = true;
    for (size_t i = 0; i < reader_count; i++)
        pthread_join(readers[i].thread, NULL);
    printf("{\"opens\": %ju, \"listings\": %ju, \"bytes\": %ju}\n", (uintmax_t)opens,
           (uintmax_t)listings, (uintmax_t)bytes);
    return EXIT_SUCCESS;
}
