#include "fs/mount/contents.h"

#include "fs/service/errors.h"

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
    request->wish.known = is_settled ? facts->content.result : 0;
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
    service_release(&outcome->result);
    /* Another open of the same pending node came first, and its bytes are as good. */
    if (was_pending)
        outcome->result = nodes_kept_result(nodes, facts->number)
                              ?: service_find(request->mount->service, facts->content.result);
    return outcome->result ? 0 : ESTALE;
}
