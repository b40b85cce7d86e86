#include "cache/salvage.h"

#include "cache/chunks.h"
#include "cache/schema.h"

#include <xxhash.h>

/* The shapes of the tables in schema.c. A column that is the rowid is stored as null. */
#define UNSUMMED_ROW_SHAPE "ntttttiiiiiitb"
#define ROW_SHAPE UNSUMMED_ROW_SHAPE "i"
#define CHUNK_SHAPE "nib"
#define NOTE_SHAPE "tb"

enum { CHUNK_CHECKSUM = 1, CHUNK_DATA };

/* Higher numbers come from damage, and would overflow a chunk's key. */
#define HIGHEST_NUMBER (INT64_MAX >> (CHUNK_KEY_BITS + 2))

struct sighting {
    struct place place;
    int64_t rowid;
    struct record record;
    bool is_out_of_memory;
};

static bool read_place(const struct salvage *salvage, struct place place, struct cell *cell,
                       struct record *record)
{
    struct page page;
    return pages_read(&salvage->pages, place.page, &page) && cell_parse(&page, place.cell, cell) &&
           record_read(&salvage->pages, cell, record);
}

const struct relic *salvage_relic(const struct salvage *salvage, int64_t number)
{
    const uint64_t index = table_get(&salvage->relic_indexes, (uint64_t)number);
    return index ? &salvage->relics.items[index - 1] : NULL;
}

/* NULL for a number that no result can have. */
static struct relic *relic_for(struct salvage *salvage, struct sighting *sighting, int64_t number)
{
    if (number < 1 || number > HIGHEST_NUMBER)
        return NULL;
    const uint64_t index = table_get(&salvage->relic_indexes, (uint64_t)number);
    if (index)
        return &salvage->relics.items[index - 1];
    if (vector_push(&salvage->relics, (struct relic){.number = number}) &&
        table_set(&salvage->relic_indexes, (uint64_t)number, salvage->relics.count))
        return vector_last(&salvage->relics);
    sighting->is_out_of_memory = true;
    return NULL;
}

static void add_part(struct salvage *salvage, struct sighting *sighting, int64_t key)
{
    const uint32_t page = sighting->place.page;
    sighting->is_out_of_memory |=
        !vector_push(&salvage->parts, (struct part){.key = key, .place = sighting->place}) ||
        !table_set(&salvage->part_counts, page, (table_get(&salvage->part_counts, page) ?: 1) + 1);
}

static int64_t last_key_of(int64_t number)
{
    return chunk_key(number + 1, 0) - 1;
}

static void see_row(struct salvage *salvage, struct sighting *sighting)
{
    if (relic_for(salvage, sighting, sighting->rowid))
        add_part(salvage, sighting, last_key_of(sighting->rowid));
}

static void see_chunk(struct salvage *salvage, struct sighting *sighting)
{
    if (relic_for(salvage, sighting, sighting->rowid >> CHUNK_KEY_BITS))
        add_part(salvage, sighting, sighting->rowid);
}

static void see_use(struct relic *relic, int64_t rank, int64_t used)
{
    if (!relic || rank < 0 || rank >= RANK_COUNT)
        return;
    relic->rank = stronger_rank(relic->rank, (enum rank)rank);
    relic->used = used;
    relic->has_rank = true;
}

static void see_uses(struct salvage *salvage, struct sighting *sighting)
{
    const int64_t *columns = sighting->record.integers;
    see_use(relic_for(salvage, sighting, sighting->rowid), columns[1], columns[2]);
}

static void see_uses_by_age(struct salvage *salvage, struct sighting *sighting)
{
    const int64_t *columns = sighting->record.integers;
    see_use(relic_for(salvage, sighting, columns[3]), columns[0], columns[1]);
}

static void see_id(struct salvage *salvage, struct sighting *sighting, size_t number_column,
                   size_t id_column)
{
    struct relic *relic = relic_for(salvage, sighting, sighting->record.integers[number_column]);
    const struct span id = sighting->record.bytes[id_column];
    if (!relic || relic->build_id)
        return;
    relic->build_id = strndup((const char *)id.data, id.size);
    sighting->is_out_of_memory |= !relic->build_id;
}

static void see_ids(struct salvage *salvage, struct sighting *sighting)
{
    see_id(salvage, sighting, 2, 0);
}

static void see_ids_by_result(struct salvage *salvage, struct sighting *sighting)
{
    see_id(salvage, sighting, 0, 1);
}

static void see_orphan(struct salvage *salvage, struct sighting *sighting)
{
    struct relic *relic = relic_for(salvage, sighting, sighting->rowid);
    if (relic)
        relic->is_orphan = true;
}

static void see_note(struct salvage *salvage, struct sighting *sighting)
{
    const struct span name = sighting->record.bytes[0];
    sighting->is_out_of_memory |=
        !vector_push(&salvage->note_places, sighting->place) ||
        !table_set(&salvage->notes, XXH3_64bits(name.data, name.size), salvage->note_places.count);
}

static const struct {
    const char *shape;
    bool is_index, needs_record;
    void (*see)(struct salvage *salvage, struct sighting *sighting);
} kinds[] = {
    {CHUNK_SHAPE, false, false, see_chunk},
    {ROW_SHAPE, false, false, see_row},
    {UNSUMMED_ROW_SHAPE, false, false, see_row},
    {"niii", false, true, see_uses},
    {"n", false, false, see_orphan},
    {NOTE_SHAPE, false, true, see_note},
    {"iiii", true, true, see_uses_by_age},
    {"ttii", true, true, see_ids},
    {"tti", true, true, see_ids},
    {"itt", true, true, see_ids_by_result},
};

static void see_cell(struct salvage *salvage, const struct cell *cell, struct sighting *sighting)
{
    sighting->rowid = cell->rowid;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].is_index == cell->is_index && strcmp(kinds[i].shape, cell->shape) == 0 &&
            (!kinds[i].needs_record || record_read(&salvage->pages, cell, &sighting->record)))
            kinds[i].see(salvage, sighting);
}

static int compare_keys(const void *left, const void *right)
{
    const struct part *one = left;
    const struct part *other = right;
    return compare_numbers(one->key, other->key);
}

bool salvage_init(struct salvage *salvage, int file, int log)
{
    CLEANUP(page_list_deinit) page_list numbers = {0};
    struct sighting sighting = {0};
    struct page page;
    struct cell cell;
    *salvage = (struct salvage){0};
    if (!pages_init(&salvage->pages, file, log) || !pages_list_trees(&salvage->pages, &numbers))
        return false;
    VECTOR_EACH (number, &numbers) {
        if (!pages_read(&salvage->pages, *number, &page) || !page_has_records(&page))
            continue;
        salvage->has_trees = true;
        for (uint16_t index = 0; index < page_cell_count(&page); index++) {
            sighting.place = (struct place){*number, index};
            if (cell_parse(&page, index, &cell))
                see_cell(salvage, &cell, &sighting);
        }
    }
    record_deinit(&sighting.record);
    vector_sort(&salvage->parts, compare_keys);
    return !sighting.is_out_of_memory;
}

void salvage_deinit(struct salvage *salvage)
{
    VECTOR_EACH (relic, &salvage->relics)
        free(relic->build_id);
    vector_deinit(&salvage->relics);
    vector_deinit(&salvage->parts);
    vector_deinit(&salvage->note_places);
    table_deinit(&salvage->relic_indexes);
    table_deinit(&salvage->notes);
    table_deinit(&salvage->part_counts);
    pages_deinit(&salvage->pages);
}

static bool read_row(const struct salvage *salvage, struct place place, struct salvaged_row *row)
{
    struct result_facts *facts = &row->facts;
    struct cell cell;
    if (!read_place(salvage, place, &cell, &row->record) ||
        strncmp(cell.shape, UNSUMMED_ROW_SHAPE, strlen(UNSUMMED_ROW_SHAPE)) != 0)
        return false;
    const char **const texts[] = {&facts->identity, &facts->variant, &facts->options,
                                  &facts->build_id, &facts->source,  &facts->report};
    size_t text_count = 0;
    for (size_t i = 0; i <= FACT_COUNT; i++) {
        const struct span text = row->record.bytes[i];
        if (cell.shape[i] != 't')
            continue;
        if (!string_list_add(&row->texts, (struct text){(const char *)text.data, text.size}))
            return false;
        *texts[text_count++] = *vector_last(&row->texts);
    }
    const int64_t *next = row->record.integers + strcspn(cell.shape, "i");
    facts->maker = (uint32_t)*next++;
    facts->revision = (uint32_t)*next++;
    facts->quality = (uint32_t)*next++;
    facts->size = (uint64_t)*next++;
    facts->digest = (uint64_t)*next++;
    facts->created = *next;
    facts->trace = row->record.bytes[FACT_COUNT];
    return !cell.shape[FACT_COUNT + 1] ||
           row->record.integers[FACT_COUNT + 1] == facts_checksum(facts);
}

void salvaged_row_deinit(struct salvaged_row *row)
{
    record_deinit(&row->record);
    string_list_deinit(&row->texts);
}

static size_t count_parts_up_to(const struct salvage *salvage, int64_t key)
{
    return count_up_to(salvage->parts.items, salvage->parts.count, key, key);
}

/* A row's checksum leaves out its number, so a damaged number can put it beside another's. */
bool salvage_row(const struct salvage *salvage, const struct relic *relic, struct salvaged_row *row)
{
    const int64_t key = last_key_of(relic->number);
    const struct part *choice = NULL;
    for (size_t i = count_parts_up_to(salvage, key - 1); i < count_parts_up_to(salvage, key); i++) {
        if (!read_row(salvage, salvage->parts.items[i].place, row))
            continue;
        if (!relic->build_id || strcmp(row->facts.build_id, relic->build_id) == 0)
            return true;
        choice = &salvage->parts.items[i];
    }
    return choice && read_row(salvage, choice->place, row);
}

bool salvage_has_chunk(const struct salvage *salvage, int64_t number, uint64_t offset)
{
    const int64_t key = chunk_key(number, offset);
    return count_parts_up_to(salvage, key) > count_parts_up_to(salvage, key - 1);
}

/* A page that was freed may have a stale record with the same key. */
struct span salvage_chunk(const struct salvage *salvage, int64_t number,
                          const struct result_facts *facts, uint64_t offset, struct record *record)
{
    const int64_t key = chunk_key(number, offset);
    const size_t end = count_parts_up_to(salvage, key);
    struct cell cell;
    for (size_t i = count_parts_up_to(salvage, key - 1); i < end; i++)
        if (read_place(salvage, salvage->parts.items[i].place, &cell, record) &&
            strcmp(cell.shape, CHUNK_SHAPE) == 0 &&
            chunk_is_sound(facts, offset, record->bytes[CHUNK_DATA],
                           record->integers[CHUNK_CHECKSUM]))
            return record->bytes[CHUNK_DATA];
    return (struct span){0};
}

/* A page of the tree goes with its last part. */
static void release_part(struct salvage *salvage, struct part *part)
{
    uint32_t page = part->place.page;
    const uint64_t count = table_get(&salvage->part_counts, page) - 1;
    if (part->is_released)
        return;
    part->is_released = true;
    table_set(&salvage->part_counts, page, count);
    if (count == 1)
        pages_punch(&salvage->pages, &(page_list){.items = &page, .count = 1});
}

/* A damaged chunk may lead to pages of another result, so those stay. */
void salvage_release(struct salvage *salvage, int64_t number, const struct result_facts *facts)
{
    CLEANUP(record_deinit) struct record record = {0};
    const size_t first = count_parts_up_to(salvage, last_key_of(number - 1));
    const size_t end = count_parts_up_to(salvage, last_key_of(number));
    for (uint64_t offset = 0; offset < (end - first) * CHUNK_SIZE; offset += CHUNK_SIZE)
        if (salvage_chunk(salvage, number, facts, offset, &record).size)
            pages_punch(&salvage->pages, &record.overflow);
    for (size_t i = first; i < end; i++)
        release_part(salvage, &salvage->parts.items[i]);
}

bool salvage_note_at(const struct salvage *salvage, struct place place, struct record *record)
{
    struct cell cell;
    return read_place(salvage, place, &cell, record) && strcmp(cell.shape, NOTE_SHAPE) == 0;
}

bool salvage_note(const struct salvage *salvage, const char *name, struct record *record)
{
    const uint64_t index = table_get(&salvage->notes, XXH3_64bits(name, strlen(name)));
    return index && salvage_note_at(salvage, salvage->note_places.items[index - 1], record);
}
