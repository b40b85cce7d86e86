/* Views, watches and the scan, on real files. Like the mount tests, these need root. */
#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/files/spellings.h"
#include "discovery/scan/pace.h"
#include "discovery/scan/scan.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

enum { KEY = 7, NOBODY = 65534 };

static struct credentials own;
static const struct credentials nobody = {.uid = NOBODY, .gid = NOBODY};
static struct view view;
static struct watches *watches;
static struct error error;

static void shell(const char *command)
{
    /* NOLINTNEXTLINE(cert-env33-c): the commands are constants of this file. */
    ck_assert_msg(system(command) == 0, "%s", command);
}

/* The tree is in a mount namespace of the test's own process, and goes with it. */
static void set_up(void)
{
    ck_assert_int_eq(unshare(CLONE_NEWNS), 0);
    ck_assert_int_eq(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    ck_assert_int_eq(mount("tmpfs", "/var/tmp", "tmpfs", 0, "mode=755"), 0);
    ck_assert_int_eq(chdir("/var/tmp"), 0);
    umask(022);
    shell("mkdir -p a/b listed other m proc && echo 1 >a/b/file && ln a/b/file other/hard &&"
          "chmod 711 a && ln -s a/b link && ln -s /a/b/file absolute && ln -s loop loop &&"
          "mount -t tmpfs tmpfs m && mkdir m/d && echo 2 >m/d/file && mount --rbind /proc proc");
    credentials_of_process(&own);
    view = (struct view){.is_guarded = true, .root = open(".", O_PATH), .own = &own};
    watches = watches_create();
}

static void tear_down(void)
{
    watches_destroy(watches);
}

static const char *answer(const char *path)
{
    static struct found found;
    const bool exists = view_find(&view, path, &found, &error);
    found_close(&found);
    return exists ? found.path : error.message;
}

#define MISSING "cannot open: No such file or directory"

/* A watched view takes one name at a time, and another takes many. */
START_TEST(both_ways_of_walking_give_the_right_answers)
{
    static const char *const cases[][2] = {
        {"", "/"},
        {"//a/./b//file/", "/a/b/file"},
        {"/a/b/.", "/a/b"},
        {"/../../link/../b/file", "/a/b/file"},
        {"absolute", "/a/b/file"},
        {"/m/d/file", "/m/d/file"},
        {"/m/d/../../link/file", "/a/b/file"},
        {"/m/d/none", MISSING},
        {"/none/../a", MISSING},
        {"/a/b/file/.", "cannot open: Not a directory"},
        {"/loop", "cannot open: Too many levels of symbolic links"},
        {"/proc/none", "the path leads into /proc or /sys"},
        {"/other/hard", "cannot open: Permission denied"},
    };
    shell("chmod 700 other");
    view.caller = &nobody;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        view.watch = _i ? watch_begin(watches) : NULL;
        const char *actual = answer(cases[i][0]);
        ck_assert_msg(strcmp(actual, cases[i][1]) == 0, "%s: %s", cases[i][0], actual);
        watch_end(view.watch, KEY, false);
    }
    struct credentials after;
    credentials_of_process(&after);
    ck_assert_mem_eq(&after, &own, credentials_size(&own));
    ck_assert(setfsuid((uid_t)-1) == 0 && setfsgid((gid_t)-1) == (int)own.gid);
}
END_TEST

START_TEST(each_call_of_a_series_has_the_rights_of_its_own_view)
{
    static const struct credentials owner = {.uid = 1, .gid = 1};
    const struct credentials *const callers[] = {&nobody, &nobody, &owner, &nobody, NULL, &nobody};
    shell("chown 1 other && chmod 700 other");
    rights_begin_series();
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        view.caller = callers[i];
        expect((answer("/other/hard")[0] == '/') == (callers[i] != &nobody));
    }
    struct stat status;
    expect(view_glance(&view, "/other/hard", &status) == GLANCE_FOUND);
    expect(answer("/other/hard")[0] != '/');
    rights_end_series();
    ck_assert_int_eq(stat("other/hard", &status), 0);
}
END_TEST

static bool is_that_inode(void *context, dev_t device, ino_t inode)
{
    const struct stat *status = context;
    return status->st_dev == device && status->st_ino == inode;
}

START_TEST(file_that_is_off_limits_is_refused_under_any_name)
{
    struct stat status;
    ck_assert_int_eq(stat("a/b/file", &status), 0);
    view.is_off_limits = is_that_inode;
    view.off_limits_context = &status;
    ck_assert_str_eq(answer("/other/hard"), "it is the cache of this mount");
    ck_assert_str_eq(answer("/m/d/file"), "/m/d/file");
}
END_TEST

static void watch_some_lookups(void)
{
    CLEANUP(string_list_deinit) string_list names = {0};
    struct found folder;
    view.caller = &nobody;
    view.watch = watch_begin(watches);
    ck_assert_str_eq(answer("/link/file"), "/a/b/file");
    ck_assert_str_eq(answer("/a/b/missing"), MISSING);
    ck_assert(view_find(&view, "/listed", &folder, &error));
    ck_assert(view_list(&view, &folder, &names, &error));
    watch_end(view.watch, KEY, true);
    ck_assert(watches_hold(watches, KEY));
}

static const char deny_nobody_by_acl[] =
    "python3 -c \"import os; os.setxattr('a', 'system.posix_acl_access', bytes.fromhex("
    "'02000000 01000700ffffffff 02000000feff0000 04000100ffffffff 10000100ffffffff"
    " 20000100ffffffff'))\"";

static const char *const changes[] = {
    "echo 2 >>a/b/file",
    "echo 2 >>other/hard",
    "chmod 600 other/hard",
    "chown 1 a/b/file",
    "rm a/b/file",
    "echo 2 >other/new && mv other/new a/b/file",
    "touch a/b/missing",
    "ln other/hard a/b/missing",
    "chmod 700 a",
    "chmod 700 .",
    "mv a/b a/c",
    "ln -sfn other link",
    "touch listed/any",
    "mount -t tmpfs tmpfs a/b",
    deny_nobody_by_acl,
    "seq $(($(cat /proc/sys/fs/inotify/max_queued_events) + 1)) | xargs touch; rm a/b/file",
};

START_TEST(watch_notices_each_kind_of_change)
{
    watch_some_lookups();
    shell(changes[_i]);
    ck_assert_msg(!watches_hold(watches, KEY), "%s", changes[_i]);
    ck_assert(!watches_hold(watches, KEY));
}
END_TEST

START_TEST(watch_outlasts_reads_and_unrelated_work)
{
    watch_some_lookups();
    shell("cat a/b/file >copy && ls listed a >copy && chmod 600 copy && mv copy a/b/near &&"
          "mkdir a/new && rm -r a/new a/b/near");
    ck_assert(watches_hold(watches, KEY));
    ck_assert(!watches_hold(watches, KEY + 1));
    shell("touch a/b/file");
    watch_some_lookups();
}
END_TEST

START_TEST(watch_is_not_kept_where_changes_go_unheard)
{
    view.root = open("/proc", O_PATH);
    view.watch = watch_begin(watches);
    ck_assert_str_eq(answer("/uptime"), "/uptime");
    watch_end(view.watch, KEY, true);
    ck_assert(!watches_hold(watches, KEY));
}
END_TEST

START_TEST(least_recently_used_watch_makes_room)
{
    enum { MAX_WATCHES = 4096 };
    for (uint64_t key = 0; key <= MAX_WATCHES; key++) {
        view.watch = watch_begin(watches);
        answer("/a");
        watch_end(view.watch, key, true);
        expect(watches_hold(watches, 0));
    }
    ck_assert(!watches_hold(watches, 1));
    ck_assert(watches_hold(watches, 2));
}
END_TEST

START_TEST(glance_agrees_with_the_identity_until_the_file_changes)
{
    CLEANUP(found_close) struct found found;
    char identity[IDENTITY_SIZE];
    struct stat status;
    ck_assert(view_find(&view, "/link/file", &found, &error));
    found_identity(&found, identity);
    ck_assert_str_eq(identity_path(identity), "/a/b/file");
    ck_assert_ptr_null(identity_path("debuginfod:abcdef01:debuginfo"));
    ck_assert_int_eq(view_glance(&view, "/link/file", &status), GLANCE_UNKNOWN);
    ck_assert_int_eq(view_glance(&view, "/a/b/file", &status), GLANCE_FOUND);
    status.st_dev++;
    ck_assert(identity_matches(identity, &status));
    shell("echo 2 >>a/b/file");
    ck_assert_int_eq(view_glance(&view, "/a/b/file", &status), GLANCE_FOUND);
    ck_assert(!identity_matches(identity, &status));
}
END_TEST

static int count_spellings(void)
{
    CLEANUP(string_list_deinit) string_list names = {0};
    CLEANUP(found_close) struct found folder;
    ck_assert(view_find(&view, "/listed", &folder, &error));
    return view_find_spellings(&view, &folder, "App.dSYM", &names, &error) ? (int)names.count : -1;
}

static void wait_for_next_tick(const char *path)
{
    for (struct stat status; stat(path, &status) == 0 && status_is_recent(&status);)
        usleep(1000);
}

START_TEST(spellings_follow_the_folder_and_the_callers_rights)
{
    view.spellings = spellings_create();
    shell("cd listed && mkdir app.dsym APP.DSYM App Ap.dSYM Apps.dSYM && chmod 711 .");
    wait_for_next_tick("listed");
    ck_assert_int_eq(count_spellings(), 2);
    ck_assert_int_eq(count_spellings(), 2);
    view.caller = &nobody;
    ck_assert_int_eq(count_spellings(), -1);
    view.caller = NULL;
    shell("mkdir listed/App.dSYM");
    ck_assert_int_eq(count_spellings(), 3);
    spellings_destroy(view.spellings);
}
END_TEST

/* A write to a page that is already dirty leaves the file's times alone, as one in the same tick.
 */
START_TEST(scan_reads_again_a_file_that_it_read_within_a_tick_of_a_write)
{
    CLEANUP(buffer_deinit) struct buffer program = {0};
    CLEANUP(string_list_deinit) string_list roots = {0};
    CLEANUP(string_list_deinit) string_list ids = {0};
    ck_assert(read_file(AT_FDCWD, "/bin/true", GIB, &program));
    ck_assert(string_list_add(&roots, text_of("/listed")));
    const int file = open("listed/app", O_RDWR | O_CREAT, 0644);
    ck_assert_int_eq(ftruncate(file, (off_t)program.size), 0);
    void *bytes = mmap(NULL, program.size, PROT_WRITE, MAP_SHARED, file, 0);
    memset(bytes, 0, program.size);
    struct scan *scan = NULL;
    struct stat status;
    do {
        scan_destroy(scan);
        futimens(file, NULL);
        scan = scan_create(&view, &roots, NULL, &(struct scan_services){0});
        scan_refresh(scan, &(struct wait_hooks){0});
    } while (fstat(file, &status) == 0 && !status_is_recent(&status));
    memcpy(bytes, program.data, program.size);
    scan_refresh(scan, &(struct wait_hooks){0});
    scan_list(scan, &ids);
    ck_assert_uint_eq(ids.count, 1);
    scan_destroy(scan);
}
END_TEST

START_TEST(flood_of_misses_leaves_the_scan_idle_half_the_time_or_more)
{
    static const double walks[] = {0.06, 0.5, 1.9, 20};
    enum { PASSES = 1000 };
    struct pace pace = {0};
    for (int i = 0; i < PASSES; i++)
        pace_record(&pace, pace_earliest_pass(&pace) + walks[_i], walks[_i]);
    ck_assert_double_lt(PASSES * walks[_i] / pace.last_end, 0.51);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, both_ways_of_walking_give_the_right_answers, 0, 2);
    tcase_add_test(tests, each_call_of_a_series_has_the_rights_of_its_own_view);
    tcase_add_test(tests, file_that_is_off_limits_is_refused_under_any_name);
    tcase_add_loop_test(tests, watch_notices_each_kind_of_change, 0, COUNT_OF(changes));
    tcase_add_test(tests, watch_outlasts_reads_and_unrelated_work);
    tcase_add_test(tests, watch_is_not_kept_where_changes_go_unheard);
    tcase_add_test(tests, least_recently_used_watch_makes_room);
    tcase_add_test(tests, glance_agrees_with_the_identity_until_the_file_changes);
    tcase_add_test(tests, spellings_follow_the_folder_and_the_callers_rights);
    tcase_add_test(tests, scan_reads_again_a_file_that_it_read_within_a_tick_of_a_write);
    tcase_add_loop_test(tests, flood_of_misses_leaves_the_scan_idle_half_the_time_or_more, 0, 4);
}
