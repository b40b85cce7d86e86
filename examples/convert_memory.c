/*
 * Converts a binary that is in memory, here because it came through a pipe. Nothing is searched
 * for, so it must hold its own DWARF or symbols. The GSYM goes to standard output.
 *
 *     cc convert_memory.c $(pkg-config --cflags --libs gsymfs) -o convert_memory
 *     ./convert_memory <program >program.gsym
 */
#include <gsymfs.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 1 << 16, GSYM_VERSION = 1 };

static void *read_all(FILE *file, size_t *size)
{
    char *data = NULL;
    *size = 0;
    for (size_t capacity = FIRST_CAPACITY; !feof(file); capacity *= 2) {
        char *larger = ferror(file) ? NULL : realloc(data, capacity);
        if (!larger) {
            free(data);
            return NULL;
        }
        data = larger;
        *size += fread(data + *size, 1, capacity - *size, file);
    }
    return data;
}

static int complain(const char *message)
{
    fprintf(stderr, "convert_memory: %s\n", message);
    return EXIT_FAILURE;
}

int main(void)
{
    size_t size = 0;
    void *image = read_all(stdin, &size);
    if (!image)
        return complain("cannot read standard input");

    struct gsymfs_error error;
    const struct gsymfs_input input = {.role = GSYMFS_IMAGE, .data = image, .size = size};
    struct gsymfs_model *model = gsymfs_convert_memory(&input, 1, NULL, &error);
    free(image);
    if (!model)
        return complain(error.message);

    struct gsymfs_function function;
    for (size_t i = 0; gsymfs_model_get(model, i, &function); i++)
        fprintf(stderr, "%s\n", function.name);

    void *gsym = gsymfs_model_encode(model, GSYM_VERSION, GSYMFS_ORDER_OF_IMAGE, &size, &error);
    gsymfs_model_destroy(model);
    if (!gsym)
        return complain(error.message);
    const bool is_written = fwrite(gsym, 1, size, stdout) == size && fflush(stdout) == 0;
    free(gsym);
    return is_written ? EXIT_SUCCESS : complain("cannot write to standard output");
}
