#include "fs/resolve/results/small.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/report/image_json.h"
#include "convert/small/small.h"
#include "fs/resolve/results/conversion.h"

#include <inttypes.h>

#define SMALL_VARIANT "small"

struct order {
    const struct query *query;
    uint64_t key; /* of all that decides the bytes */
    char identity[IDENTITY_SIZE];
};

static bool find_cached(const struct order *order, struct answer *answer)
{
    CLEANUP(result_list_deinit) result_list results = {0};
    cache_find(order->query->resolver->cache, order->identity, SMALL_VARIANT, &results);
    return results.count && answer_share(answer, results.items[0]);
}

static bool is_possible(const struct query *query, struct answer *answer)
{
    CLEANUP(image_deinit) struct image image = {0};
    image_from_text(&image, result_facts(answer->gsym)->report);
    return small_file_is_possible(&image, &answer->error) ||
           fail_in(&answer->error, query->subject);
}

static bool store(const struct order *order, struct work *work, struct answer *answer)
{
    struct result_facts facts = *result_facts(answer->gsym);
    facts.identity = answer->is_live ? "" : order->identity;
    facts.variant = SMALL_VARIANT;
    facts.trace = (struct span){0};
    facts.report = "{}";
    facts.size = work->size;
    facts.digest = work->digest;
    return take_output(order->query->resolver, &facts, answer->is_live, work, answer);
}

static bool make(const struct order *order, struct answer *answer)
{
    const struct query *query = order->query;
    CLEANUP(close_descriptor) int base = -1;
    CLEANUP(work_deinit) struct work work;
    work_init(&work, WORK_SMALL, -1, query->subject);
    work.job = query->job;
    if (!give_base(&work, answer->gsym, &base, &answer->error))
        return false;
    work.order.input.descriptor = base;
    return workers_run(&query->resolver->workers, &work, &answer->error) &&
           store(order, &work, answer);
}

/* Several names lead to one file, so another job may be making it. */
static bool find_or_make(const struct order *order, struct answer *answer)
{
    struct job *job = order->query->job;
    while (!job_claim(job, order->key))
        if (!job_goes_on(job, &answer->error))
            return false;
    const bool is_done = find_cached(order, answer) || make(order, answer);
    job_release_claim(job);
    return is_done;
}

bool answer_with_small_file(const struct query *query, struct answer *answer)
{
    const struct result_facts *facts = result_facts(answer->result);
    struct order order = {
        .query = query,
        .key = XXH3_64bits_withSeed(facts->report, strlen(facts->report), facts->digest) | 1};
    /* With the maker in it, no user can forge a hash that leads others to a file of theirs. */
    format_array(order.identity, SMALL_IDENTITY "r%d-%u-%016" PRIx64 "-%016" PRIx64,
                 SMALL_FILE_REVISION, facts->maker, facts->digest, order.key);
    answer->gsym = answer->result;
    answer->result = NULL;
    cache_touch(answer->gsym);
    if (find_cached(&order, answer))
        return true;
    if (query->goal == GOAL_CONVERT)
        return is_possible(query, answer) && find_or_make(&order, answer);
    return answer->is_provisional || is_possible(query, answer);
}
