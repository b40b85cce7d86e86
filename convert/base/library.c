#include "convert/base/library.h"

#include <dlfcn.h>
#include <pthread.h>

/* The first function is set last, and so tells whether the others are there. */
static bool is_filled(void *const *functions)
{
    return __atomic_load_n(functions, __ATOMIC_ACQUIRE) != NULL;
}

/* The loader is not called under this lock, since a library's constructor may be the caller. */
static void fill(void **functions, void *const *found, size_t count)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!is_filled(functions)) {
        memcpy(functions + 1, found + 1, (count - 1) * sizeof *found);
        __atomic_store_n(functions, found[0], __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&lock);
}

bool load_library(const char *soname, const char *const *names, size_t count, void *functions,
                  struct error *error)
{
    if (is_filled(functions))
        return true;
    void *library = dlopen(soname, RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return fail(error, ERROR_SYSTEM, "%s", dlerror());
    void *found[count];
    size_t done = 0;
    while (done < count && (found[done] = dlsym(library, names[done])))
        done++;
    dlclose(library);
    if (done < count)
        return fail(error, ERROR_SYSTEM, "%s lacks %s", soname, names[done]);
    fill(functions, found, count);
    return true;
}
