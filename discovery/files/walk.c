#include "discovery/files/walk.h"

#include "convert/base/table.h"
#include "convert/object/container.h"
#include "discovery/files/mounts.h"

struct tree_walk {
    const struct view *view;
    walk_visitor *visit;
    void *context;
    struct table seen;
    struct found found;
    struct error ignored;
};

static bool is_first_visit(struct tree_walk *walk, const struct stat *status)
{
    const uint64_t key = scramble(status->st_dev) ^ status->st_ino;
    return !table_get(&walk->seen, key) && table_set(&walk->seen, key, 1);
}

/* False to end the whole walk. */
static bool walk_from(struct tree_walk *walk, const char *path, uint32_t depth, dev_t parent)
{
    struct found *found = &walk->found;
    if (!view_find(walk->view, path, found, &walk->ignored))
        return true;
    const dev_t device = found->status.st_dev;
    /* Opening the files of a mount would convert them all. A guarded view never gets there. */
    if (!walk->view->is_guarded && device != parent && is_gsymfs_device(device)) {
        found_close(found);
        return true;
    }
    const bool is_folder = S_ISDIR(found->status.st_mode);
    const bool is_new =
        !is_folder || (depth < MAX_WALK_DEPTH && is_first_visit(walk, &found->status));
    const enum walk_choice choice = is_new ? walk->visit(walk->context, path, found) : WALK_SKIP;
    CLEANUP(string_list_deinit) string_list names = {0};
    if (is_folder && choice == WALK_ON)
        view_list(walk->view, found, &names, &walk->ignored);
    found_close(found);
    VECTOR_EACH (name, &names) {
        char child[PATH_MAX];
        if (!is_litter(*name) && join_path(child, path, *name) &&
            !walk_from(walk, child, depth + 1, device))
            return false;
    }
    return choice != WALK_STOP;
}

void walk_tree(const struct view *view, const char *path, walk_visitor *visit, void *context)
{
    struct tree_walk walk = {.view = view, .visit = visit, .context = context};
    walk_from(&walk, path, 0, 0);
    table_deinit(&walk.seen);
}
