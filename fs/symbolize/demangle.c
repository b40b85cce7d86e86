#include "fs/symbolize/demangle.h"

#include "convert/base/table.h"
#include "convert/base/text.h"
#include "convert/base/vector.h"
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
static bool may_read_here(const struct name_key *key)
{
    return key->flags & DMGL_AUTO &&
           (is_simple(key->name.data, key->name.size) || starts_with(key->name.data, "_R")) &&
           stack_left() >= SIMPLE_STACK;
}

static char *read_here(const struct name_key *key)
{
    const char *name = key->name.data;
    return starts_with(name, "_R") ? demangle_short_rust(name, key->flags)
                                   : cplus_demangle(name, key->flags);
}

/* False for a name that is not worth asking about. */
static bool make_key(const char *name, int flags, struct name_key *key)
{
    if (flags & DMGL_AUTO && !looks_mangled(name))
        return false;
    const size_t size = strnlen(name, MAX_MANGLED_SIZE + 1);
    *key = name_key_for((struct text){name, size}, flags | DMGL_ANSI);
    return size <= MAX_MANGLED_SIZE;
}

/* A name that stays mangled is remembered too, because it may have cost the most. */
static bool learn_from_child(const struct name_key *key, struct buffer *text)
{
    const enum demangler_fate fate = demangler_next(text);
    if (fate != DEMANGLER_KILLED && !text->failed)
        known_names_remember(key, buffer_text(text));
    return fate == DEMANGLER_ANSWERED;
}

static bool learn_here(const struct name_key *key, struct buffer *text)
{
    CLEANUP(free_string) char *plain = read_here(key);
    if (!plain)
        return false;
    known_names_remember(key, text_of(plain));
    text->size = 0;
    buffer_append(text, plain, strlen(plain));
    return true;
}

static void learn(const struct name_key *key, struct buffer *text)
{
    if (may_read_here(key) && learn_here(key, text))
        return;
    if (!demangler_begin((struct text){key->name.data, key->name.size + 1}, key->flags))
        return;
    learn_from_child(key, text);
    demangler_end();
}

bool append_demangled(struct buffer *out, const char *name, int flags)
{
    const size_t start = out->size;
    struct name_key key;
    if (make_key(name, flags, &key) && !known_names_recall(&key, out)) {
        CLEANUP(buffer_deinit) struct buffer text = {0};
        learn(&key, &text);
        buffer_append(out, text.data, text.size);
    }
    return out->size > start;
}

/* The new names among many, by who reads them. */
struct batch {
    VECTOR(struct name_key) for_self, for_child;
    struct buffer question;
    struct table hashes;
};

static void batch_deinit(struct batch *batch)
{
    vector_deinit(&batch->for_self);
    vector_deinit(&batch->for_child);
    buffer_deinit(&batch->question);
    table_deinit(&batch->hashes);
}

/* A name that is left out is demangled when it is asked for. */
static void batch_add(struct batch *batch, struct name_key key)
{
    const size_t size = key.name.size + 1;
    if (known_names_recall(&key, NULL) || table_get(&batch->hashes, key.hash) ||
        !table_set(&batch->hashes, key.hash, true))
        return;
    if (may_read_here(&key))
        (void)vector_push(&batch->for_self, key);
    else if (batch->question.size + size <= MAX_DEMANGLED_SIZE &&
             buffer_reserve(&batch->question, size) && vector_push(&batch->for_child, key))
        buffer_append(&batch->question, key.name.data, size);
}

void demangle_ahead(const char *const *names, size_t count, int flags)
{
    CLEANUP(batch_deinit) struct batch batch = {0};
    CLEANUP(buffer_deinit) struct buffer text = {0};
    struct name_key key;
    for (size_t i = 0; i < count; i++)
        if (make_key(names[i], flags, &key))
            batch_add(&batch, key);
    if (batch.for_child.count == 0 ||
        !demangler_begin(buffer_text(&batch.question), batch.for_child.items[0].flags))
        return;
    /* The child is at work meanwhile. */
    VECTOR_EACH (own, &batch.for_self)
        learn_here(own, &text);
    VECTOR_EACH (asked, &batch.for_child)
        if (!learn_from_child(asked, &text))
            break;
    demangler_end();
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
