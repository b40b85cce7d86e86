/* Tells a profile from a log or a dump, though protobuf has no magic number. */
#pragma once

#include "fs/tools/conversation.h"

enum profile_kind {
    PROFILE_NONE,
    PROFILE_OF_PPROF, /* plain or gzipped */
    PROFILE_OF_GPERFTOOLS,
};

/* It takes nothing from the input, and never waits once a line with some text has arrived. */
enum profile_kind recognize_profile(struct conversation *conversation);
