#include "cache/errands.h"

#include "cache/losses.h"
#include "cache/memory.h"
#include "cache/numbers.h"
#include "convert/base/text.h"

#include <inttypes.h>

#define NOTE_PREFIX "rescued "

struct note_name {
    char text[64];
};

static struct note_name name_of_note(const struct errand *errand)
{
    struct note_name name;
    format_array(name.text, NOTE_PREFIX "%" PRIx64 " %" PRId64, errand->file->identity,
                 errand->number);
    return name;
}

static bool errand_is_noted(struct cache *cache, const struct errand *errand,
                            struct database *database)
{
    CLEANUP(buffer_deinit) struct buffer ignored = {0};
    const struct note_name name = name_of_note(errand);
    return execute(database, "SELECT 1 FROM notes WHERE name = ?", "t", name.text) ||
           remains_note(&cache->remains, name.text, &ignored);
}

void errand_note(struct cache *cache, const struct errand *errand)
{
    if (errand->file)
        execute(&cache->writer, "INSERT OR IGNORE INTO notes VALUES (?, x'')", "t",
                name_of_note(errand).text);
}

void errands_clear_notes(struct cache *cache)
{
    execute(&cache->writer, "DELETE FROM notes WHERE name GLOB '" NOTE_PREFIX "*'", "");
}

/* Needs `lock`. An old file is never given up for want of memory. */
static void add_errand(struct errand errand, struct result *result)
{
    struct rescue *rescue = &result->cache->rescue;
    errand.result = result;
    if (!vector_push(&rescue->errands, errand)) {
        rescue->is_incomplete = true;
        return;
    }
    memory_retain(result);
    result->errands++;
}

void errand_end(struct errand *errand)
{
    struct result *result = errand->result;
    struct cache *cache = result->cache;
    pthread_mutex_lock(&cache->lock);
    result->errands--;
    memory_leave_old_file(result);
    memory_release(result);
    pthread_mutex_unlock(&cache->lock);
    errand->result = NULL;
}

void lose_in_old_file(struct result *result)
{
    struct cache *cache = result->cache;
    pthread_mutex_lock(&cache->lock);
    const bool is_news = !result->is_removed;
    const bool had_id = result->wants_id;
    result->is_lost |= is_news && result->rank >= RANK_IRREPLACEABLE;
    result->is_replaced = false;
    result->is_damaged = true;
    memory_mark_removed(result);
    pthread_mutex_unlock(&cache->lock);
    cache->damaged += is_news;
    if (is_news && had_id)
        loss_log(cache, result->facts.build_id, result->facts.source, "it is damaged");
}

void errand_add_orphan(struct result *result)
{
    memory_enter_old_file(result, result->number);
    add_errand((struct errand){.number = result->number}, result);
}

void errands_add_held(struct cache *cache)
{
    CLEANUP(result_list_deinit) result_list held = {0};
    pthread_mutex_lock(&cache->lock);
    memory_forget_idle(cache);
    memory_list_held(cache, &held);
    VECTOR_EACH (item, &held) {
        struct result *result = *item;
        result->wants_id |= result->is_published;
        result->has_all_siblings = false;
        errand_add_orphan(result);
    }
    pthread_mutex_unlock(&cache->lock);
}

/* Where damage hides whether an upload was pinned, it is taken to be. */
static enum rank rank_of(const struct relic *relic, const struct result_facts *facts)
{
    if (!relic->has_rank)
        return is_upload(facts)  ? RANK_PINNED
               : relic->build_id ? RANK_IRREPLACEABLE
                                 : RANK_ORDINARY;
    /* As uploads were before format 3. */
    return is_upload(facts) && relic->rank == RANK_IRREPLACEABLE ? RANK_UPLOAD : relic->rank;
}

static bool is_same_result(const struct result_facts *one, const struct result_facts *other)
{
    return one->size == other->size && one->digest == other->digest &&
           strcmp(one->build_id, other->build_id) == 0;
}

/* Needs `lock`. Gives a reference. The number stays, for open files, unless another result has it.
 */
static struct result *bring_in(struct cache *cache, int64_t number,
                               const struct result_facts *facts, const struct row *stored)
{
    struct result *result = memory_find_number(cache, number);
    if (result && is_same_result(&result->facts, facts))
        return memory_retain(result);
    const bool is_stored =
        !result && stored->state == ROW_SOUND && is_same_result(&stored->facts, facts);
    const bool is_taken = result || stored->state != ROW_ABSENT;
    if (!(result = result_create(cache, facts, -1)))
        return NULL;
    memory_add(result, is_taken && !is_stored ? numbers_next(cache) : number);
    if (!is_stored)
        memory_enter_old_file(result, number);
    return result;
}

static void take_up_result(struct cache *cache, struct errand errand, const struct relic *relic,
                           const struct result_facts *facts, const struct row *stored)
{
    const enum rank rank = rank_of(relic, facts);
    const bool has_id = rank >= RANK_IRREPLACEABLE ||
                        (relic->build_id && strcmp(relic->build_id, facts->build_id) == 0);
    pthread_mutex_lock(&cache->lock);
    const bool is_discarded = memory_is_discarded(cache, relic->number);
    CLEANUP(result_release) struct result *result = bring_in(cache, relic->number, facts, stored);
    cache->rescue.is_incomplete |= !result;
    if (result) {
        result->rank = stronger_rank(result->rank, rank);
        result->used = MAX(result->used, relic->used);
        result->wants_id |= has_id;
        if (is_discarded)
            memory_mark_removed(result);
        result->is_lost |=
            rank >= RANK_IRREPLACEABLE && number_list_has(&cache->spoiled, relic->number);
        add_errand(errand, result);
    }
    pthread_mutex_unlock(&cache->lock);
    if (result && result->old_number &&
        !remains_have_chunks(&cache->remains, relic->number, facts->size))
        lose_in_old_file(result);
}

/* It gets a result that has nothing but the ID. */
static void take_up_loss(struct cache *cache, struct errand errand, const char *build_id,
                         enum rank rank)
{
    CLEANUP(result_release)
    struct result *result = result_create(cache, &(struct result_facts){.build_id = build_id}, -1);
    if (!result) {
        cache->rescue.is_incomplete = true;
        return;
    }
    result->is_stored = false;
    result->wants_id = true;
    result->rank = rank;
    pthread_mutex_lock(&cache->lock);
    memory_add(result, numbers_next(cache));
    add_errand(errand, result);
    pthread_mutex_unlock(&cache->lock);
    lose_in_old_file(result);
}

/* A row that one file has lost may still be in another, or in memory. */
static const struct result_facts *find_facts(struct cache *cache, const struct errand *errand,
                                             const struct relic *relic, struct salvaged_row *row)
{
    if (salvage_row(&errand->file->salvage, relic, row))
        return &row->facts;
    if (!relic->build_id)
        return NULL;
    VECTOR_EACH (file, &cache->remains.files) {
        const struct relic *twin = salvage_relic(&(*file)->salvage, relic->number);
        if (twin && salvage_row(&(*file)->salvage, twin, row) &&
            strcmp(row->facts.build_id, relic->build_id) == 0)
            return &row->facts;
    }
    pthread_mutex_lock(&cache->lock);
    const struct result *held = memory_find_number(cache, relic->number);
    const bool is_it = held && held->errands && strcmp(held->facts.build_id, relic->build_id) == 0;
    pthread_mutex_unlock(&cache->lock);
    return is_it ? &held->facts : NULL;
}

/* It does nothing if the database fails, which then cannot tell what has been done. */
static void take_up_relic(struct cache *cache, struct old_file *file, const struct relic *relic,
                          struct database *database)
{
    CLEANUP(salvaged_row_deinit) struct salvaged_row row = {0};
    struct errand errand = {.file = file, .number = relic->number};
    const bool is_noted = errand_is_noted(cache, &errand, database);
    CLEANUP(row_end) struct row stored = row_of_number(database, relic->number);
    if (database->code != SQLITE_OK)
        return;
    const struct result_facts *facts = find_facts(cache, &errand, relic, &row);
    const enum rank rank = relic->has_rank ? relic->rank : RANK_UPLOAD;
    const bool is_stray = !relic->has_rank && !relic->build_id &&
                          !remains_have_chunks(&cache->remains, relic->number, 1);
    errand.size = facts ? facts->size : 0;
    errand.digest = facts ? facts->digest : 0;
    if (is_noted)
        cache->rescue.is_incomplete |= !vector_push(&cache->rescue.spent, errand);
    else if (facts && !is_stray)
        take_up_result(cache, errand, relic, facts, &stored);
    else if (relic->build_id &&
             !(stored.state == ROW_SOUND && strcmp(stored.facts.build_id, relic->build_id) == 0))
        take_up_loss(cache, errand, relic->build_id, rank);
    else if (!relic->build_id)
        file->has_unknown_losses |= relic->has_rank && rank >= RANK_IRREPLACEABLE;
    file->relics_done++;
}

/* Whether nothing says what the file held, though it was not seen to be empty. */
static bool is_beyond_telling(const struct salvage *salvage)
{
    CLEANUP(salvaged_row_deinit) struct salvaged_row row = {0};
    bool has_strays = false;
    VECTOR_EACH (relic, &salvage->relics) {
        if (relic->has_rank || relic->build_id || salvage_row(salvage, relic, &row))
            return false;
        has_strays |= !relic->is_orphan;
    }
    return has_strays || !salvage->has_trees;
}

static void take_up_file(struct cache *cache, struct old_file *file, struct database *database)
{
    const struct salvage *salvage = &file->salvage;
    while (file->relics_done < salvage->relics.count && database->code == SQLITE_OK)
        take_up_relic(cache, file, &salvage->relics.items[file->relics_done], database);
    const struct errand errand = {.file = file};
    const bool is_noted = errand_is_noted(cache, &errand, database);
    file->is_taken_up = database->code == SQLITE_OK;
    if (file->is_taken_up && !is_noted && (file->has_unknown_losses || is_beyond_telling(salvage)))
        take_up_loss(cache, errand, "", RANK_UPLOAD);
}

bool errand_offer_id(const struct errand *errand, struct database *database)
{
    struct result *result = errand->result;
    struct cache *cache = result->cache;
    const struct result_facts *facts = &result->facts;
    const int64_t number = result->old_number;
    if (!number)
        return true;
    CLEANUP(row_end) struct row row = row_of_id(database, facts->build_id, facts->options);
    const bool loses =
        row.state == ROW_SOUND && !facts_succeed(facts, number, &row.facts, row.number);
    pthread_mutex_lock(&cache->lock);
    const struct result *rival = memory_find_id(cache, facts->build_id, facts->options);
    if (loses && !result->has_work)
        memory_unpublish(result);
    if (!loses && result->wants_id && !result->is_removed &&
        (!rival || facts_succeed(facts, number, &rival->facts, rival->number)))
        memory_publish(result);
    pthread_mutex_unlock(&cache->lock);
    return !loses;
}

/* What cannot be made again comes first. In the order of their numbers, results fill their pages.
 */
static int compare_urgency(const void *left, const void *right)
{
    const struct result *one = ((const struct errand *)left)->result;
    const struct result *other = ((const struct errand *)right)->result;
    if (!one || !other)
        return compare_numbers(!one, !other);
    return compare_numbers(other->rank >= RANK_IRREPLACEABLE, one->rank >= RANK_IRREPLACEABLE)
               ?: compare_numbers(one->number, other->number);
}

void errands_take_up(struct cache *cache, struct database *database)
{
    struct rescue *rescue = &cache->rescue;
    if (!cache->remains.files.count)
        return;
    VECTOR_EACH (file, &cache->remains.files)
        if (!(*file)->is_taken_up)
            take_up_file(cache, *file, database);
    VECTOR_EACH (errand, &rescue->errands)
        if (errand->result)
            errand_offer_id(errand, database);
    pthread_mutex_lock(&cache->lock);
    vector_sort(&rescue->errands, compare_urgency);
    rescue->next = 0;
    rescue->has_inherited = false;
    rescue->due = 0;
    pthread_cond_signal(&cache->has_work);
    pthread_mutex_unlock(&cache->lock);
}
