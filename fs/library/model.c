#include "convert/convert.h"
#include "fs/library/private.h"

_Static_assert((int)GSYMFS_BIG_ENDIAN == (int)ORDER_BIG, "the byte orders are the converter's");

void gsymfs_model_destroy(struct gsymfs_model *model)
{
    if (!model)
        return;
    gsym_model_deinit(&model->model);
    free(model->report);
    free(model);
}

const char *gsymfs_model_report(const struct gsymfs_model *model)
{
    return model->report;
}

size_t gsymfs_model_count(const struct gsymfs_model *model)
{
    return model->model.functions.count;
}

static bool has_index(const struct gsymfs_model *model, size_t index, struct gsymfs_error *error)
{
    return index < model->model.functions.count ||
           refuse(error, EINVAL, "there is no function with that index");
}

bool gsymfs_model_get(const struct gsymfs_model *model, size_t index,
                      struct gsymfs_function *function)
{
    if (!has_index(model, index, NULL))
        return false;
    const struct gsym_function *own = &model->model.functions.items[index];
    *function = (struct gsymfs_function){own->start, own->size, own->row_count, own->inline_count,
                                         string_table_get(model->model.names, own->name).data};
    return true;
}

static bool add_name(struct gsymfs_model *model, const char *name, uint32_t *number,
                     struct gsymfs_error *error)
{
    if (!name || !name[0])
        return refuse(error, EINVAL, "a function needs a name");
    const uint32_t added = string_table_add(model->model.names, text_of(name));
    if (added)
        *number = added;
    return added || refuse(error, ENOMEM, "out of memory");
}

bool gsymfs_model_add(struct gsymfs_model *model, uint64_t start, uint32_t size, const char *name,
                      struct gsymfs_error *error)
{
    struct gsym_model *own = &model->model;
    struct gsym_function function = {.start = start, .size = size};
    const size_t index = count_up_to(own->functions.items, own->functions.count, start, start);
    if (size == 0 || start + size < start)
        return refuse(error, EINVAL, "a function needs a size that fits in the address space");
    if ((index > 0 && gsym_function_end(&own->functions.items[index - 1]) > start) ||
        (index < own->functions.count && own->functions.items[index].start < start + size))
        return refuse(error, EINVAL, "the function overlaps another");
    if (!add_name(model, name, &function.name, error))
        return false;
    if (!vector_push(&own->functions, function))
        return refuse(error, ENOMEM, "out of memory");
    struct gsym_function *place = &own->functions.items[index];
    memmove(place + 1, place, (own->functions.count - 1 - index) * sizeof *place);
    *place = function;
    own->base = MIN(own->base, start);
    return true;
}

bool gsymfs_model_drop(struct gsymfs_model *model, size_t index, struct gsymfs_error *error)
{
    if (!has_index(model, index, error))
        return false;
    struct gsym_function *place = &model->model.functions.items[index];
    model->model.functions.count--;
    memmove(place, place + 1, (model->model.functions.count - index) * sizeof *place);
    return true;
}

bool gsymfs_model_rename(struct gsymfs_model *model, size_t index, const char *name,
                         struct gsymfs_error *error)
{
    return has_index(model, index, error) &&
           add_name(model, name, &model->model.functions.items[index].name, error);
}

void *gsymfs_model_encode(struct gsymfs_model *model, uint32_t version,
                          enum gsymfs_byte_order order, size_t *size, struct gsymfs_error *error)
{
    if (version > 2 || (uint32_t)order > GSYMFS_BIG_ENDIAN) {
        refuse(error, EINVAL, "there is no such version or byte order");
        return NULL;
    }
    struct gsym_model *own = &model->model;
    CLEANUP(gsym_output_deinit) struct gsym_output output = {0};
    struct error failure;
    struct pool *pool = pool_create(model->threads);
    fail_memory(&failure);
    void *bytes = pool && gsym_encode(own, 0, own->functions.count,
                                      encoding_for(own, version, (enum byte_order)order), pool,
                                      &output, &failure)
                      ? gsym_output_join(&output)
                      : NULL;
    pool_destroy(pool);
    if (bytes)
        *size = output.size;
    else
        export_error(error, &failure);
    return bytes;
}
