#include "discovery/net/request.h"

void http_policy_deinit(struct http_policy *policy)
{
    string_list_deinit(&policy->headers);
}
