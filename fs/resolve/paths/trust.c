#include "fs/resolve/paths/trust.h"

#include "discovery/files/mounts.h"
#include "fs/resolve/results/record.h"

#include <sys/statvfs.h>

static bool is_operator(const struct resolver *resolver, uint32_t uid)
{
    return uid == 0 || uid == resolver->own.uid;
}

/* A user can make up the owners in a container, or on a mount of its own, which is nosuid. */
static bool is_trusted_for_id(const struct query *query, const struct found *file)
{
    const struct resolver *resolver = query->resolver;
    if (!resolver->settings->sources.is_shared && !resolver->settings->remote_write)
        return true;
    struct statvfs mount;
    return is_operator(resolver, file->status.st_uid) &&
           !(file->status.st_mode & (S_IWGRP | S_IWOTH)) &&
           fstatvfs(file->descriptor, &mount) == 0 &&
           (is_operator(resolver, query->caller->credentials.uid) || !(mount.f_flag & ST_NOSUID)) &&
           is_among_own_mounts(file->descriptor);
}

void teach_id_offsets(const struct query *query, const struct binary *image, struct result *base,
                      const struct result *own)
{
    struct expiring *examined = &query->resolver->memos[MEMO_TRUST];
    const uint64_t key = result_key(own) + query->caller->credentials.uid;
    if (expiring_holds(examined, key, NULL))
        return;
    if (is_trusted_for_id(query, &image->file))
        record_inherit(query->resolver, base, own, false);
    expiring_add(examined, key, LAST_RETRY, (struct span){0});
}
