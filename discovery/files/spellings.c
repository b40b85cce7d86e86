#include "discovery/files/spellings.h"

#include "convert/base/text.h"

#include <pthread.h>
#include <strings.h>

enum { MAX_FOLDERS = 32, MAX_REMEMBERED_BUNDLES = 1 << 17 };

struct listing {
    struct stat status;
    string_list bundles; /* in the order of compare_spellings */
    uint64_t last_use;   /* 0 for a free one */
};

struct spellings {
    pthread_mutex_t lock;
    uint64_t uses;
    struct listing listings[MAX_FOLDERS];
};

struct spellings *spellings_create(void)
{
    struct spellings *spellings = calloc(1, sizeof *spellings);
    if (spellings)
        pthread_mutex_init(&spellings->lock, NULL);
    return spellings;
}

void spellings_destroy(struct spellings *spellings)
{
    if (!spellings)
        return;
    for (size_t i = 0; i < MAX_FOLDERS; i++)
        string_list_deinit(&spellings->listings[i].bundles);
    pthread_mutex_destroy(&spellings->lock);
    free(spellings);
}

static int compare_spellings(const void *left, const void *right)
{
    const char *left_name = *(char *const *)left;
    const char *right_name = *(char *const *)right;
    return strcasecmp(left_name, right_name) ?: strcmp(left_name, right_name);
}

static bool add_matches(const string_list *bundles, const char *name, string_list *names,
                        struct error *error)
{
    size_t low = 0;
    for (size_t high = bundles->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (strcasecmp(bundles->items[middle], name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t i = low; i < bundles->count && strcasecmp(bundles->items[i], name) == 0; i++)
        if (!string_list_add(names, text_of(bundles->items[i])))
            return fail_memory(error);
    return true;
}

static bool list_bundles(const struct view *view, struct found *folder, string_list *bundles,
                         struct error *error)
{
    CLEANUP(string_list_deinit) string_list all = {0};
    if (!view_list(view, folder, &all, error))
        return false;
    VECTOR_EACH (name, &all)
        if (ends_with_any_case(*name, ".dSYM") && !string_list_add(bundles, text_of(*name)))
            return fail_memory(error);
    vector_sort(bundles, compare_spellings);
    return true;
}

/* The folder's own listing, however old, or else the one to replace. */
static struct listing *listing_for(struct spellings *spellings, const struct stat *status)
{
    struct listing *oldest = &spellings->listings[0];
    for (size_t i = 0; i < MAX_FOLDERS; i++) {
        struct listing *listing = &spellings->listings[i];
        if (listing->status.st_dev == status->st_dev && listing->status.st_ino == status->st_ino)
            return listing;
        if (listing->last_use < oldest->last_use)
            oldest = listing;
    }
    return oldest;
}

/* Takes the bundles. */
static void remember(struct spellings *spellings, const struct stat *status, string_list *bundles)
{
    pthread_mutex_lock(&spellings->lock);
    struct listing *listing = listing_for(spellings, status);
    string_list_deinit(&listing->bundles);
    *listing = (struct listing){*status, *bundles, ++spellings->uses};
    *bundles = (string_list){0};
    pthread_mutex_unlock(&spellings->lock);
}

bool view_find_spellings(const struct view *view, struct found *folder, const char *name,
                         string_list *names, struct error *error)
{
    struct spellings *spellings = view->spellings;
    if (!view_reopen(view, folder, error))
        return false;
    const struct stat status = folder->status;
    if (spellings) {
        pthread_mutex_lock(&spellings->lock);
        struct listing *listing = listing_for(spellings, &status);
        const bool is_current = status_is_same(&listing->status, &status);
        const bool has_added = is_current && add_matches(&listing->bundles, name, names, error);
        if (is_current)
            listing->last_use = ++spellings->uses;
        pthread_mutex_unlock(&spellings->lock);
        if (is_current)
            return has_added;
    }
    const bool may_remember = spellings && !status_is_recent(&status);
    CLEANUP(string_list_deinit) string_list bundles = {0};
    if (!list_bundles(view, folder, &bundles, error) || !add_matches(&bundles, name, names, error))
        return false;
    if (may_remember && bundles.count <= MAX_REMEMBERED_BUNDLES)
        remember(spellings, &status, &bundles);
    return true;
}
