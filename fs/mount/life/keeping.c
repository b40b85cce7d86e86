#include "fs/mount/life/keeping.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/mount/fuse/kernel_timeout.h"
#include "fs/mount/fuse/session.h"
#include "fs/mount/keeper/setup.h"
#include "fs/mount/life/keeper_socket.h"
#include "fs/mount/life/mountpoint.h"
#include "fs/resolve/common/daemon.h"
#include "fs/resolve/common/helpers.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

static int file_of(const void *data, size_t size, struct error *error)
{
    int file = memfd_create("for the keeper", MFD_CLOEXEC);
    if (!write_all(file, data, size)) {
        error_set_errno(error, "cannot write to the keeper");
        close_descriptor(&file);
    }
    return file;
}

int make_recipe(const struct mount_plan *plan, const char *mountpoint, struct error *error)
{
    if (!mountpoint_hides_nothing(mountpoint, plan->settings, error))
        return -1;
    CLEANUP(buffer_deinit) struct buffer recipe = {0};
    buffer_append(&recipe, plan->flags.data, plan->flags.size);
    buffer_append(&recipe, "", 1);
    for (char **variable = environ; *variable; variable++)
        buffer_append(&recipe, *variable, strlen(*variable) + 1);
    if (!recipe.failed)
        return file_of(recipe.data, recipe.size, error);
    fail_memory(error);
    return -1;
}

/* As it was run, with no link followed, since an upgrade may point a link at another release. */
static bool find_own_program(char path[PATH_MAX], struct error *error)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel gives it. */
    const char *given = (const char *)getauxval(AT_EXECFN);
    char folder[PATH_MAX];
    if (given[0] != '/')
        return (getcwd(folder, sizeof folder) && join_path(path, folder, given)) ||
               fail_errno(error, "%s", given);
    if (starts_with(given, "/dev/fd/") || starts_with(given, "/proc/"))
        return realpath("/proc/self/exe", path) || fail_errno(error, "%s", given);
    return format_into(path, PATH_MAX, "%s", given);
}

static bool prepare(const struct mount_plan *plan, struct keeper_setup *setup, struct error *error)
{
    if (!mountpoint_prepare(plan->mountpoint, plan->makes_mountpoint, setup->mountpoint, error) ||
        !mountpoint_check_rights(setup->mountpoint, setup->allows_other, error))
        return false;
    CLEANUP(buffer_deinit) struct buffer label = {0};
    append_escaped(&label, text_of(setup->mountpoint));
    format_array(setup->label, "%s", buffer_string(&label));
    setup->must_unmount = !is_mounted_descriptor(setup->mountpoint);
    if (!plan->socket) {
        setup->recipe = make_recipe(plan, setup->mountpoint, error);
        return setup->recipe >= 0 && find_own_program(setup->program, error);
    }
    char socket[PATH_MAX];
    if (absolute_path(plan->socket, socket) && path_is_within(socket, setup->mountpoint))
        return fail(error, ERROR_INVALID, "%s: the socket must lie outside the mountpoint", socket);
    setup->listeners[1] = keeper_listen_at(plan->socket, error);
    return setup->listeners[1] >= 0;
}

static void run_keeper(int program, struct keeper_setup *setup, struct error *error)
{
    static char name[] = KEEPER_NAME;
    char number[16];
    setup->listeners[0] = keeper_listen_for(setup->mountpoint, setup->device, error);
    const int file = setup->listeners[0] < 0 ? -1 : file_of(setup, sizeof *setup, error);
    if (file < 0)
        return;
    const int passed[] = {file,          setup->device, setup->listeners[0], setup->listeners[1],
                          setup->recipe, setup->ready};
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        fcntl(passed[i], F_SETFD, 0);
    format_array(number, "%d", file);
    fexecve(program, (char *[]){name, setup->mountpoint, number, NULL}, environ);
    error_set_errno(error, "cannot run " KEEPER_NAME);
}

void become_keeper(const struct mount_plan *plan, struct error *error)
{
    const double max_wait = keeper_max_wait(kernel_timeout_now(), plan->settings->max_wait);
    struct keeper_setup setup = {.listeners = {-1, -1},
                                 .recipe = -1,
                                 .max_wait = keeper_milliseconds(max_wait),
                                 .allows_other = plan->settings->sources.is_shared};

    daemon_fill_standard_descriptors();
    CLEANUP(close_descriptor) int program = open_helper(KEEPER_NAME, error);
    if (program < 0 || !prepare(plan, &setup, error) ||
        !daemon_start(plan->stays_in_foreground, &setup.ready, error))
        return;
    setup.device = session_mount(setup.mountpoint, setup.allows_other, error);
    if (setup.device < 0)
        return;
    run_keeper(program, &setup, error);
    if (setup.must_unmount)
        mountpoint_detach(setup.mountpoint);
}
