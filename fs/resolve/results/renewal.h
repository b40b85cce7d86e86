/* When to look again for a successor to a result that an earlier converter made. */
#pragma once

#include "fs/resolve/answer.h"

/* Whether a search for its successor failed lately. The result may be NULL. */
bool renewal_is_put_off(struct resolver *resolver, const struct result *result);

/*
 * Notes that the query found nothing newer, if it could wait for that. The next search is due after
 * --miss-ttl, and after twice as long each time.
 */
void renewal_put_off(const struct query *query, const struct result *result);
