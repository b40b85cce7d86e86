/*
 * The process in which other projects' demanglers read untrusted names. None of them bounds its own
 * time, memory or stack, so a name that takes too much of any ends this process and not the asker.
 */
#include "convert/base/library.h"
#include "convert/base/text.h"
#include "fs/symbolize/demangler/protocol.h"

#include <errno.h>
#include <libiberty/demangle.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

enum { MAX_MICROSECONDS = 100 * 1000, MAX_HEAP = 64 * MIB, MAX_STACK = 8 * MIB };

/* A function of a library that is loaded when a name first needs it. */
struct import {
    const char *symbol;
    const char *const *files; /* the best first, up to a NULL */
    bool was_sought, is_found;
};

/* libstdc++'s std::string_view, which is passed as this struct is. */
struct string_view {
    size_t size;
    const char *data;
};

/* It counts the processor's time, so a busy machine gives the same answers. 0 stops it. */
static void set_timer(suseconds_t microseconds)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL);
}

static bool find_function(struct import *import, void *function)
{
    struct error ignored;
    if (import->was_sought)
        return import->is_found;
    import->was_sought = true;
    set_timer(0);
    for (const char *const *file = import->files; *file && !import->is_found; file++)
        import->is_found = load_library(*file, &import->symbol, 1, function, &ignored);
    set_timer(MAX_MICROSECONDS);
    return import->is_found;
}

static enum demangler_outcome ask_llvm(const char *name, int flags, char **text)
{
    static const char *const files[] = {"libLLVM.so.22.1", "libLLVM.so.21.1", "libLLVM.so.20.1",
                                        "libLLVM.so.19.1", NULL};
    static struct import import = {
        .symbol = "_ZN4llvm15itaniumDemangleESt17basic_string_viewIcSt11char_traitsIcEEb",
        .files = files};
    static char *(*itanium_demangle)(struct string_view name, bool has_parameters);
    if (!find_function(&import, &itanium_demangle))
        return LACKS_LLVM;
    *text = itanium_demangle((struct string_view){strlen(name), name}, flags & DMGL_PARAMS);
    return *text ? DEMANGLED : NOT_DEMANGLED;
}

static enum demangler_outcome ask_swift(const char *name, char **text)
{
    /* Debian keeps it outside the loader's path. */
    static const char *const files[] = {"libswiftCore.so",
                                        "/usr/libexec/swift/lib/swift/linux/libswiftCore.so", NULL};
    static struct import import = {.symbol = "swift_demangle", .files = files};
    static char *(*swift_demangle)(const char *name, size_t size, char *out, size_t *capacity,
                                   uint32_t flags);
    if (!find_function(&import, &swift_demangle))
        return LACKS_SWIFT;
    *text = swift_demangle(name, strlen(name), NULL, NULL, 0);
    /* It repeats a name that it cannot read. */
    return *text && strcmp(*text, name) != 0 ? DEMANGLED : NOT_DEMANGLED;
}

/* libiberty comes before LLVM, because it spells as GNU's tools do and needs no loading. */
static enum demangler_outcome ask_libraries(const char *name, int flags, char **text)
{
    if (flags & DMGL_AUTO && is_swift_name(name))
        return ask_swift(name, text);
    *text = cplus_demangle(name, flags | DMGL_NO_RECURSE_LIMIT);
    if (*text)
        return DEMANGLED;
    const bool may_be_cxx = flags & (DMGL_AUTO | DMGL_GNU_V3) && starts_with(name, "_Z");
    return may_be_cxx ? ask_llvm(name, flags, text) : NOT_DEMANGLED;
}

static bool answer(int socket, const char *name, int flags)
{
    CLEANUP(free_string) char *text = NULL;
    set_timer(MAX_MICROSECONDS);
    enum demangler_outcome outcome = ask_libraries(name, flags, &text);
    set_timer(0);
    if (outcome == DEMANGLED && strlen(text) > MAX_DEMANGLED_SIZE)
        outcome = NOT_DEMANGLED;
    return demangler_send(socket, (int32_t)outcome, text_of(outcome == DEMANGLED ? text : ""));
}

static bool answer_question(int socket)
{
    int32_t flags = 0;
    CLEANUP(buffer_deinit) struct buffer question = {0};
    if (!demangler_receive(socket, &flags, &question))
        return false;
    const struct text names = buffer_text(&question);
    for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1)
        if (!answer(socket, names.data + at, flags))
            return false;
    return true;
}

static void set_limit(__rlimit_resource_t resource, uint64_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource, &(struct rlimit){MIN(value, limit.rlim_max), limit.rlim_max});
}

/* Its death is to leave no core and no message, and Ctrl-C is for the asker. */
static void leave_asker(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPROF, SIG_DFL);
    prctl(PR_SET_NAME, DEMANGLER_NAME);
    prctl(PR_SET_DUMPABLE, 0);
    setpgid(0, 0);
    closefrom(STDOUT_FILENO);
}

int main(void)
{
    if (send(STDIN_FILENO, "", 0, MSG_NOSIGNAL) < 0 && errno == ENOTSOCK) {
        fputs(DEMANGLER_NAME " is started by gsymfs, and is not for direct use\n", stderr);
        return EXIT_FAILURE;
    }
    leave_asker();
    set_limit(RLIMIT_STACK, MAX_STACK);
#ifndef GSYMFS_SANITIZED
    /* Sanitizers reserve terabytes. */
    set_limit(RLIMIT_DATA, MAX_HEAP);
#endif
    while (answer_question(STDIN_FILENO))
        continue;
    _exit(EXIT_SUCCESS);
}
