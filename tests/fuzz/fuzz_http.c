/* Two texts from a client, each held to what every parser of a request promises. */
#include "convert/base/text.h"
#include "fs/http/lookup_request.h"
#include "fs/http/target.h"
#include "fs/http/wire/headers.h"
#include "fs/resolve/common/discretion.h"
#include "tests/fuzz/harness.h"

#include <ctype.h>
#include <strings.h>

/* One letter, or a cut could join two harmless halves into it. */
#define SECRET "~"

enum { MAX_MODULES = 4, DECIMAL = 10, HEXADECIMAL = 16 };

static bool is_same_target(const struct target *left, const struct target *right)
{
    return left->kind == right->kind && left->file == right->file &&
           left->id.size == right->id.size &&
           memcmp(left->id.bytes, right->id.bytes, left->id.size) == 0 &&
           left->revision == right->revision && strcmp(left->options, right->options) == 0;
}

/* In capitals, with each slash doubled and one more at the end. */
static struct target parse_respelt(const char *path)
{
    char *other = calloc(2 * strlen(path) + sizeof "/", 1);
    char *end = other;
    for (; *path; path++) {
        *end++ = (char)toupper((unsigned char)*path);
        if (*path == '/')
            *end++ = '/';
    }
    *end = '/';
    const struct target target = target_parse(other);
    free(other);
    return target;
}

static void check_target(const char *path)
{
    const struct target target = target_parse(path);
    const struct target respelt = parse_respelt(path);
    const bool names_file = target.kind == TARGET_FILE || target.kind == TARGET_STORED ||
                            target.kind == TARGET_DEBUGINFOD;
    promise(target.kind < TARGET_KIND_COUNT, "a target has no route");
    promise((target.kind == TARGET_NONE) == (target.hint != NULL), "a refusal has no hint");
    promise(names_file == (target.id.size > 0), "a file is named by something other than an ID");
    promise(!strchr(target.options, '/'), "a store's name has a folder");
    promise(is_same_target(&target, &respelt), "letter case or slashes make a difference");
}

static void check_range(const char *header, uint64_t size)
{
    const struct byte_range range = parse_range(header, size);
    promise(range.offset <= size && range.size <= size - range.offset, "a range leaves its file");
    promise(range.kind != RANGE_WHOLE || range.size == size, "the whole is only a part");
    if (range.kind != RANGE_PART)
        return;
    const char *first = strchr(header, '=') + 1;
    const char *last = strchr(first, '-') + 1;
    const uint64_t number = isdigit((unsigned char)*last) ? strtoull(last, NULL, DECIMAL) : size;
    promise(range.size > 0, "a part is empty");
    promise(*first == '-' ? range.size == MIN(number, size) && range.offset + range.size == size
                          : range.offset == strtoull(first, NULL, DECIMAL) &&
                                range.offset + range.size - 1 == MIN(number, size - 1),
            "a part is not the one asked for");
}

/* No name that DNS could point elsewhere. */
static void check_host(const char *host)
{
    const size_t size = strcspn(host, ":");
    const bool is_name = size >= strlen("localhost") && strncasecmp(host, "localhost.", size) == 0;
    const bool is_four = starts_with(host, "127.") && strspn(host, "0123456789.") == size;
    const bool is_six = host[0] == '[' && strspn(host + 1, "01:.") == strcspn(host + 1, "]");
    promise(!host_is_loopback(host) || is_name || is_four || is_six, "a stranger is loopback");
}

static void check_headers(const char *value, const char *other)
{
    uint64_t count = 0;
    const struct text token = bearer_token(value);
    promise(!token.size || (strncasecmp(value, "bearer ", strlen("bearer ")) == 0 &&
                            token.data > value && token.data + token.size <= strchr(value, 0)),
            "a token is not a bearer's");
    promise(is_same_secret(value, text_of(other)) == (strcmp(value, other) == 0),
            "secrets are compared wrongly");
    promise(!origin_is_host(value, other) || strcasecmp(strstr(value, "://") + 3, other) == 0,
            "another site is the host");
    promise(!header_lists(value, other) || (strcasestr(value, other) && !strchr(other, ',')),
            "a list lacks its word");
    promise(!parse_count(value, &count) || (strspn(value, "0123456789 \t") == strlen(value) &&
                                            count == strtoull(value, NULL, DECIMAL)),
            "a count is not its digits");
    check_host(value);
    check_range(value, 0);
    check_range(value, strtoull(other, NULL, DECIMAL));
    check_range(value, UINT64_MAX);
}

static void check_numbers(const struct lookup_request *request, size_t place, size_t count,
                          const json_t *list)
{
    promise(count == json_array_size(list) && place + count <= request->numbers.count,
            "a module has another count of numbers");
    for (size_t i = 0; i < count; i++) {
        const json_t *number = json_array_get(list, i);
        promise(json_is_string(number) ||
                    (json_is_integer(number) && json_integer_value(number) >= 0),
                "something else is taken for a number");
        promise(request->numbers.items[place + i] ==
                    (json_is_string(number) ? strtoull(json_string_value(number), NULL, HEXADECIMAL)
                                            : (uint64_t)json_integer_value(number)),
                "a number is not the one asked for");
    }
}

static void check_modules(const struct lookup_request *request, const json_t *modules)
{
    size_t total = 0;
    promise(json_is_array(modules) && request->modules.count == json_array_size(modules) &&
                request->modules.count <= MAX_MODULES,
            "the modules are not those asked for");
    for (size_t i = 0; i < request->modules.count; i++) {
        const struct asked_module *module = &request->modules.items[i];
        const json_t *json = json_array_get(modules, i);
        promise(module->id.size > 0, "a module has no ID");
        check_numbers(request, module->addresses.first, module->addresses.count,
                      json_object_get(json, "addresses"));
        check_numbers(request, module->offsets.first, module->offsets.count,
                      json_object_get(json, "offsets"));
        total += module->addresses.count + module->offsets.count;
    }
    promise(total == request->numbers.count, "some numbers are no module's");
}

static void check_lookup(struct span body)
{
    CLEANUP(lookup_request_deinit) struct lookup_request request = {0};
    struct error error;
    if (!lookup_request_parse(&request, body, MAX_MODULES, &error)) {
        require(error.kind == ERROR_INVALID || error.kind == ERROR_LIMIT, &error);
        return;
    }
    const uint8_t *start = memchr(body.data, '{', body.size);
    json_auto_t *root =
        json_loadb((const char *)start, body.size - (size_t)(start - body.data), 0, NULL);
    /* jansson has no integers of 2^63 and more, and takes no form feed for a space. */
    if (!root)
        return;
    check_modules(&request, json_object_get(root, "modules"));
    promise(request.demangles == json_is_true(json_object_get(root, "demangle")),
            "demangling is not as asked");
}

/* Whatever words are around a path, and whatever else its folders are called. */
static void check_discretion(const char *words, const char *folder)
{
    static const char *const leads[] = {" ", "\"", "'", "`", "(",        "=",
                                        "[", "<",  ",", "@", " file://", "\n"};
    if (strstr(words, SECRET) || strstr(folder, SECRET))
        return;
    for (size_t i = 0; i < sizeof leads / sizeof *leads; i++) {
        CLEANUP(free_string) char *message = NULL;
        promise(asprintf(&message, "%s%s/" SECRET "/%s/" SECRET "/app%s", words, leads[i], folder,
                         words) > 0,
                "there is no memory");
        hide_folders(message);
        promise(!strstr(message, SECRET), "a folder survives");
        promise(strchr(words, '/') || strstr(message, "app"), "a file's name is lost");
    }
    char *plain = strdup(words);
    hide_folders(plain);
    promise(plain[0] != '/' && !strstr(plain, " /"), "an absolute path survives");
    promise(strchr(words, '/') || strcmp(plain, words) == 0, "a message with no path is cut");
    free(plain);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {data, size};
    check_lookup(input);
    const struct span part = take_part(&input);
    char *first = strndup((const char *)part.data, part.size);
    char *second = strndup((const char *)input.data, input.size);
    check_target(first);
    check_headers(first, second);
    check_discretion(first, second);
    free(first);
    free(second);
    return 0;
}
