/* The requests about what is open: files, which hold a result, and folders, which hold a listing.
 */
#include "convert/base/text.h"
#include "fs/local/errors.h"
#include "fs/mount/contents.h"
#include "fs/service/names/namespace.h"
#include "fs/service/resolve/fleet.h"

#include <dirent.h>
#include <fcntl.h>

/* What a handle counts for in its user's share. A text holds a descriptor too. */
enum {
    HANDLE_WEIGHT = 1 << 12,
    TEXT_WEIGHT = 1 << 20,
    NAME_WEIGHT = 1 << 10,
    TEXT_BYTES_PER_WEIGHT = 16
};

/* readdir takes an entry with number 0 for a deleted one. */
enum { UNKNOWN_SERIAL = INT32_MAX };

struct handle {
    LIST_ENTRY(handle) link;
    uint64_t node;
    uint32_t uid;
    uint64_t weight;
    struct result *result;
    string_list names;
};

static struct handle *handle_of(const struct fuse_file_info *file)
{
    struct handle *handle = NULL;
    memcpy(&handle, &file->fh, sizeof(uintptr_t));
    return handle;
}

static void handle_empty(struct handle *handle)
{
    result_release(&handle->result);
    string_list_deinit(&handle->names);
}

static void release(struct mount *mount, struct handle *handle)
{
    pthread_mutex_lock(&mount->lock);
    LIST_REMOVE(handle, link);
    pthread_mutex_unlock(&mount->lock);
    nodes_close(mount->nodes, handle->node);
    quota_return(&mount->handle_bytes, handle->uid, handle->weight);
    handle_empty(handle);
    free(handle);
}

void release_all_handles(struct mount *mount)
{
    for (struct handle *handle = LIST_FIRST(&mount->handles), *next; handle; handle = next) {
        next = LIST_NEXT(handle, link);
        release(mount, handle);
    }
}

/* Takes what the draft holds, or else fails the request. */
static struct handle *keep(struct request *request, struct handle *draft)
{
    struct mount *mount = request->mount;
    struct handle *handle = malloc(sizeof *handle);
    draft->node = request->node.facts.number;
    draft->uid = request->caller.credentials.uid;
    if (!handle || !quota_take(&mount->handle_bytes, draft->uid, draft->weight)) {
        request_fail(request, EMFILE);
    } else if (!nodes_open(mount->nodes, draft->node)) {
        quota_return(&mount->handle_bytes, draft->uid, draft->weight);
        request_fail(request, ESTALE);
    } else {
        *handle = *draft;
        *draft = (struct handle){0};
        pthread_mutex_lock(&mount->lock);
        LIST_INSERT_HEAD(&mount->handles, handle, link);
        pthread_mutex_unlock(&mount->lock);
        memcpy(&request->file.fh, &handle, sizeof(uintptr_t));
        return handle;
    }
    free(handle);
    return NULL;
}

/* An open reply carries no size, and sendfile asks for none, but storing the last byte sets it. */
static void announce_size(struct mount *mount, const struct handle *handle)
{
    uint8_t byte = 0;
    struct error ignored;
    const uint64_t size = result_facts(handle->result)->size;
    struct fuse_bufvec data = FUSE_BUFVEC_INIT(1);
    data.buf[0].mem = &byte;
    if (size && result_read(handle->result, &byte, 1, size - 1, &ignored))
        fuse_lowlevel_notify_store(mount->session, handle->node, (off_t)(size - 1), &data, 0);
}

static void reply_open(struct request *request, struct handle *draft)
{
    struct handle *handle = keep(request, draft);
    if (!handle)
        return;
    const bool is_claimed = request_claim(request);
    if (is_claimed && handle->result && request->node.facts.was_pending)
        announce_size(request->mount, handle);
    if (!is_claimed || fuse_reply_open(request->req, &request->file) != 0)
        release(request->mount, handle);
}

static void answer_open(struct request *request)
{
    struct mount *mount = request->mount;
    CLEANUP(handle_empty) struct handle draft = {.weight = HANDLE_WEIGHT};
    bool has_waited = false;
    const int number = obtain_content(request, &draft.result, &has_waited);
    const bool is_gsym = request->node.facts.kind == NODE_GSYM;
    if (is_gsym && request->caller.process && number != ESTALE)
        readers_add(&mount->readers, request->caller.process, request->node.subject,
                    number ? "" : result_facts(draft.result)->build_id);
    if (number) {
        request_fail(request, number);
        return;
    }
    if (is_gsym) {
        cache_touch(draft.result);
        if (!is_path_subject(request->node.subject))
            fleet_offer(mount->service, draft.result, has_waited);
        ++*(has_waited ? &mount->service->counters.misses : &mount->service->counters.hits);
    } else {
        draft.weight = TEXT_WEIGHT + request->node.facts.content.size / TEXT_BYTES_PER_WEIGHT;
    }
    request->file.keep_cache = true;
    request->file.noflush = true;
    reply_open(request, &draft);
}

static void on_open(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *file)
{
    if ((file->flags & O_ACCMODE) != O_RDONLY || file->flags & O_TRUNC) {
        fuse_reply_err(req, EROFS);
        return;
    }
    struct request *request = request_create(req, node, "");
    if (!request)
        return;
    const struct node_facts *facts = &request->node.facts;
    request->file = *file;
    request_park(request, answer_open,
                 facts->kind < NODE_STATUS &&
                     (facts->content.result == 0 || facts->is_provisional));
}

static void on_read(fuse_req_t req, fuse_ino_t node, size_t wanted, off_t offset,
                    struct fuse_file_info *file)
{
    (void)node;
    struct result *result = handle_of(file)->result;
    const uint64_t total = result_facts(result)->size;
    const size_t size = MIN(wanted, total - MIN((uint64_t)offset, total));
    CLEANUP(free_string) char *data = malloc(size + 1);
    struct error error;
    if (data && result_read(result, data, size, (uint64_t)offset, &error))
        fuse_reply_buf(req, data, size);
    else
        fuse_reply_err(req, EIO);
}

static void on_release(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *file)
{
    (void)node;
    release(fuse_req_userdata(req), handle_of(file));
    fuse_reply_err(req, 0);
}

static void answer_opendir(struct request *request)
{
    CLEANUP(handle_empty) struct handle draft = {0};
    struct error error;
    if (!namespace_list(request->mount, &request->caller, request->node.subject, &draft.names,
                        &error)) {
        request_fail(request, errno_of(error.kind));
        return;
    }
    draft.weight = HANDLE_WEIGHT + draft.names.count * NAME_WEIGHT;
    reply_open(request, &draft);
}

static void on_opendir(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *file)
{
    struct request *request = request_create(req, node, "");
    if (!request)
        return;
    request->file = *file;
    request_park(request, answer_opendir, false);
}

static void on_readdir(fuse_req_t req, fuse_ino_t node, size_t size, off_t offset,
                       struct fuse_file_info *file)
{
    (void)node;
    const string_list *names = &handle_of(file)->names;
    char *data = malloc(size);
    size_t used = 0;
    for (size_t i = (size_t)offset; data && i < names->count; i++) {
        const struct stat status = {.st_ino = UNKNOWN_SERIAL,
                                    .st_mode = DTTOIF((mode_t)names->items[i][0])};
        const size_t needed = fuse_add_direntry(req, data + used, size - used, names->items[i] + 1,
                                                &status, (off_t)i + 1);
        if (needed > size - used)
            break;
        used += needed;
    }
    if (data)
        fuse_reply_buf(req, data, used);
    else
        fuse_reply_err(req, ENOMEM);
    free(data);
}

void add_handle_operations(struct fuse_lowlevel_ops *operations)
{
    operations->open = on_open;
    operations->read = on_read;
    operations->release = on_release;
    operations->opendir = on_opendir;
    operations->readdir = on_readdir;
    operations->releasedir = on_release;
}
