/* What the files of this folder share. Nothing outside it sees this. */
#pragma once

#include "convert/base/expiring.h"
#include "fs/mount/names/readers.h"
#include "fs/resolve/common/front_end.h"
#include "fs/resolve/owner.h"

struct service {
    struct resolver *resolver;
    struct readers readers;
    struct owner owner;
    const struct front_end *second; /* NULL unless there is one beside the mount */
    void *second_handle;
    bool is_second_at_work;
    struct expiring lookers; /* threads that have just looked up a file, each with its process */
};
