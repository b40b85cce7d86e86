#include "fs/tools/files/decoded_file.h"

#include "convert/gsym/decoder.h"

bool decoded_file_open(struct decoded_file *decoded, const char *path, uint32_t version,
                       enum byte_order order, struct error *error)
{
    *decoded = (struct decoded_file){.pool = pool_create(0)};
    if (!gsym_model_init(&decoded->model) || !decoded->pool)
        return fail_memory(error);
    if (!gsym_file_open(&decoded->file, path, GSYM_MAPPED, error))
        return false;
    if (!gsym_decode(&decoded->file.reader, &decoded->model, error))
        return fail_in(error, path);
    decoded->encoding =
        encoding_for(&decoded->model, version ?: decoded->file.reader.version, order);
    return true;
}

void decoded_file_close(struct decoded_file *decoded)
{
    gsym_file_close(&decoded->file);
    gsym_model_deinit(&decoded->model);
    pool_destroy(decoded->pool);
}
