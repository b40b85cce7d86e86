/* The requests that there are, and what each needs before it is answered. */
#pragma once

#include "fs/http/api.h"

struct router router_for(struct api *api);
