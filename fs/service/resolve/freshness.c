#include "fs/service/resolve/freshness.h"

#include "fs/service/resolve/trace.h"

/* In seconds. */
#define DISK_PATIENCE 1.0

enum verdict { UNCHANGED, CHANGED, UNKNOWN };

/* The result's main input, and then its companions. */
struct inputs {
    const char *next;
    struct span trace;
};

static struct inputs inputs_of(const struct result *result)
{
    return (struct inputs){result_facts(result)->identity, result_facts(result)->trace};
}

/* Gives the identity of the next one that is a local file, or NULL. */
static const char *next_local_input(struct inputs *inputs)
{
    while (inputs->next) {
        const char *identity = inputs->next;
        inputs->next = trace_next_identity(&inputs->trace);
        if (identity_path(identity))
            return identity;
    }
    return NULL;
}

/* From what the kernel has in memory. */
static enum verdict glance(const struct resolver *resolver, const struct result *result)
{
    struct inputs inputs = inputs_of(result);
    for (const char *identity; (identity = next_local_input(&inputs));) {
        struct stat status;
        const enum view_glance seen =
            view_glance(&resolver->system, identity_path(identity), &status);
        if (seen == GLANCE_UNKNOWN)
            return UNKNOWN;
        if (seen == GLANCE_MISSING || !identity_matches(identity, &status))
            return CHANGED;
    }
    return UNCHANGED;
}

struct check {
    struct resolver *resolver;
    struct result *result;
    bool is_unchanged;
};

static bool has_many_inputs(const struct result *result)
{
    return result_facts(result)->trace.size >= LONG_TRACE;
}

static uint64_t watch_key(const struct result *result)
{
    return (uint64_t)result_number(result);
}

static void run_check(void *context)
{
    struct check *check = context;
    struct view view = check->resolver->system;
    struct inputs inputs = inputs_of(check->result);
    view.watch = has_many_inputs(check->result) ? watch_begin(check->resolver->watches) : NULL;
    check->is_unchanged = true;
    for (const char *identity; check->is_unchanged && (identity = next_local_input(&inputs));) {
        CLEANUP(found_close) struct found found;
        struct error ignored;
        check->is_unchanged = view_find(&view, identity_path(identity), &found, &ignored) &&
                              identity_matches(identity, &found.status);
    }
    watch_end(view.watch, watch_key(check->result), check->is_unchanged);
}

static void destroy_check(void *context)
{
    struct check *check = context;
    result_release(&check->result);
    free(check);
}

static bool ask_the_disk(struct resolver *resolver, struct result *result)
{
    struct check *check = malloc(sizeof *check);
    if (!check)
        return true;
    *check = (struct check){.resolver = resolver, .result = result_retain(result)};
    if (!threads_run_within(&resolver->threads, DISK_PATIENCE, run_check, destroy_check, check))
        return true;
    const bool is_unchanged = check->is_unchanged;
    destroy_check(check);
    return is_unchanged;
}

bool inputs_are_unchanged(struct resolver *resolver, struct result *result)
{
    /* An upload depends on no file. */
    if (!result_facts(result)->identity[0])
        return true;
    if (has_many_inputs(result))
        return watches_hold(resolver->watches, watch_key(result)) || ask_the_disk(resolver, result);
    const enum verdict verdict = glance(resolver, result);
    return verdict == UNKNOWN ? ask_the_disk(resolver, result) : verdict == UNCHANGED;
}
