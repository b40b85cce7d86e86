#include "fs/resolve/answer.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/resolve/common/log.h"

#include <sys/mman.h>
#include <xxhash.h>

enum { COPY_SIZE = 1 << 16 };

struct search_query search_for(const struct query *query, const struct view *view)
{
    return (struct search_query){.discovery = query->resolver->discovery,
                                 .view = *view,
                                 .uses_servers = true,
                                 .may_wait = query->goal != GOAL_PEEK,
                                 .wants_log = query->wants_log,
                                 .hooks = job_wait_hooks(query->job)};
}

void answer_init(struct answer *answer)
{
    memset(answer, 0, offsetof(struct answer, source));
    answer->source[0] = answer->link[0] = answer->error.message[0] = 0;
    answer->error.kind = ERROR_NONE;
}

void answer_deinit(struct answer *answer)
{
    result_release(&answer->gsym);
    result_release(&answer->result);
    buffer_deinit(&answer->log);
    image_deinit(&answer->image);
}

void answer_take(struct answer *answer, struct result *result)
{
    result_release(&answer->result);
    answer->result = result;
    if (!result)
        return;
    const struct result_facts *facts = result_facts(result);
    answer->quality = facts->quality;
    if (answer->id.size == 0)
        build_id_parse(&answer->id, text_of(facts->build_id));
    format_array(answer->source, "%s", facts->source);
}

bool answer_share(struct answer *answer, struct result *result)
{
    answer_take(answer, result_retain(result));
    return true;
}

void answer_take_log(struct answer *answer, struct search_outcome *outcome)
{
    buffer_deinit(&answer->log);
    answer->log = outcome->log;
    outcome->log = (struct buffer){0};
}

void answer_log_failure(const struct query *query, struct answer *answer)
{
    if (answer->is_logged || (query->job && query->job->is_called_off))
        return;
    answer->is_logged = true;
    query->resolver->counters.failures[answer->error.kind]++;
    log_outcome("%s: failed: %s", query->subject, answer->error.message);
}

bool append_result(struct result *result, int file, struct error *error)
{
    const uint64_t size = result_facts(result)->size;
    uint8_t data[COPY_SIZE];
    if (file < 0)
        return fail_errno(error, "cannot copy a result");
    for (uint64_t offset = 0; offset < size; offset += sizeof data) {
        const size_t part = MIN(size - offset, sizeof data);
        if (!result_read(result, data, part, offset, error))
            return false;
        if (!write_all(file, data, part))
            return fail_errno(error, "cannot copy a result");
    }
    return true;
}

int copy_result(struct result *result, struct error *error)
{
    int file = memfd_create("copy", MFD_CLOEXEC);
    if (!append_result(result, file, error))
        close_descriptor(&file);
    return file;
}

bool load_result(struct result *result, struct buffer *bytes, struct error *error)
{
    const uint64_t size = result_facts(result)->size;
    bytes->size = 0;
    if (!buffer_reserve(bytes, size))
        return fail_memory(error);
    if (!result_read(result, bytes->data, size, 0, error))
        return false;
    bytes->size = size;
    return true;
}

uint64_t result_key(const struct result *result)
{
    const struct result_facts *facts = result_facts(result);
    return XXH3_64bits_withSeed(facts->identity, strlen(facts->identity),
                                facts->digest + (uint64_t)facts->created);
}
