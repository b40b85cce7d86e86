#include "fs/resolve/results/record.h"

#include "convert/base/text.h"
#include "convert/belonging.h"
#include "convert/report/image_json.h"

#include <xxhash.h>

/* In seconds: for how long a note is kept in memory too, until the cache surely has it. */
#define SAVING_TIME 600.0

void record_of_binary(struct image *record, const struct binary *binary)
{
    CLEANUP(object_deinit) struct object object = {0};
    if (binary_read_headers(binary, &object) && !image_of_object(record, &object))
        image_deinit(record);
}

/* With no segments to compare, the file's base and its functions must bear the offer out. */
static bool read_evidence(struct span gsym, const struct image *offered, struct evidence *evidence)
{
    struct gsym_reader reader;
    struct error ignored;
    if (offered->segments.count == 0)
        return offered->is_relocatable;
    return gsym_reader_init(&reader, gsym, &ignored) &&
           reader.base == offered->segments.items[0].address && evidence_of_gsym(evidence, &reader);
}

bool record_learn(struct image *known, struct span gsym, const struct image *offered)
{
    CLEANUP(evidence_deinit) struct evidence debug = {.image = known};
    struct error ignored;
    if (!image_lacks_offsets(known) || !offered->has_segments)
        return false;
    const bool says_more = known->has_segments
                               ? image_has_offsets(offered) && image_has_segments_of(known, offered)
                               : read_evidence(gsym, offered, &debug);
    return says_more && check_belonging(&(struct evidence){.image = offered}, &debug, &ignored) &&
           image_take_layout(known, offered);
}

static uint64_t key_of(const struct resolver *resolver, const char *digits)
{
    return XXH3_64bits_withSeed(digits, strlen(digits), resolver->seed);
}

void record_recall(struct resolver *resolver, const char *digits, struct image *known,
                   struct span gsym)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    CLEANUP(image_deinit) struct image note = {0};
    if (!image_lacks_offsets(known))
        return;
    if (!expiring_holds(&resolver->memos[MEMO_RECORD], key_of(resolver, digits), &text))
        cache_load_note(resolver->cache, digits, &text);
    image_from_text(&note, buffer_string(&text));
    record_learn(known, gsym, &note);
}

struct note {
    struct cache *cache;
    struct build_id_text name;
    char text[];
};

static void save_note(void *context)
{
    struct note *note = context;
    cache_save_note(note->cache, note->name.digits,
                    (struct span){(const uint8_t *)note->text, strlen(note->text)});
    free(note);
}

/* The cache's writer may be busy with this very result, and somebody is waiting to read that. */
void record_save(struct resolver *resolver, const char *digits, const struct image *record,
                 bool waits)
{
    json_auto_t *json = json_object();
    image_to_json(record, json);
    CLEANUP(free_string) char *text = json_dumps(json, JSON_COMPACT);
    struct note *note = text ? malloc(sizeof *note + strlen(text) + 1) : NULL;
    if (!note)
        return;
    note->cache = resolver->cache;
    format_array(note->name.digits, "%s", digits);
    stpcpy(note->text, text);
    expiring_add(&resolver->memos[MEMO_RECORD], key_of(resolver, digits), SAVING_TIME,
                 (struct span){(const uint8_t *)text, strlen(text)});
    if (waits || !threads_run(&resolver->threads, save_note, note))
        save_note(note);
    /* The fleet's store is to hear of it at the next chance. */
    struct build_id id;
    if (build_id_parse(&id, text_of(digits)))
        followed_forget_offer(&resolver->followed, &id);
}

void id_record_init(struct id_record *record, struct resolver *resolver, struct result *result)
{
    struct error ignored;
    *record = (struct id_record){0};
    image_from_text(&record->image, result_facts(result)->report);
    if (!record->image.has_segments)
        load_result(result, &record->gsym, &ignored);
    record_recall(resolver, result_facts(result)->build_id, &record->image,
                  buffer_span(&record->gsym));
}

void id_record_deinit(struct id_record *record)
{
    image_deinit(&record->image);
    buffer_deinit(&record->gsym);
}

void record_offer(struct resolver *resolver, struct result *result, const struct image *offered,
                  bool waits)
{
    CLEANUP(id_record_deinit) struct id_record record;
    id_record_init(&record, resolver, result);
    if (record_learn(&record.image, buffer_span(&record.gsym), offered))
        record_save(resolver, result_facts(result)->build_id, &record.image, waits);
}

void record_inherit(struct resolver *resolver, struct result *result, const struct result *other,
                    bool waits)
{
    if (!other || other == result || resolver->settings->is_guest)
        return;
    CLEANUP(image_deinit) struct image offered = {0};
    image_from_text(&offered, result_facts(other)->report);
    record_offer(resolver, result, &offered, waits);
}

json_t *report_of_answer(const struct answer *answer)
{
    const struct result_facts *facts = result_facts(answer->result);
    const struct stat *file = &answer->file;
    json_t *report = json_loads(facts->report, 0, NULL);
    image_to_json(&answer->image, report);
    json_object_update_new(report,
                           json_pack("{sI ss sI so}", "size", (json_int_t)facts->size, "options",
                                     facts->options, "revision", (json_int_t)facts->revision,
                                     "checksum", json_of_hex(facts->digest)));
    if (file->st_ino)
        json_object_set_new(report, "file",
                            json_pack("{sI sI sI}", "inode", (json_int_t)file->st_ino, "size",
                                      (json_int_t)file->st_size, "modified",
                                      (json_int_t)file->st_mtime));
    return report;
}
