#include "fs/mount/fuse/contents.h"

#include "fs/resolve/common/errors.h"

void contents_ask(struct request *request, request_conclusion *conclude)
{
    struct mount *mount = request->mount;
    const struct node_facts *facts = &request->node.facts;
    /* A node that was made for one caller is of no use to another. */
    request->holds_node = service_is_owner(mount->service, &request->caller, facts->owner) &&
                          nodes_open(mount->nodes, facts->number);
    if (!request->holds_node) {
        request_fail(request, ESTALE);
        request_end(&request);
        return;
    }
    /* The lookup that came just before has checked the caller's rights and the result's inputs. */
    const bool is_settled = !is_pending(facts) && !facts->is_provisional;
    if (is_settled)
        request->wish.known = facts->content.result;
    request_ask(request, conclude);
}

int contents_bind(struct request *request, struct outcome *outcome)
{
    struct nodes *nodes = request->mount->nodes;
    struct node_facts *facts = &request->node.facts;
    const bool was_pending = is_pending(facts);
    if (outcome->error)
        return errno_of(outcome->error);
    if (nodes_bind(nodes, facts, outcome->result))
        return 0;
    result_release(&outcome->result);
    /* Another open of the same pending node came first, and its bytes are as good. */
    if (was_pending)
        outcome->result = nodes_kept_result(nodes, facts->number)
                              ?: service_find(request->mount->service, facts->content.result);
    return outcome->result ? 0 : ESTALE;
}

/* A dump is large, and comes out the same each time. */
static bool may_vary(const struct node_facts *facts)
{
    return is_text_kind(facts->kind) && facts->kind != ENTRY_DUMP;
}

/* The serial changes with the binary that a report is of. */
static uint64_t measured_key(const struct request *request)
{
    return (request_asker(request) ^ request->node.facts.serial) | 1;
}

void contents_note_measured(const struct request *request, struct result *result)
{
    if (may_vary(&request->node.facts))
        measured_add(&request->mount->measured, measured_key(request), result);
}

void contents_prefer_measured(struct request *request, double seconds)
{
    if (may_vary(&request->node.facts))
        request->wish.known =
            measured_find(&request->mount->measured, measured_key(request), seconds);
}
