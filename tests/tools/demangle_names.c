/*
 * usage: demangle_names NAME...
 * Prints what gsymfs_demangle makes of each name, or the name. It fails unless threads with the
 * least stack, asking first, at once and on both sides of a fork, get the same.
 */
#include <gsymfs.h>

#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3, ASKERS = 2 * THREADS };

/* Sanitizers make frames larger. */
#ifdef GSYMFS_SANITIZED
#define STACK_SIZE (4 * PTHREAD_STACK_MIN)
#else
#define STACK_SIZE PTHREAD_STACK_MIN
#endif

static char **names;

/* A hash of all the answers. They are printed if `out` is not NULL. */
static uint64_t ask_all(FILE *out)
{
    uint64_t hash = 0;
    for (size_t i = 0; names[i]; i++) {
        char *answer = gsymfs_demangle(names[i]);
        for (const char *letter = answer ?: "?"; *letter; letter++)
            hash = hash * 31 + (uint8_t)*letter;
        if (out)
            fprintf(out, "%s\n", answer ?: names[i]);
        free(answer);
    }
    return hash;
}

static void *ask_in_thread(void *hash)
{
    *(uint64_t *)hash = ask_all(NULL);
    return NULL;
}

static bool ask_in_threads(uint64_t hashes[THREADS])
{
    pthread_t threads[THREADS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    for (size_t i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], &attributes, ask_in_thread, &hashes[i]) != 0)
            return false;
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return true;
}

int main(int count, char **words)
{
    uint64_t *hashes = mmap(NULL, ASKERS * sizeof *hashes, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (count < 2 || hashes == MAP_FAILED)
        return EXIT_FAILURE;
    names = words + 1;
    /* This starts the library's child before the fork, and leaves the names unknown. */
    free(gsymfs_demangle("_Z5startIiEvT_"));
    const pid_t child = fork();
    if (child == 0)
        return !ask_in_threads(hashes + THREADS);
    int status = 0;
    if (child < 0 || !ask_in_threads(hashes) || waitpid(child, &status, 0) < 0 || status)
        return EXIT_FAILURE;
    const uint64_t hash = ask_all(stdout);
    for (size_t i = 0; i < ASKERS; i++)
        if (hashes[i] != hash)
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
