#include "fs/http/guard.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/http/wire/headers.h"

#include <ctype.h>
#include <fcntl.h>

#define MAX_TOKEN_FILE_SIZE (64 * KIB)

static bool is_one_word(struct text line)
{
    for (size_t i = 0; i < line.size; i++)
        if (!isgraph((unsigned char)line.data[i]))
            return false;
    return true;
}

/* No message quotes the file. */
static bool add_tokens(struct text text, string_list *tokens, struct error *error)
{
    const char *end = text.data + text.size;
    const char *start =
        text.data + (starts_with(text.data, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    if (memchr(text.data, 0, text.size))
        return fail(error, ERROR_INVALID, "it holds NUL bytes; save it as UTF-8, not UTF-16");
    for (size_t size; start < end; start += size + 1) {
        size = strcspn(start, "\r\n");
        const struct text line = text_trimmed((struct text){start, size});
        if (line.size == 0 || line.data[0] == '#')
            continue;
        if (!is_one_word(line))
            return fail(error, ERROR_INVALID,
                        "each line must be one token, in printable ASCII with no spaces");
        if (!string_list_add(tokens, line))
            return fail_memory(error);
    }
    return tokens->count || fail(error, ERROR_INVALID, "it holds no token");
}

static bool read_tokens(const char *path, string_list *tokens, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!path)
        return true;
    if (!read_file(AT_FDCWD, path, MAX_TOKEN_FILE_SIZE, &text))
        return fail_errno(error, "%s", path);
    return add_tokens(buffer_text(&text), tokens, error) || fail_in(error, path);
}

bool guard_init(struct guard *guard, const struct listen_settings *settings, bool is_loopback,
                struct error *error)
{
    guard->is_local = !settings->token_file && !settings->is_public;
    if (settings->token_file && settings->is_public)
        return fail(error, ERROR_INVALID, "give only one of --token-file and --public");
    if (guard->is_local && !is_loopback)
        return fail(error, ERROR_INVALID,
                    "--listen %s reaches other machines: give --token-file FILE, or --public to "
                    "let anyone read",
                    settings->address);
    return read_tokens(settings->token_file, &guard->read_tokens, error) &&
           read_tokens(settings->upload_token_file, &guard->upload_tokens, error);
}

void guard_deinit(struct guard *guard)
{
    string_list_deinit(&guard->read_tokens);
    string_list_deinit(&guard->upload_tokens);
}

static bool has_token(const struct exchange *exchange, const string_list *tokens)
{
    const struct text bearer = bearer_token(exchange_header(exchange, "Authorization"));
    CLEANUP(free_string) char *password = bearer.size ? NULL : exchange_password(exchange);
    bool is_known = false;
    VECTOR_EACH (token, tokens)
        is_known |= is_same_secret(*token, password ? text_of(password) : bearer);
    return is_known;
}

/* A page's images and scripts come with no Origin, but with this other header. */
static bool is_from_foreign_page(const struct exchange *exchange)
{
    const char *origin = exchange_header(exchange, "Origin");
    const char *site = exchange_header(exchange, "Sec-Fetch-Site");
    return (origin && !origin_is_host(origin, exchange_header(exchange, "Host"))) ||
           header_lists(site, "cross-site") || header_lists(site, "same-site");
}

/* NULL, or why no token would help. A page can point its own name at loopback, and Host shows that.
 */
static const char *find_ban(const struct guard *guard, const struct exchange *exchange,
                            enum right right)
{
    const char *host = exchange_header(exchange, "Host");
    if (guard->is_local && host && !host_is_loopback(host))
        return "this server answers only to localhost; behind a proxy, start it with --token-file "
               "or --public";
    if (is_from_foreign_page(exchange))
        return "other sites' web pages may not use this server";
    if (right == RIGHT_TO_UPLOAD && guard->upload_tokens.count == 0)
        return "this server takes no uploads; start it with --upload-token-file";
    return NULL;
}

bool guard_admits(const struct guard *guard, struct exchange *exchange, enum right right)
{
    struct http_reply *reply = &exchange->reply;
    const char *ban = find_ban(guard, exchange, right);
    if (ban) {
        reply_refuse(reply, HTTP_FORBIDDEN, ERROR_DENIED, "%s", ban);
        return false;
    }
    const string_list *tokens =
        right == RIGHT_TO_UPLOAD ? &guard->upload_tokens : &guard->read_tokens;
    if (right == RIGHT_NONE || tokens->count == 0 || has_token(exchange, tokens))
        return true;
    reply_refuse(
        reply, HTTP_UNAUTHORIZED, ERROR_DENIED,
        exchange_header(exchange, "Authorization")
            ? "that is none of this server's tokens for %s"
            : "it needs a token for %s, as `Authorization: Bearer TOKEN` or as the URL's password",
        right == RIGHT_TO_UPLOAD ? "uploading" : "reading");
    reply_add_header(reply, "WWW-Authenticate", "Bearer realm=\"gsymfs\"");
    reply_add_header(reply, "WWW-Authenticate", "Basic realm=\"gsymfs\"");
    return false;
}
