/* From a caller's options to the converter's and discovery's. */
#pragma once

#include "convert/inputs/job.h"
#include "discovery/search/discovery.h"
#include "fs/library/private.h"

/* `given` may be NULL. */
bool read_options(const struct gsymfs_options *given, struct gsymfs_options *options,
                  struct convert_job *job, struct gsymfs_error *error);

/* Call discovery_settings_deinit even if it fails. */
bool read_sources(const struct gsymfs_options *options, struct discovery_settings *settings,
                  struct error *error);
