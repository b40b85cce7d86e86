/* The life of `gsymfs serve`. */
#pragma once

#include "fs/resolve/common/settings.h"

/* Serves until a signal ends it. `announce` is called once it answers. Logs why it fails. */
bool serve_http(struct service_settings *settings, void (*announce)(void));
