/* Prints the median time of an open and close of PATH, in milliseconds.
 *
 * usage: time_opens found|missing PATH COUNT MAPPINGS memory|file
 *
 * Every open must end as the first word says. The process first grows to MAPPINGS mappings, of
 * memory or of a file.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static double now_in_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare_times(const void *left, const void *right)
{
    const double first = *(const double *)left;
    const double second = *(const double *)right;
    return (first > second) - (first < second);
}

static size_t count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps)
        err(1, "/proc/self/maps");
    size_t count = 0;
    for (int letter = getc(maps); letter != EOF; letter = getc(maps))
        count += letter == '\n';
    fclose(maps);
    return count;
}

/* Neighbours differ in their rights, or the kernel would join them. */
static void map_until(size_t total, bool of_file)
{
    const int file = of_file ? open("/proc/self/exe", O_RDONLY) : -1;
    const int flags = of_file ? MAP_PRIVATE : MAP_PRIVATE | MAP_ANONYMOUS;
    for (size_t count = count_mappings(); count < total; count++) {
        const int rights = count % 2 ? PROT_READ : PROT_READ | PROT_WRITE;
        if (mmap(NULL, 1, rights, flags, file, 0) == MAP_FAILED)
            err(1, "cannot make %zu mappings", total);
    }
}

static double time_open(const char *path, bool should_exist)
{
    const double start = now_in_milliseconds();
    const int descriptor = open(path, O_RDONLY);
    if (descriptor < 0 && (should_exist || errno != ENOENT))
        err(1, "%s", path);
    if (descriptor >= 0 && !should_exist)
        errx(1, "%s exists", path);
    if (descriptor >= 0)
        close(descriptor);
    return now_in_milliseconds() - start;
}

int main(int word_count, char **words)
{
    if (word_count != 6)
        errx(2, "usage: time_opens found|missing PATH COUNT MAPPINGS memory|file");
    const bool should_exist = strcmp(words[1], "found") == 0;
    const size_t count = strtoul(words[3], NULL, 10);
    double *times = count ? calloc(count, sizeof *times) : NULL;
    if (!times)
        errx(1, "cannot time %s opens", words[3]);
    map_until(strtoul(words[4], NULL, 10), strcmp(words[5], "file") == 0);
    for (size_t i = 0; i < count; i++)
        times[i] = time_open(words[2], should_exist);
    qsort(times, count, sizeof *times, compare_times);
    printf("%.6f\n", times[count / 2]);
    free(times);
    return 0;
}
