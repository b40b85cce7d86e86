/* The requests about names: lookup, attributes, links and extended attributes. */
#include "convert/base/text.h"
#include "fs/local/errors.h"
#include "fs/mount/contents.h"
#include "fs/service/names/namespace.h"

#include <unistd.h>
#include <xxhash.h>

#define ATTRIBUTE_PREFIX "user.gsymfs."
#define SETTLED_TIMEOUT 86400.0
#define FOLDER_TIMEOUT 1.0

enum { BLOCK_SIZE = 512, BEST_READ_SIZE = 1 << 17, PAGE_BYTES = 4096 };

static bool is_file(const struct node_facts *facts)
{
    return facts->kind >= NODE_GSYM;
}

static bool is_pending(const struct node_facts *facts)
{
    return is_file(facts) && facts->content.result == 0;
}

/* The kernel may keep a subfolder's entry, so stat is where it is checked. */
static bool is_subfolder(const struct node_facts *facts)
{
    return facts->kind == NODE_FOLDER && facts->number != ROOT_NODE;
}

/* Returns how long the kernel may keep them. */
static double describe(const struct mount *mount, const struct node_facts *facts,
                       const char *subject, struct stat *status)
{
    const mode_t readable = S_IRUSR | S_IRGRP | S_IROTH;
    const time_t time = facts->content.created ?: mount->started;
    const uint64_t size = facts->kind == NODE_LINK ? strlen(subject) : facts->content.size;
    /* A link count of 1 tells find that it says nothing about subfolders. */
    *status = (struct stat){.st_ino = facts->serial,
                            .st_nlink = 1,
                            .st_uid = mount->service->own.uid,
                            .st_gid = mount->service->own.gid,
                            .st_size = (off_t)size,
                            .st_blksize = BEST_READ_SIZE,
                            .st_blocks = (blkcnt_t)((size + BLOCK_SIZE - 1) / BLOCK_SIZE),
                            .st_atim = {time, 0},
                            .st_mtim = {time, 0},
                            .st_ctim = {time, 0},
                            .st_mode = is_file(facts) ? S_IFREG | readable
                                       : facts->kind == NODE_LINK
                                           ? S_IFLNK | ACCESSPERMS
                                           : S_IFDIR | readable | S_IXUSR | S_IXGRP | S_IXOTH};
    return is_pending(facts) || is_subfolder(facts) ? 0 : SETTLED_TIMEOUT;
}

static struct node_facts facts_of_entry(struct request *request, const struct entry *entry)
{
    const struct service *service = request->mount->service;
    const struct answer *answer = &entry->answer;
    struct node_facts facts = {.kind = entry->kind};
    if (entry->kind > NODE_GSYM || (entry->kind == NODE_GSYM && is_path_subject(entry->subject)))
        facts.owner = caller_fingerprint(&request->caller, service->seed);
    if (entry->kind == NODE_LINK)
        facts.stamp =
            XXH3_64bits_withSeed(request->name, strlen(request->name), request->node.facts.serial);
    if (entry->kind == NODE_GSYM || entry->kind == NODE_TEXT) {
        facts.stamp = answer->stamp;
        facts.is_provisional =
            answer->is_provisional && (entry->kind == NODE_GSYM || !answer->result);
    }
    if (entry->kind == NODE_GSYM && answer->result &&
        !(answer->is_provisional && service->settings->exact_size))
        facts.content = content_of(answer->result);
    return facts;
}

/*
 * An answer depends on who asks and on what is on disk now, so the kernel keeps only the entries
 * of common folders. Whatever is asked below one is resolved from the root again.
 */
static void answer_lookup(struct request *request)
{
    struct mount *mount = request->mount;
    CLEANUP(entry_deinit) struct entry entry;
    if (!namespace_lookup(mount, &request->caller, request->node.subject, request->name, &entry)) {
        request_fail(request, errno_of(entry.answer.error.kind));
        return;
    }
    struct node_facts facts = facts_of_entry(request, &entry);
    if (!nodes_intern(mount->nodes, entry.subject, &facts, request->began)) {
        request_fail(request, ENOMEM);
        return;
    }
    struct fuse_entry_param reply = {.ino = facts.number,
                                     .entry_timeout = entry.is_common ? FOLDER_TIMEOUT : 0};
    reply.attr_timeout = describe(mount, &facts, entry.subject, &reply.attr);
    if (!request_claim(request) || fuse_reply_entry(request->req, &reply) != 0)
        nodes_forget(mount->nodes, facts.number, 1);
}

static void on_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    struct request *request = request_create(req, parent, name);
    if (request)
        request_park(request, answer_lookup, false);
}

static void on_forget(fuse_req_t req, fuse_ino_t node, uint64_t lookups)
{
    nodes_forget(((struct mount *)fuse_req_userdata(req))->nodes, node, lookups);
    fuse_reply_none(req);
}

static int check_existence(struct request *request)
{
    struct mount *mount = request->mount;
    const char *subject = request->node.subject;
    CLEANUP(answer_deinit) struct answer answer;
    if (service_resolve(mount->service, &request->caller, subject, GOAL_EXISTS, &answer) ||
        exists_despite(&answer.error))
        return 0;
    mount->service->counters.not_found += answer.error.kind == ERROR_NOT_FOUND;
    if (request->caller.process)
        readers_add(&mount->readers, request->caller.process, subject,
                    build_id_format(&answer.id).digits);
    return errno_of(answer.error.kind);
}

static void reply_attributes(fuse_req_t req, const struct node_copy *node)
{
    struct stat status;
    const double timeout = describe(fuse_req_userdata(req), &node->facts, node->subject, &status);
    fuse_reply_attr(req, &status, timeout);
}

static void answer_getattr(struct request *request)
{
    CLEANUP(result_release) struct result *result = NULL;
    bool has_waited = false;
    const int number = request->mount->service->settings->exact_size
                           ? obtain_content(request, &result, &has_waited)
                           : check_existence(request);
    if (number || !nodes_get(request->mount->nodes, request->node.facts.number, &request->node))
        request_fail(request, number ?: ESTALE);
    else if (request_claim(request))
        reply_attributes(request->req, &request->node);
}

/* ESTALE makes the kernel look the name up again, and so find what has taken the folder's place. */
static void answer_folder_getattr(struct request *request)
{
    char parent[PATH_MAX];
    const char *path = request->node.subject;
    const char *name = path_basename(path);
    CLEANUP(entry_deinit) struct entry entry;
    format_array(parent, "%.*s", (int)(name - path - 1), path);
    if (!namespace_lookup(request->mount, &request->caller, parent, name, &entry) ||
        entry.kind != NODE_FOLDER)
        request_fail(request, ESTALE);
    else if (request_claim(request))
        reply_attributes(request->req, &request->node);
}

/* The top folder's must be answered here, because the daemon's own path walks ask for them. */
static void on_getattr(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *file)
{
    (void)file;
    struct request *request = request_create(req, node, "");
    if (!request)
        return;
    const struct node_facts *facts = &request->node.facts;
    if (is_pending(facts) &&
        (facts->is_provisional || request->mount->service->settings->exact_size)) {
        request_park(request, answer_getattr, true);
        return;
    }
    if (is_subfolder(facts)) {
        request_park(request, answer_folder_getattr, false);
        return;
    }
    reply_attributes(req, &request->node);
    free(request);
}

static void answer_access(struct request *request)
{
    request_fail(request, check_existence(request));
}

static void on_access(fuse_req_t req, fuse_ino_t node, int mask)
{
    struct request *request = request_create(req, node, "");
    if (!request)
        return;
    const struct node_facts *facts = &request->node.facts;
    const int refusal = mask & W_OK ? EROFS : mask & X_OK && is_file(facts) ? EACCES : 0;
    if (!refusal && is_pending(facts) && facts->is_provisional) {
        request_park(request, answer_access, true);
        return;
    }
    fuse_reply_err(req, refusal);
    free(request);
}

static void on_readlink(fuse_req_t req, fuse_ino_t node)
{
    struct request *request = request_create(req, node, "");
    if (request)
        fuse_reply_readlink(req, request->node.subject);
    free(request);
}

static void on_statfs(fuse_req_t req, fuse_ino_t node)
{
    (void)node;
    fuse_reply_statfs(
        req,
        &(struct statvfs){.f_bsize = PAGE_BYTES, .f_frsize = PAGE_BYTES, .f_namemax = NAME_MAX});
}

/* An empty name asks for the list. Only what is known without converting is there. */
static void answer_xattr(struct request *request)
{
    CLEANUP(answer_deinit) struct answer answer;
    CLEANUP(buffer_deinit) struct buffer reply = {0};
    if (!service_resolve(request->mount->service, &request->caller, request->node.subject,
                         GOAL_PEEK, &answer) &&
        !exists_despite(&answer.error)) {
        request_fail(request, errno_of(answer.error.kind));
        return;
    }
    const struct build_id_text id = build_id_format(&answer.id);
    const char *const attributes[][2] = {
        {ATTRIBUTE_PREFIX "build_id", id.digits},
        {ATTRIBUTE_PREFIX "source", answer.source},
        {ATTRIBUTE_PREFIX "quality", answer.quality ? quality_name(answer.quality) : ""}};
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        const char *name = attributes[i][0];
        const char *value = attributes[i][1];
        if (value[0] && !request->name[0])
            buffer_append(&reply, name, strlen(name) + 1);
        if (value[0] && strcmp(request->name, name) == 0)
            buffer_append(&reply, value, strlen(value));
    }
    if (!request_claim(request))
        return;
    if (request->name[0] && reply.size == 0)
        fuse_reply_err(request->req, ENODATA);
    else if (request->size == 0)
        fuse_reply_xattr(request->req, reply.size);
    else if (request->size < reply.size)
        fuse_reply_err(request->req, ERANGE);
    else
        fuse_reply_buf(request->req, (const char *)reply.data, reply.size);
}

static void on_getxattr(fuse_req_t req, fuse_ino_t node, const char *name, size_t size)
{
    struct request *request = request_create(req, node, name);
    if (!request)
        return;
    if (request->node.facts.kind == NODE_GSYM &&
        (!name[0] || starts_with(name, ATTRIBUTE_PREFIX))) {
        request->size = size;
        request_park(request, answer_xattr, false);
        return;
    }
    /* Told that labels and ACLs are not supported, `ls -l` stops asking for each file's. */
    if (name[0] || size)
        fuse_reply_err(req, !name[0] ? 0 : starts_with(name, "user.") ? ENODATA : ENOTSUP);
    else
        fuse_reply_xattr(req, 0);
    free(request);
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
