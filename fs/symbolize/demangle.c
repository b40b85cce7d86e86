#include "fs/symbolize/demangle.h"

#include "convert/base/text.h"
#include "fs/symbolize/demangler/client.h"
#include "fs/symbolize/demangler/protocol.h"
#include "fs/symbolize/known_names.h"

#include <libiberty/demangle.h>
#include <pthread.h>
#include <setjmp.h>

/* The bounds of a simple name, and several times the stack that libiberty needs for the worst. */
enum { MAX_SIMPLE_SIZE = 512, MAX_SIMPLE_EXPANSION = 32 * KIB, SIMPLE_STACK = MIB };

static bool looks_mangled(const char *name)
{
    return starts_with(name, "_Z") || starts_with(name, "_R") || starts_with(name, "_GLOBAL_") ||
           is_swift_name(name);
}

/* Whether an index such as "_" or "1A_" begins here. */
static bool is_index(const char *at)
{
    while ((*at >= '0' && *at <= '9') || (*at >= 'A' && *at <= 'Z'))
        at++;
    return *at == '_';
}

/*
 * Whether the work on a C++ or legacy Rust name is sure to be small. A substitution (S_) at most
 * doubles it; a template parameter (T_) has no such bound. Letters of identifiers may be taken for
 * either, which errs on the safe side.
 */
static bool is_simple(const char *name, size_t size)
{
    if (!starts_with(name, "_Z") || size > MAX_SIMPLE_SIZE)
        return false;
    for (const char *at = name; (at = strpbrk(at, "ST")); at++) {
        if (!is_index(at + 1))
            continue;
        size *= 2;
        if (*at == 'T' || size > MAX_SIMPLE_EXPANSION)
            return false;
    }
    return true;
}

/* 0 on a stack that is not the thread's own, such as a coroutine's. */
static size_t stack_left(void)
{
    static _Thread_local void *bottom;
    static _Thread_local size_t size;
    pthread_attr_t attributes;
    if (size == 0 && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    const size_t left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)bottom;
    return left < size ? left : 0;
}

struct bounded_text {
    struct buffer text;
    jmp_buf escape;
};

static void append_or_escape(const char *text, size_t size, void *context)
{
    struct bounded_text *bounded = context;
    buffer_append(&bounded->text, text, size);
    if (bounded->text.size > MAX_SIMPLE_EXPANSION || bounded->text.failed)
        longjmp(bounded->escape, 1);
}

static bool print_rust(const char *name, int flags, struct bounded_text *bounded)
{
    if (setjmp(bounded->escape))
        return false;
    return rust_demangle_callback(name, flags, append_or_escape, bounded);
}

/* Whatever branches in a Rust v0 name prints something, so a bound on the text bounds the work. */
static char *demangle_short_rust(const char *name, int flags)
{
    struct bounded_text bounded = {.text = {0}};
    char *text = print_rust(name, flags, &bounded) ? strdup(buffer_string(&bounded.text)) : NULL;
    buffer_deinit(&bounded.text);
    return text;
}

/* Most names are simple, and so are spared the trip to another process. */
static char *demangle_here(struct text name, int flags)
{
    if (!(flags & DMGL_AUTO) || stack_left() < SIMPLE_STACK)
        return NULL;
    if (is_simple(name.data, name.size))
        return cplus_demangle(name.data, flags);
    return starts_with(name.data, "_R") ? demangle_short_rust(name.data, flags) : NULL;
}

/* A name that stays mangled is remembered too, because it may have cost the most. */
static void learn(struct buffer *out, const struct name_key *key)
{
    CLEANUP(free_string) char *plain = demangle_here(key->name, key->flags);
    if (!plain && !demangler_ask(key->name.data, key->flags, &plain))
        return;
    const struct text text = text_of(plain ?: "");
    known_names_remember(key, text);
    buffer_append(out, text.data, text.size);
}

bool append_demangled(struct buffer *out, const char *name, int flags)
{
    if (flags & DMGL_AUTO && !looks_mangled(name))
        return false;
    const size_t size = strnlen(name, MAX_MANGLED_SIZE + 1);
    if (size > MAX_MANGLED_SIZE)
        return false;
    const struct name_key key = name_key_for((struct text){name, size}, flags | DMGL_ANSI);
    const size_t start = out->size;
    if (!known_names_recall(&key, out))
        learn(out, &key);
    return out->size > start;
}

char *demangle_as(const char *name, int flags)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    return append_demangled(&text, name, flags) ? strndup((const char *)text.data, text.size)
                                                : NULL;
}

char *demangle(const char *name)
{
    return demangle_as(name, DMGL_AUTO | DMGL_PARAMS);
}

char *demangle_text(struct text name)
{
    CLEANUP(buffer_deinit) struct buffer copy = {0};
    buffer_append(&copy, name.data, name.size);
    return demangle(buffer_string(&copy));
}
