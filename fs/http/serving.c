#include "fs/http/serving.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/http/front_end.h"
#include "fs/resolve/common/daemon.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/owner.h"
#include "fs/resolve/setup.h"

#include <math.h>
#include <signal.h>
#include <unistd.h>

/* In seconds. */
#define FLUSH_TIME 20.0
enum { TIDY_INTERVAL = 1 };

/* A signal that the caller ignores, as nohup does, stays ignored. */
static void list_endings(sigset_t *endings)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    sigemptyset(endings);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(endings, numbers[i]);
    }
}

/* A second signal then ends the process at once. */
static void await_signal(struct owner *owner)
{
    sigset_t endings;
    list_endings(&endings);
    while (sigtimedwait(&endings, NULL, &(struct timespec){.tv_sec = TIDY_INTERVAL}) < 0)
        owner_tidy(owner);
    pthread_sigmask(SIG_UNBLOCK, &endings, NULL);
}

/* What is left at either _exit is as safe to abandon as it is when the process is killed. */
static bool run(struct owner *owner, void *http, void (*announce)(void))
{
    const struct service_settings *settings = owner->resolver->settings;
    struct error error;
    if (!http_front_end.start(http, owner->resolver, &error)) {
        log_line("%s", error.message);
        _exit(EXIT_FAILURE);
    }
    announce();
    await_signal(owner);
    const bool has_ended = http_front_end.stop(
        http, settings->max_wait > 0 ? clock_seconds() + settings->max_wait : INFINITY);
    if (!has_ended)
        log_line("requests that outlast --max-wait are cut off");
    const bool is_safe = cache_secure(owner->resolver->cache, NULL, NULL);
    if (!owner_stop(owner, clock_seconds() + FLUSH_TIME) || !has_ended)
        _exit(is_safe ? EXIT_SUCCESS : EXIT_FAILURE);
    return is_safe;
}

static bool open_cache(struct owner *owner, const struct service_settings *settings,
                       struct error *error)
{
    char name[NAME_MAX];
    format_array(name, "`gsymfs serve` (process %d)", getpid());
    owner->resolver = resolver_create(settings, error);
    return owner->resolver && cache_check_path(settings->cache, error) &&
           owner_start(owner, name, NULL, error);
}

bool serve_http(struct service_settings *settings, void (*announce)(void))
{
    struct owner owner = {0};
    struct error error;
    int no_parent = -1;
    settings->no_paths = settings->sources.is_shared = true;
    arc4random_buf(&settings->seed, sizeof settings->seed);
    daemon_fill_standard_descriptors();
    void *http = settle_paths(settings, &error) && daemon_start(true, &no_parent, &error)
                     ? http_front_end.create(settings, SUCCESSION_NONE, &error)
                     : NULL;
    const bool is_open = http && open_cache(&owner, settings, &error);
    if (!is_open)
        log_line("%s", error.message);
    const bool is_done = is_open && run(&owner, http, announce);
    if (http)
        http_front_end.destroy(http);
    resolver_destroy(owner.resolver);
    return is_done;
}
