#include "fs/mount/fuse/handles.h"

#include "convert/base/text.h"
#include "fs/mount/fuse/contents.h"
#include "fs/mount/fuse/entries.h"
#include "fs/mount/fuse/loop.h"
#include "fs/mount/names/namespace.h"
#include "fs/resolve/common/errors.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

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

static const struct handle *handle_of(fuse_req_t req, const struct fuse_file_info *file)
{
    const struct mount *mount = fuse_req_userdata(req);
    const struct handle *handle = handle_find(mount->handles, file->fh);
    if (!handle)
        fuse_reply_err(req, EBADF);
    return handle;
}

/* An open reply carries no size, and sendfile asks for none, but storing the last byte sets it. */
static void announce_size(struct mount *mount, uint64_t node, struct result *result)
{
    uint8_t byte = 0;
    const uint64_t size = content_of(result).size;
    struct fuse_bufvec data = FUSE_BUFVEC_INIT(1);
    data.buf[0].mem = &byte;
    if (size && result_read(result, &byte, 1, size - 1, &(struct error){0}))
        fuse_lowlevel_notify_store(mount->session, node, (off_t)(size - 1), &data, 0);
    /* A negative offset withdraws the attributes alone, and those of replies still on their way. */
    fuse_lowlevel_notify_inval_inode(mount->session, node, -1, 0);
    nodes_note_announced(mount->nodes, node);
}

static void reply_open(struct request *request, uint64_t weight, struct span names,
                       struct result *result)
{
    struct mount *mount = request->mount;
    const struct handle_record draft = {.number = request->file.fh,
                                        .node = request->node.facts.number,
                                        .weight = weight,
                                        .uid = request->caller.credentials.uid};
    const int refusal = handle_add(mount->handles, &draft, names, result);
    if (refusal) {
        request_fail(request, refusal);
        return;
    }
    const bool is_claimed = request_claim(request);
    if (is_claimed && result && request->node.facts.is_size_unannounced)
        announce_size(mount, draft.node, result);
    if (!is_claimed || fuse_reply_open(request->req, &request->file) != 0)
        handle_release(mount->handles, draft.number);
}

static void conclude_open(struct request *request, struct outcome *outcome)
{
    service_screen(request->mount->service, &request->wish, outcome);
    const int number = contents_bind(request, outcome);
    if (number != ESTALE)
        service_record(request->mount->service, &request->wish, outcome);
    if (number != ESTALE && request->is_misled)
        guesses_drop(&request->mount->guesses, request_asker(request));
    if (number) {
        request_fail(request, number);
        return;
    }
    /* Whoever relies on a guess that was too small would cut the file unawares. */
    if (request->is_misled && request->node.facts.content.size > GUESSED_SIZE) {
        request_fail(request, EOVERFLOW);
        return;
    }
    uint64_t weight = HANDLE_WEIGHT;
    if (is_text_kind(request->node.facts.kind))
        weight = TEXT_WEIGHT + request->node.facts.content.size / TEXT_BYTES_PER_WEIGHT;
    request->file.keep_cache = true;
    request->file.noflush = true;
    if (request->is_misled && request->file.flags & O_NONBLOCK)
        guesses_mark_handle(&request->mount->guesses, request->file.fh);
    reply_open(request, weight, (struct span){0}, outcome->result);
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
    request->file.fh = loop_request_number();
    request->is_misled = guesses_may_mislead(&request->mount->guesses, request_asker(request));
    contents_prefer_measured(request, STAT_TO_OPEN);
    contents_ask(request, conclude_open);
}

static void on_read(fuse_req_t req, fuse_ino_t node, size_t wanted, off_t offset,
                    struct fuse_file_info *file)
{
    (void)node;
    struct mount *mount = fuse_req_userdata(req);
    const struct handle *handle = handle_of(req, file);
    if (!handle)
        return;
    measured_note_read(&mount->measured, handle->result);
    const uint64_t total = handle->record->content.size;
    const size_t size = MIN(wanted, total - MIN((uint64_t)offset, total));
    char *data = malloc(size + 1);
    struct error error;
    if (data && handle->result && result_read(handle->result, data, size, (uint64_t)offset, &error))
        fuse_reply_buf(req, data, size);
    else
        fuse_reply_err(req, EIO);
    free(data);
}

static void refuse_misled(fuse_req_t req)
{
    log_line("a program of user %u relies on the size that a file had before it was converted, and "
             "fails. Mount with --exact-size for it",
             fuse_req_ctx(req)->uid);
    fuse_reply_err(req, ESTALE);
}

/*
 * No file has holes. libarchive seeks more data at the end of a file that it takes for longer, and
 * would store the rest as a hole if it were told that there is none. It opens with O_NONBLOCK for
 * this, which sets it apart from the readers that seek data until they are told so.
 */
static void on_lseek(fuse_req_t req, fuse_ino_t node, off_t offset, int whence,
                     struct fuse_file_info *file)
{
    (void)node;
    struct mount *mount = fuse_req_userdata(req);
    const struct handle *handle = handle_of(req, file);
    if (!handle)
        return;
    const off_t size = (off_t)handle->record->content.size;
    if (offset >= 0 && offset < size)
        fuse_reply_lseek(req, whence == SEEK_DATA ? offset : size);
    else if (whence == SEEK_DATA && offset == size && guesses_is_marked(&mount->guesses, file->fh))
        refuse_misled(req);
    else
        fuse_reply_err(req, ENXIO);
}

static void on_release(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *file)
{
    (void)node;
    const struct mount *mount = fuse_req_userdata(req);
    handle_release(mount->handles, file->fh);
    fuse_reply_err(req, 0);
}

static void on_opendir(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *file)
{
    CLEANUP(request_end) struct request *request = request_begin(req, node);
    if (!request)
        return;
    CLEANUP(buffer_deinit) struct buffer names = {0};
    const enum error_kind failure =
        service_list(request->mount->service, &request->caller, request->node.subject, &names);
    if (failure) {
        request_fail(request, errno_of(failure));
        return;
    }
    request->file = *file;
    request->file.fh = loop_request_number();
    reply_open(request, HANDLE_WEIGHT + names.size * NAME_BYTE_WEIGHT, buffer_span(&names), NULL);
}

/* An offset is a position in the listing's bytes. Steps over one name, or gives NULL at the end. */
static const char *next_name(const struct handle *handle, off_t *offset, struct stat *status)
{
    const struct span names = {handle->record->names, handle->record->names_size};
    const struct text entry = span_string(names, (uint64_t)*offset);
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
    const struct handle *handle = handle_of(req, file);
    if (!handle)
        return;
    char data[LARGEST_LISTING_REPLY];
    size_t used = 0;
    struct stat status;
    size = MIN(size, sizeof data);
    for (const char *name; (name = next_name(handle, &offset, &status));) {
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
    const struct handle *handle = handle_of(req, file);
    if (!handle)
        return;
    char data[LARGEST_LISTING_REPLY];
    size_t used = 0;
    struct fuse_entry_param entry = {0};
    size = MIN(size, sizeof data);
    for (const char *name; (name = next_name(handle, &offset, &entry.attr));) {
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
    operations->lseek = on_lseek;
    operations->release = on_release;
    operations->opendir = on_opendir;
    operations->readdir = on_readdir;
    operations->readdirplus = on_readdirplus;
    operations->releasedir = on_release;
}
