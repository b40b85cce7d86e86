#include "discovery/files/watch.h"

#include "convert/base/system.h"
#include "convert/base/table.h"
#include "convert/base/text.h"
#include "convert/base/vector.h"
#include "discovery/files/mounts.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <search.h>
#include <stdatomic.h>
#include <sys/inotify.h>
#include <sys/queue.h>
#include <unistd.h>

enum {
    MAX_INODES = 32768,
    MAX_WATCHES = 4096,
    MAX_INTERESTS = 1 << 18, /* pairs of a watch and a subject */
    MAX_READS = 256,         /* of the queue in one go, which a busy folder may keep filling */
    CHEAP_STEPS = 64,
};

/* A watch that gave up after many steps is not tried again for some twenty times what it cost. */
#define PAUSE_SECONDS_PER_STEP 100e-6

#define NAME_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)
#define INODE_EVENTS (IN_ATTRIB | IN_MOVE_SELF | IN_DELETE_SELF)
#define FOLDER_EVENTS (INODE_EVENTS | NAME_EVENTS)
#define FILE_EVENTS (INODE_EVENTS | IN_MODIFY | IN_CLOSE_WRITE)

/* Which part of an inode a subject is. Higher numbers are hashes of names. */
enum { PART_INODE, PART_ANY_NAME, PART_FIRST_HASH };

/* Something that can change, and who cares. Whoever cares for a name cares for its folder too. */
struct subject {
    uint64_t key; /* inotify's mark, then the part */
    VECTOR(struct watch *) watchers;
};

struct watch {
    uint64_t key;
    struct watches *owner;
    TAILQ_ENTRY(watch) by_use;
    VECTOR(struct subject *) subjects;
    atomic_bool is_spoiled;
    bool has_given_up;
    uint32_t steps;
    dev_t good_device; /* the last one found to report every change */
    int good_root;     /* the last one found to be among this process's mounts */
};

struct watches {
    pthread_mutex_t lock; /* held from reading an event until its watches are spoiled */
    int events;
    int mounts;
    void *subjects;             /* a tsearch tree */
    void *kept;                 /* another, of watches */
    TAILQ_HEAD(, watch) by_use; /* the kept ones, least recently used first */
    size_t kept_count;
    size_t inode_count;
    size_t interest_count;
    double paused_until;
};

/* Subjects and watches both begin with their key. */
static int compare_keys(const void *left, const void *right)
{
    return compare_numbers(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void *find_by_key(void *const *tree, uint64_t key)
{
    void *const *node = tfind(&key, tree, compare_keys);
    return node ? *node : NULL;
}

static uint64_t subject_key(int mark, uint32_t part)
{
    return (uint64_t)mark << 32 | part;
}

/* Letter case is left out, since some folders ignore it. */
static uint32_t part_of_name(const char *name)
{
    uint64_t hash = 0;
    for (; *name; name++)
        hash = scramble(hash ^ (hash >> 32) ^ (uint64_t)tolower((unsigned char)*name));
    return MAX((uint32_t)(hash >> 32), (uint32_t)PART_FIRST_HASH);
}

static bool is_ascii(const char *name)
{
    while (*name && isascii(*name))
        name++;
    return *name == 0;
}

static void remove_subject(struct watches *watches, struct subject *subject)
{
    if ((uint32_t)subject->key == PART_INODE) {
        inotify_rm_watch(watches->events, (int)(subject->key >> 32));
        watches->inode_count--;
    }
    tdelete(subject, &watches->subjects, compare_keys);
    vector_deinit(&subject->watchers);
    free(subject);
}

static void destroy_watch(struct watch *watch)
{
    VECTOR_EACH (item, &watch->subjects) {
        struct subject *subject = *item;
        struct watch **slot = subject->watchers.items;
        while (*slot != watch)
            slot++;
        *slot = *vector_last(&subject->watchers);
        if (--subject->watchers.count == 0)
            remove_subject(watch->owner, subject);
    }
    watch->owner->interest_count -= watch->subjects.count;
    vector_deinit(&watch->subjects);
    free(watch);
}

static void drop_kept(struct watches *watches, struct watch *watch)
{
    tdelete(watch, &watches->kept, compare_keys);
    TAILQ_REMOVE(&watches->by_use, watch, by_use);
    watches->kept_count--;
    destroy_watch(watch);
}

static bool make_room(struct watches *watches)
{
    while (watches->inode_count >= MAX_INODES || watches->interest_count >= MAX_INTERESTS ||
           watches->kept_count > MAX_WATCHES) {
        if (watches->kept_count == 0)
            return false;
        drop_kept(watches, TAILQ_FIRST(&watches->by_use));
    }
    return true;
}

static void spoil_watchers(const struct subject *subject)
{
    if (subject)
        VECTOR_EACH (watch, &subject->watchers)
            (*watch)->is_spoiled = true;
}

static void spoil_node(const void *node, VISIT visit, int depth)
{
    (void)depth;
    if (visit == postorder || visit == leaf)
        spoil_watchers(*(struct subject *const *)node);
}

static void spoil_all(struct watches *watches)
{
    twalk(watches->subjects, spoil_node);
}

static void spoil_part(struct watches *watches, int mark, uint32_t part)
{
    spoil_watchers(find_by_key(&watches->subjects, subject_key(mark, part)));
}

static void apply_event(struct watches *watches, const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW) {
        spoil_all(watches);
    } else if (event->len == 0) {
        spoil_part(watches, event->wd, PART_INODE);
    } else if (event->mask & NAME_EVENTS) {
        spoil_part(watches, event->wd, PART_ANY_NAME);
        spoil_part(watches, event->wd, part_of_name(event->name));
    }
}

/* False if some may be left. */
static bool read_events(struct watches *watches)
{
    _Alignas(struct inotify_event) char bytes[16 * KIB];
    for (uint32_t reads = 0; reads < MAX_READS; reads++) {
        const ssize_t size = read(watches->events, bytes, sizeof bytes);
        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        for (size_t at = 0; at < (size_t)size;) {
            const struct inotify_event *event = (const void *)(bytes + at);
            apply_event(watches, event);
            at += sizeof *event + event->len;
        }
    }
    return false;
}

/* Spoils the watches of all that has happened so far. The mount table tells of a change once. */
static void catch_up(struct watches *watches)
{
    struct pollfd news[] = {{.fd = watches->events, .events = POLLIN},
                            {.fd = watches->mounts, .events = POLLPRI}};
    const bool has_polled = poll(news, COUNT_OF(news), 0) >= 0;
    const bool has_read_all = news[0].revents == 0 || read_events(watches);
    if (!has_polled || !has_read_all || news[1].revents)
        spoil_all(watches);
}

struct watches *watches_create(void)
{
    struct watches *watches = malloc(sizeof *watches);
    if (!watches)
        return NULL;
    *watches = (struct watches){.lock = PTHREAD_MUTEX_INITIALIZER, .events = -1, .mounts = -1};
    TAILQ_INIT(&watches->by_use);
    return watches;
}

void watches_destroy(struct watches *watches)
{
    if (!watches)
        return;
    while (watches->kept_count)
        drop_kept(watches, TAILQ_FIRST(&watches->by_use));
    close_descriptor(&watches->events);
    close_descriptor(&watches->mounts);
    pthread_mutex_destroy(&watches->lock);
    free(watches);
}

bool watches_hold(struct watches *watches, uint64_t key)
{
    pthread_mutex_lock(&watches->lock);
    struct watch *watch = find_by_key(&watches->kept, key);
    if (watch)
        catch_up(watches);
    const bool holds = watch_is_active(watch);
    if (holds) {
        TAILQ_REMOVE(&watches->by_use, watch, by_use);
        TAILQ_INSERT_TAIL(&watches->by_use, watch, by_use);
    }
    pthread_mutex_unlock(&watches->lock);
    return holds;
}

static bool start_listening(struct watches *watches)
{
    if (watches->events < 0)
        watches->events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watches->mounts < 0)
        watches->mounts = open(MOUNT_TABLE, O_RDONLY | O_CLOEXEC);
    return watches->events >= 0 && watches->mounts >= 0;
}

struct watch *watch_begin(struct watches *watches)
{
    pthread_mutex_lock(&watches->lock);
    const bool may_watch = clock_seconds() >= watches->paused_until && start_listening(watches);
    /* Older events must not count against the new watch. */
    if (may_watch)
        catch_up(watches);
    pthread_mutex_unlock(&watches->lock);
    struct watch *watch = may_watch ? malloc(sizeof *watch) : NULL;
    if (watch)
        *watch = (struct watch){.owner = watches, .good_root = -1};
    return watch;
}

void watch_end(struct watch *watch, uint64_t key, bool keeps)
{
    if (!watch)
        return;
    struct watches *watches = watch->owner;
    pthread_mutex_lock(&watches->lock);
    struct watch *older = find_by_key(&watches->kept, key);
    if (older)
        drop_kept(watches, older);
    if (watch->has_given_up && watch->steps > CHEAP_STEPS)
        watches->paused_until = clock_seconds() + watch->steps * PAUSE_SECONDS_PER_STEP;
    watch->key = key;
    if (keeps && watch_is_active(watch) && tsearch(watch, &watches->kept, compare_keys)) {
        TAILQ_INSERT_TAIL(&watches->by_use, watch, by_use);
        watches->kept_count++;
        make_room(watches);
    } else {
        destroy_watch(watch);
    }
    pthread_mutex_unlock(&watches->lock);
}

bool watch_is_active(const struct watch *watch)
{
    return watch && !watch->has_given_up && !watch->is_spoiled;
}

void watch_give_up(struct watch *watch)
{
    watch->has_given_up = true;
}

void watch_mounts_below(struct watch *watch, int root)
{
    if (root == watch->good_root || is_among_own_mounts(root))
        watch->good_root = root;
    else
        watch_give_up(watch);
}

static struct subject *add_subject(struct watches *watches, uint64_t key)
{
    struct subject *subject = calloc(1, sizeof *subject);
    if (!subject)
        return NULL;
    subject->key = key;
    if (!vector_reserve(&subject->watchers, 1) ||
        !tsearch(subject, &watches->subjects, compare_keys)) {
        vector_deinit(&subject->watchers);
        free(subject);
        return NULL;
    }
    watches->inode_count += (uint32_t)key == PART_INODE;
    return subject;
}

static bool add_interest(struct watch *watch, uint64_t key)
{
    struct watches *watches = watch->owner;
    if (!vector_reserve(&watch->subjects, 1))
        return false;
    struct subject *subject = find_by_key(&watches->subjects, key) ?: add_subject(watches, key);
    if (!subject)
        return false;
    for (size_t i = subject->watchers.count; i > 0; i--)
        if (subject->watchers.items[i - 1] == watch)
            return true;
    if (!vector_push(&subject->watchers, watch))
        return false;
    watch->subjects.items[watch->subjects.count++] = subject;
    watches->interest_count++;
    return true;
}

static int add_mark(struct watch *watch, int descriptor, uint32_t events)
{
    char path[32];
    format_array(path, "/proc/self/fd/%d", descriptor);
    if (!make_room(watch->owner))
        return WATCH_FAILED;
    /* Replacing a mark's events, even with the same ones, can lose one meanwhile. */
    const int mark = inotify_add_watch(watch->owner->events, path, events | IN_MASK_ADD);
    if (mark < 0)
        return errno == EACCES ? WATCH_DENIED : WATCH_FAILED;
    return add_interest(watch, subject_key(mark, PART_INODE)) ? mark : WATCH_FAILED;
}

int watch_inode(struct watch *watch, int descriptor, const struct stat *status)
{
    int mark = WATCH_FAILED;
    watch->steps++;
    if (status->st_dev == watch->good_device || is_on_local_filesystem(descriptor)) {
        watch->good_device = status->st_dev;
        pthread_mutex_lock(&watch->owner->lock);
        mark = add_mark(watch, descriptor, S_ISDIR(status->st_mode) ? FOLDER_EVENTS : FILE_EVENTS);
        pthread_mutex_unlock(&watch->owner->lock);
    }
    if (mark == WATCH_FAILED)
        watch_give_up(watch);
    return mark;
}

void watch_name(struct watch *watch, int mark, const char *name)
{
    if (!watch_is_active(watch))
        return;
    /* A folder that ignores case has its own idea of which other names are the same. */
    const uint32_t part = name && is_ascii(name) ? part_of_name(name) : PART_ANY_NAME;
    pthread_mutex_lock(&watch->owner->lock);
    if (!make_room(watch->owner) || !add_interest(watch, subject_key(mark, part)))
        watch_give_up(watch);
    pthread_mutex_unlock(&watch->owner->lock);
}
