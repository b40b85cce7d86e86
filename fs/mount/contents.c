#include "fs/mount/contents.h"

#include "fs/local/errors.h"
#include "fs/service/texts/texts.h"

bool is_for_caller(struct request *request)
{
    const uint64_t owner = request->node.facts.owner;
    return owner == 0 ||
           owner == caller_fingerprint(&request->caller, request->mount->service->seed);
}

static struct result *make_text(struct request *request, struct error *error)
{
    struct service *service = request->mount->service;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (request->node.facts.kind == NODE_INFO)
        explain(service, &request->caller, request->node.subject, &text);
    else if (request->node.facts.kind == NODE_STATUS)
        describe_status(service, &request->caller, &text);
    else
        describe_metrics(service, &text);
    return result_of_text(service, &text, error);
}

static struct result *make(struct request *request, bool *has_waited, struct error *error)
{
    struct service *service = request->mount->service;
    const struct node_copy *node = &request->node;
    if (node->facts.kind != NODE_GSYM && node->facts.kind != NODE_TEXT)
        return make_text(request, error);
    CLEANUP(answer_deinit) struct answer answer;
    if (!service_resolve(service, &request->caller, node->subject, GOAL_CONVERT, &answer) ||
        !answer.result) {
        *error = answer.error;
        service->counters.not_found += error->kind == ERROR_NOT_FOUND;
        return NULL;
    }
    *has_waited = answer.has_waited;
    return node->facts.kind == NODE_GSYM ? result_retain(answer.result)
                                         : dump_result(service, request->caller.credentials.uid,
                                                       node->subject, answer.result, error);
}

static int make_and_bind(struct request *request, struct result **result, bool *has_waited)
{
    struct nodes *nodes = request->mount->nodes;
    struct node_facts *facts = &request->node.facts;
    const bool is_pending = facts->content.result == 0;
    struct error error = {.kind = ERROR_SYSTEM};
    *result = make(request, has_waited, &error);
    if (!*result)
        return errno_of(error.kind);
    if (nodes_bind(nodes, facts, *result))
        return 0;
    result_release(result);
    /* Another open of the same pending node came first, and its bytes are as good. */
    if (is_pending)
        *result = nodes_kept_result(nodes, facts->number)
                      ?: cache_find_number(request->mount->service->cache, facts->content.result);
    return *result ? 0 : ESTALE;
}

int obtain_content(struct request *request, struct result **result, bool *has_waited)
{
    struct cache *cache = request->mount->service->cache;
    const struct node_facts *facts = &request->node.facts;
    if (!is_for_caller(request))
        return ESTALE;
    *result = facts->content.result == 0 || facts->is_provisional
                  ? NULL
                  : cache_find_number(cache, facts->content.result);
    if (*result)
        return 0;
    if (!nodes_open(request->mount->nodes, facts->number))
        return ESTALE;
    const int number = make_and_bind(request, result, has_waited);
    nodes_close(request->mount->nodes, facts->number);
    return number;
}
