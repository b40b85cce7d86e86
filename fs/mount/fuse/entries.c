#include "fs/mount/fuse/entries.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/mount/fuse/contents.h"
#include "fs/resolve/common/errors.h"

#include <unistd.h>
#include <xxhash.h>

#define SETTLED_TIMEOUT 86400.0
#define FOLDER_TIMEOUT 1.0

/* In seconds. libarchive calls stat twice, and goes by the first. */
#define STAT_TO_STAT 1.0

enum { BLOCK_SIZE = 512, BEST_READ_SIZE = 1 << 17, PAGE_BYTES = 4096 };

/* The kernel may keep a subfolder's entry, so stat is where it is checked. */
static bool is_subfolder(const struct node_facts *facts)
{
    return facts->kind == ENTRY_FOLDER && facts->number != ROOT_NODE;
}

/* Whether it takes a wait to find out that the file exists. */
static bool may_not_exist(const struct node_facts *facts)
{
    return is_pending(facts) && facts->is_provisional;
}

static mode_t mode_of(enum entry_kind kind)
{
    const mode_t readable = S_IRUSR | S_IRGRP | S_IROTH;
    if (kind == ENTRY_FOLDER)
        return S_IFDIR | readable | S_IXUSR | S_IXGRP | S_IXOTH;
    return kind == ENTRY_LINK ? S_IFLNK | ACCESSPERMS : S_IFREG | readable;
}

/* Returns how long the kernel may keep them. */
static double describe(struct mount *mount, const struct node_facts *facts, const char *subject,
                       struct stat *status)
{
    const time_t time = facts->content.created ?: mount->attachment.keeper.started;
    const uint64_t size = facts->kind == ENTRY_LINK ? strlen(subject) : facts->content.size;
    /* A link count of 1 tells find that it says nothing about subfolders. */
    *status = (struct stat){.st_ino = facts->serial,
                            .st_mode = mode_of(facts->kind),
                            .st_nlink = 1,
                            .st_uid = mount->uid,
                            .st_gid = mount->gid,
                            .st_size = (off_t)size,
                            .st_blksize = BEST_READ_SIZE,
                            .st_blocks = (blkcnt_t)((size + BLOCK_SIZE - 1) / BLOCK_SIZE),
                            .st_atim = {time, 0},
                            .st_mtim = {time, 0},
                            .st_ctim = {time, 0}};
    return is_size_known(facts) && !is_subfolder(facts) ? SETTLED_TIMEOUT : 0;
}

/*
 * An answer depends on who asks and on what is on disk now, so the kernel keeps only the entries
 * of common folders. Whatever is asked below one is resolved from the root again.
 */
static void on_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    CLEANUP(request_end) struct request *request = request_begin(req, parent);
    if (!request)
        return;
    struct mount *mount = request->mount;
    struct entry entry;
    struct node_facts facts;
    const enum error_kind failure =
        service_lookup(mount->service, &request->caller, request->node.subject, name, &entry);
    if (failure) {
        request_fail(request, errno_of(failure));
        return;
    }
    /* Two links to one target are two nodes. */
    if (entry.kind == ENTRY_LINK)
        entry.input = XXH3_64bits_withSeed(name, strlen(name), request->node.facts.serial);
    if (!nodes_intern(mount->nodes, &entry, request->began, &facts)) {
        request_fail(request, ENOMEM);
        return;
    }
    struct fuse_entry_param reply = {.ino = facts.number,
                                     .entry_timeout = entry.is_common ? FOLDER_TIMEOUT : 0};
    reply.attr_timeout = describe(mount, &facts, entry.subject, &reply.attr);
    if (!request_claim(request) || fuse_reply_entry(req, &reply) != 0)
        nodes_forget(mount->nodes, facts.number, 1);
}

void describe_listed(struct mount *mount, const char *name, struct fuse_entry_param *reply)
{
    struct entry entry;
    struct node_facts facts;
    if (!service_find_listed(mount->service, name, &entry) ||
        !nodes_intern(mount->nodes, &entry, clock_seconds(), &facts))
        return;
    reply->ino = facts.number;
    reply->entry_timeout = LISTED_ENTRY_SECONDS;
    reply->attr_timeout = describe(mount, &facts, entry.subject, &reply->attr);
}

static void on_forget(fuse_req_t req, fuse_ino_t node, uint64_t lookups)
{
    nodes_forget(((struct mount *)fuse_req_userdata(req))->nodes, node, lookups);
    fuse_reply_none(req);
}

/* False if the node was dropped, and the request has been answered. */
static bool get_node(fuse_req_t req, fuse_ino_t number, struct node_copy *node)
{
    const struct mount *mount = fuse_req_userdata(req);
    if (nodes_get(mount->nodes, number, node))
        return true;
    fuse_reply_err(req, ESTALE);
    return false;
}

static void reply_attributes(fuse_req_t req, const struct node_copy *node)
{
    struct stat status;
    const double timeout = describe(fuse_req_userdata(req), &node->facts, node->subject, &status);
    fuse_reply_attr(req, &status, timeout);
}

/* Returns 0 or an errno. */
static int record_existence(struct request *request, const struct outcome *outcome)
{
    service_record(request->mount->service, &request->wish, outcome);
    return outcome->error ? errno_of(outcome->error) : 0;
}

static void ask_for_existence(struct request *request, request_conclusion *conclude)
{
    request->wish.is_for_existence = true;
    request_ask(request, conclude);
}

/*
 * The kernel passes a reply on to its caller even if it was withdrawn on the way, but does not keep
 * it. So the guess never becomes the size by which an open file is read.
 */
static void reply_guess(struct request *request)
{
    struct mount *mount = request->mount;
    struct stat status;
    describe(mount, &request->node.facts, request->node.subject, &status);
    status.st_size = GUESSED_SIZE;
    guesses_add(&mount->guesses, request_asker(request));
    fuse_lowlevel_notify_inval_inode(mount->session, request->node.facts.number, -1, 0);
    fuse_reply_attr(request->req, &status, 0);
}

/* Another caller's open may have made the size known meanwhile. */
static void reply_size(struct request *request)
{
    if (!request_claim(request))
        return;
    if (is_size_known(&request->node.facts))
        reply_attributes(request->req, &request->node);
    else
        reply_guess(request);
}

static void conclude_existence(struct request *request, struct outcome *outcome)
{
    int number = record_existence(request, outcome);
    if (!number && !nodes_get(request->mount->nodes, request->node.facts.number, &request->node))
        number = ESTALE;
    if (number)
        request_fail(request, number);
    else
        reply_size(request);
}

static void conclude_true_size(struct request *request, struct outcome *outcome)
{
    const int number = contents_bind(request, outcome);
    if (number) {
        request_fail(request, number);
        return;
    }
    contents_note_measured(request, outcome->result);
    if (request_claim(request))
        reply_attributes(request->req, &request->node);
}

static void answer_unknown_size(fuse_req_t req, fuse_ino_t node)
{
    struct request *request = request_begin(req, node);
    if (!request)
        return;
    if (service_gives_true_size(request->mount->service, &request->wish)) {
        contents_prefer_measured(request, STAT_TO_STAT);
        contents_ask(request, conclude_true_size);
    } else if (may_not_exist(&request->node.facts)) {
        ask_for_existence(request, conclude_existence);
    } else {
        reply_size(request);
        request_end(&request);
    }
}

/* ESTALE makes the kernel look the name up again, and so find what has taken the folder's place. */
static void check_folder(fuse_req_t req, fuse_ino_t node)
{
    CLEANUP(request_end) struct request *request = request_begin(req, node);
    if (!request)
        return;
    char parent[PATH_MAX];
    const char *path = request->node.subject;
    struct entry entry;
    format_array(parent, "%.*s", TEXT_ARGUMENTS(path_directory(path)));
    const enum error_kind failure = service_lookup(request->mount->service, &request->caller,
                                                   parent, path_basename(path), &entry);
    if (failure || entry.kind != ENTRY_FOLDER)
        request_fail(request, ESTALE);
    else if (request_claim(request))
        reply_attributes(req, &request->node);
}

/* The top folder's are never refused, because the daemon's own path walks ask for them. */
static void on_getattr(fuse_req_t req, fuse_ino_t number, struct fuse_file_info *file)
{
    (void)file;
    struct node_copy node;
    if (!get_node(req, number, &node))
        return;
    if (is_subfolder(&node.facts))
        check_folder(req, number);
    else if (is_size_known(&node.facts))
        reply_attributes(req, &node);
    else
        answer_unknown_size(req, number);
}

static void conclude_access(struct request *request, struct outcome *outcome)
{
    request_fail(request, record_existence(request, outcome));
}

static void check_existence(fuse_req_t req, fuse_ino_t node)
{
    struct request *request = request_begin(req, node);
    if (request)
        ask_for_existence(request, conclude_access);
}

static void on_access(fuse_req_t req, fuse_ino_t number, int mask)
{
    struct node_copy node;
    if (!get_node(req, number, &node))
        return;
    if (mask & W_OK)
        fuse_reply_err(req, EROFS);
    else if (mask & X_OK && is_file_kind(node.facts.kind))
        fuse_reply_err(req, EACCES);
    else if (may_not_exist(&node.facts))
        check_existence(req, number);
    else
        fuse_reply_err(req, 0);
}

static void on_readlink(fuse_req_t req, fuse_ino_t number)
{
    struct node_copy node;
    if (get_node(req, number, &node))
        fuse_reply_readlink(req, node.subject);
}

static void on_statfs(fuse_req_t req, fuse_ino_t node)
{
    (void)node;
    fuse_reply_statfs(
        req,
        &(struct statvfs){.f_bsize = PAGE_BYTES, .f_frsize = PAGE_BYTES, .f_namemax = NAME_MAX});
}

static void reply_xattr(fuse_req_t req, const char *name, size_t size, const struct buffer *value)
{
    if (name[0] && value->size == 0)
        fuse_reply_err(req, ENODATA);
    else if (size == 0)
        fuse_reply_xattr(req, value->size);
    else if (size < value->size)
        fuse_reply_err(req, ERANGE);
    else
        fuse_reply_buf(req, (const char *)value->data, value->size);
}

static void answer_own_xattr(fuse_req_t req, fuse_ino_t node, const char *name, size_t size)
{
    CLEANUP(request_end) struct request *request = request_begin(req, node);
    if (!request)
        return;
    CLEANUP(buffer_deinit) struct buffer value = {0};

    const enum error_kind failure = service_describe(request->mount->service, &request->caller,
                                                     request->node.subject, name, &value);
    if (failure) {
        request_fail(request, errno_of(failure));
        return;
    }

    if (request_claim(request))
        reply_xattr(req, name, size, &value);
}

static void on_getxattr(fuse_req_t req, fuse_ino_t number, const char *name, size_t size)
{
    struct node_copy node;
    if (!get_node(req, number, &node))
        return;
    const bool is_list = name[0] == 0;
    if (node.facts.kind == ENTRY_GSYM && (is_list || starts_with(name, ATTRIBUTE_PREFIX)))
        answer_own_xattr(req, number, name, size);
    else if (is_list || starts_with(name, "user."))
        reply_xattr(req, name, size, &(struct buffer){0});
    else /* Told that labels and ACLs are not supported, `ls -l` stops asking for each file's. */
        fuse_reply_err(req, ENOTSUP);
}

static void on_listxattr(fuse_req_t req, fuse_ino_t node, size_t size)
{
    on_getxattr(req, node, "", size);
}

void add_entry_operations(struct fuse_lowlevel_ops *operations)
{
    operations->lookup = on_lookup;
    operations->forget = on_forget;
    operations->getattr = on_getattr;
    operations->access = on_access;
    operations->readlink = on_readlink;
    operations->statfs = on_statfs;
    operations->getxattr = on_getxattr;
    operations->listxattr = on_listxattr;
}
