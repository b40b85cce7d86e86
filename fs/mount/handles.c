#include "fs/mount/handles.h"

#include "convert/base/text.h"
#include "fs/mount/contents.h"
#include "fs/mount/entries.h"
#include "fs/service/errors.h"

#include <dirent.h>
#include <fcntl.h>

/* What a handle counts for in its user's share. A text holds a descriptor too. */
enum {
    HANDLE_WEIGHT = 1 << 12,
    TEXT_WEIGHT = 1 << 20,
    NAME_BYTE_WEIGHT = 16,
    TEXT_BYTES_PER_WEIGHT = 16
};

/* readdir takes an entry with number 0 for a deleted one. */
enum { UNKNOWN_SERIAL = INT32_MAX };

enum { LARGEST_LISTING_REPLY = 32 * 1024 };

struct handle {
    LIST_ENTRY(handle) link;
    uint64_t node;
    uint32_t uid;
    uint64_t weight;
    struct result *result;
    struct buffer names;
};

static struct handle *handle_of(const struct fuse_file_info *file)
{
    struct handle *handle = NULL;
    memcpy(&handle, &file->fh, sizeof(uintptr_t));
    return handle;
}

static void handle_empty(struct handle *handle)
{
    service_release(&handle->result);
    buffer_deinit(&handle->names);
}

static void release(struct mount *mount, struct handle *handle)
{
    pthread_mutex_lock(&mount->lock);
    LIST_REMOVE(handle, link);
    pthread_mutex_unlock(&mount->lock);
    nodes_close(mount->nodes, handle->node);
    quota_return(&mount->handle_weights, handle->uid, handle->weight);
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
    if (!handle || !quota_take(&mount->handle_weights, draft->uid, draft->weight)) {
        request_fail(request, EMFILE);
    } else if (!nodes_open(mount->nodes, draft->node)) {
        quota_return(&mount->handle_weights, draft->uid, draft->weight);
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
    const uint64_t size = service_content(handle->result).size;
    struct fuse_bufvec data = FUSE_BUFVEC_INIT(1);
    data.buf[0].mem = &byte;
    if (size && service_read(handle->result, &byte, 1, size - 1))
        fuse_lowlevel_notify_store(mount->session, handle->node, (off_t)(size - 1), &data, 0);
    /* A negative offset withdraws the attributes alone, and those of replies still on their way. */
    fuse_lowlevel_notify_inval_inode(mount->session, handle->node, -1, 0);
    nodes_note_announced(mount->nodes, handle->node);
}

static void reply_open(struct request *request, struct handle *draft)
{
    struct handle *handle = keep(request, draft);
    if (!handle)
        return;
    const bool is_claimed = request_claim(request);
    if (is_claimed && handle->result && request->node.facts.is_size_unannounced)
        announce_size(request->mount, handle);
    if (!is_claimed || fuse_reply_open(request->req, &request->file) != 0)
        release(request->mount, handle);
}

static void conclude_open(struct request *request, struct outcome *outcome)
{
    const int number = contents_bind(request, outcome);
    if (number != ESTALE)
        service_record(request->mount->service, &request->wish, outcome);
    if (number) {
        request_fail(request, number);
        return;
    }
    CLEANUP(handle_empty)
    struct handle draft = {.weight = HANDLE_WEIGHT, .result = service_hold(outcome->result)};
    if (is_text_kind(request->node.facts.kind))
        draft.weight = TEXT_WEIGHT + request->node.facts.content.size / TEXT_BYTES_PER_WEIGHT;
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
    struct request *request = request_begin(req, node);
    if (!request)
        return;
    request->file = *file;
    contents_ask(request, conclude_open);
}

static void on_read(fuse_req_t req, fuse_ino_t node, size_t wanted, off_t offset,
                    struct fuse_file_info *file)
{
    (void)node;
    struct result *result = handle_of(file)->result;
    const uint64_t total = service_content(result).size;
    const size_t size = MIN(wanted, total - MIN((uint64_t)offset, total));
    CLEANUP(free_string) char *data = malloc(size + 1);
    if (data && service_read(result, data, size, (uint64_t)offset))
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

static void on_opendir(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *file)
{
    CLEANUP(request_end) struct request *request = request_begin(req, node);
    if (!request)
        return;
    CLEANUP(handle_empty) struct handle draft = {0};
    const enum error_kind failure = service_list(request->mount->service, &request->caller,
                                                 request->node.subject, &draft.names);
    if (failure) {
        request_fail(request, errno_of(failure));
        return;
    }
    draft.weight = HANDLE_WEIGHT + draft.names.size * NAME_BYTE_WEIGHT;
    request->file = *file;
    reply_open(request, &draft);
}

/* An offset is a position in the listing's bytes. Steps over one name, or gives NULL at the end. */
static const char *next_name(const struct handle *handle, off_t *offset, struct stat *status)
{
    const struct text entry = span_string(buffer_span(&handle->names), (uint64_t)*offset);
    if (entry.size < 2)
        return NULL;
    *offset += (off_t)entry.size + 1;
    *status = (struct stat){.st_ino = UNKNOWN_SERIAL, .st_mode = DTTOIF((mode_t)entry.data[0])};
    return entry.data + 1;
}

static void on_readdir(fuse_req_t req, fuse_ino_t node, size_t size, off_t offset,
                       struct fuse_file_info *file)
{
    (void)node;
    char data[LARGEST_LISTING_REPLY];
    size_t used = 0;
    struct stat status;
    size = MIN(size, sizeof data);
    for (const char *name; (name = next_name(handle_of(file), &offset, &status));) {
        const size_t needed =
            fuse_add_direntry(req, data + used, size - used, name, &status, offset);
        if (needed > size - used)
            break;
        used += needed;
    }
    fuse_reply_buf(req, data, used);
}

/* The kernel asks for this in place of readdir at first, and for as long as stat follows. */
static void on_readdirplus(fuse_req_t req, fuse_ino_t node, size_t size, off_t offset,
                           struct fuse_file_info *file)
{
    char data[LARGEST_LISTING_REPLY];
    size_t used = 0;
    struct fuse_entry_param entry = {0};
    size = MIN(size, sizeof data);
    for (const char *name; (name = next_name(handle_of(file), &offset, &entry.attr));) {
        if (fuse_add_direntry_plus(req, NULL, 0, name, NULL, 0) > size - used)
            break;
        if (node == ROOT_NODE)
            describe_listed(fuse_req_userdata(req), name, &entry);
        used += fuse_add_direntry_plus(req, data + used, size - used, name, &entry, offset);
        entry = (struct fuse_entry_param){0};
    }
    fuse_reply_buf(req, data, used);
}

void add_handle_operations(struct fuse_lowlevel_ops *operations)
{
    operations->open = on_open;
    operations->read = on_read;
    operations->release = on_release;
    operations->opendir = on_opendir;
    operations->readdir = on_readdir;
    operations->readdirplus = on_readdirplus;
    operations->releasedir = on_release;
}
