/* A GSYM file. Any may be looked up in; one that decodes must be transcoded and written as DWARF.
 */
#include "convert/gsym/decoder.h"
#include "convert/gsym/lookup.h"
#include "convert/gsym/writer.h"
#include "convert/small/small.h"
#include "tests/fuzz/harness.h"

enum { MAX_FUNCTIONS_TRIED = 16, MAX_FRAMES = 3, LARGEST_OFFSET = 100 };

static void look_up(const struct gsym_reader *reader, struct gsym_finder *finder, uint64_t address,
                    bool is_verified)
{
    struct gsym_frame frames[MAX_FRAMES];
    struct error error = {.message = "a verified file fails a lookup"};
    size_t count = 0;
    const struct gsym_place place = gsym_place_of(reader, address);
    struct gsym_record record;
    enum gsym_lookup_status status = gsym_record_at(reader, place, &record);
    if (status == GSYM_FOUND)
        status = gsym_record_frames(reader, &record, place.offset, frames, MAX_FRAMES, &count);
    require(!is_verified || status != GSYM_DAMAGED, &error);
    for (size_t i = 0; i < MIN(count, (size_t)MAX_FRAMES); i++)
        require(strlen(frames[i].name) < reader->strings.size ||
                    fail(&error, ERROR_DAMAGED, "a name is longer than its table"),
                &error);
    struct gsym_frame quick[MAX_FRAMES];
    size_t quick_count = 0;
    bool is_same = gsym_lookup(finder, place, quick, MAX_FRAMES, &quick_count) == status &&
                   quick_count == count;
    for (size_t i = 0; is_same && i < MIN(count, (size_t)MAX_FRAMES); i++)
        is_same = quick[i].name == frames[i].name && quick[i].line == frames[i].line &&
                  strcmp(quick[i].basename, frames[i].basename) == 0;
    require(is_same || fail(&error, ERROR_DAMAGED, "a walk and an index differ"), &error);
}

static void transcode(struct gsym_model *model, struct gsym_encoding encoding)
{
    CLEANUP(gsym_output_deinit) struct gsym_output output = {0};
    CLEANUP(gsym_model_deinit) struct gsym_model again;
    struct pool *pool = pool_create(1);
    struct gsym_reader reader;
    struct error error;
    require((gsym_model_init(&again) && pool) || fail_memory(&error), &error);
    if (gsym_encode(model, 0, model->functions.count, encoding, pool, &output, &error)) {
        uint8_t *bytes = gsym_output_join(&output);
        require(gsym_reader_init(&reader, (struct span){bytes, output.size}, &error) &&
                    gsym_decode(&reader, &again, &error),
                &error);
        free(bytes);
    }
    pool_destroy(pool);
}

static void write_small_file(struct span gsym, bool is_verified)
{
    struct kept_section sections[] = {
        {}, {{.sh_flags = SHF_ALLOC | SHF_EXECINSTR, .sh_size = MIB}, ".text"}};
    const struct image image = {
        .address_size = gsym.size & 1 ? 4 : 8,
        .elf = {.kind.big_endian = gsym.size & 2, .sections = {sections, 2, 2}}};
    CLEANUP(small_file_deinit) struct small_file file;
    struct error error;
    if (small_file_make(&file, gsym, &image, &error))
        free(gsym_output_join(&file.output));
    else
        require(!is_verified, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(gsym_model_deinit) struct gsym_model model;
    struct gsym_reader reader;
    struct error error;
    if (!gsym_model_init(&model) || !gsym_reader_init(&reader, (struct span){data, size}, &error))
        return 0;
    const bool is_verified = gsym_decode(&reader, &model, &error);
    struct gsym_finder *finder = gsym_finder_create(&reader);
    require(finder || fail_memory(&error), &error);
    for (size_t i = 0; i < MIN(reader.function_count, (size_t)MAX_FUNCTIONS_TRIED); i++)
        for (uint64_t offset = 0; offset <= LARGEST_OFFSET; offset += 1 + offset / 2)
            look_up(&reader, finder, gsym_reader_start(&reader, i) + offset, is_verified);
    gsym_finder_destroy(finder);
    write_small_file((struct span){data, size}, is_verified);
    if (is_verified)
        transcode(&model, (struct gsym_encoding){1 + (size & 1), size & 2});
    return 0;
}
