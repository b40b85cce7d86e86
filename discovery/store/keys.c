#include "discovery/store/keys.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/store/address.h"
#include "discovery/store/issuer.h"
#include "discovery/store/xml.h"

#include <ctype.h>
#include <fcntl.h>

enum { WORD_SIZE = 64 };

/* A line break would start another header. */
static bool is_one_line(const char *text)
{
    return !strpbrk(text, "\r\n");
}

static bool take_keys(struct keys *keys, const char *id, const char *secret, const char *token,
                      struct error *error)
{
    if (!id || !id[0] || !secret || !secret[0])
        return fail(error, ERROR_DAMAGED, "the key's ID or its secret is missing");
    return (format_array(keys->id, "%s", id) && format_array(keys->secret, "%s", secret) &&
            format_array(keys->token, "%s", token ?: "") && is_one_line(keys->id) &&
            is_one_line(keys->secret) && is_one_line(keys->token)) ||
           fail(error, ERROR_DAMAGED, "a key or token is too long, or has a line break");
}

/* The time is as in RFC 3339. */
static bool take_expiry(struct keys *keys, const char *text, struct error *error)
{
    keys->is_issued = true;
    if (!text)
        return true;
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (!rest || !strptime(rest, "%z", &parts))
        return fail(error, ERROR_DAMAGED, "its Expiration is no time like 2030-01-31T12:00:00Z");
    const long offset = parts.tm_gmtoff;
    keys->expiry = timegm(&parts) - offset;
    return keys->expiry > time(NULL) ||
           fail(error, ERROR_DAMAGED, "its keys have expired already, or this clock is wrong");
}

static bool take_json(struct keys *keys, struct buffer *text, const char *token_name,
                      struct error *error)
{
    json_auto_t *reply = json_loads(buffer_string(text), 0, NULL);
    if (!reply)
        return fail(error, ERROR_DAMAGED, "its answer is not JSON");
    return take_keys(keys, member_text(reply, "AccessKeyId"), member_text(reply, "SecretAccessKey"),
                     member_text(reply, token_name), error) &&
           take_expiry(keys, member_text(reply, "Expiration"), error);
}

/* Such files are rotated, so they are read for each request for keys. */
static bool append_token_file(struct buffer *out, const char *path, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (!read_file(AT_FDCWD, path, TOKEN_SIZE, &text))
        return fail_errno(error, "%s: cannot read", path);
    size_t size = strlen((const char *)text.data);
    while (size && isspace(text.data[size - 1]))
        size--;
    buffer_append(out, text.data, size);
    return true;
}

static bool from_process(struct keys *keys, const char *command, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer reply = {0};
    CLEANUP(buffer_deinit) struct buffer line = {0};
    keys->source = "credential_process";
    /* A continued value is one command, which the shell would take for several. */
    for (const char *at = command; *at; at++)
        buffer_append(&line, *at == '\n' ? " " : at, 1);
    if (line.failed)
        return fail_memory(error);
    return issuer_run(buffer_string(&line), &reply, error) &&
           take_json(keys, &reply, "SessionToken", error);
}

static bool take_sts_reply(struct keys *keys, const char *reply, struct error *error)
{
    char id[KEY_PART_SIZE], secret[KEY_PART_SIZE], token[TOKEN_SIZE], expiry[WORD_SIZE];
    return xml_find(reply, "AccessKeyId", id, sizeof id, error) &&
           xml_find(reply, "SecretAccessKey", secret, sizeof secret, error) &&
           xml_find(reply, "SessionToken", token, sizeof token, error) &&
           xml_find(reply, "Expiration", expiry, sizeof expiry, error) &&
           take_keys(keys, id, secret, token, error) && take_expiry(keys, expiry, error);
}

static bool from_web_identity(struct keys *keys, const char *token_file, const char *role,
                              const struct profile *profile, const char *region,
                              struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer token = {0};
    CLEANUP(buffer_deinit) struct buffer form = {0};
    CLEANUP(buffer_deinit) struct buffer reply = {0};
    keys->source = "web identity";
    if (!role)
        return fail(error, ERROR_DAMAGED, "a token file needs a role: set AWS_ROLE_ARN");
    struct endpoint sts;
    if (!endpoint_find(&sts, AWS_STS, profile, region, error) ||
        !append_token_file(&token, token_file, error))
        return false;
    const char *session =
        aws_variable("AWS_ROLE_SESSION_NAME") ?: profile_setting(profile, "role_session_name");
    buffer_printf(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=");
    aws_append_encoded(&form, text_of(role), "");
    buffer_printf(&form, "&RoleSessionName=");
    aws_append_encoded(&form, text_of(session ?: "gsymfs"), "");
    buffer_printf(&form, "&WebIdentityToken=");
    aws_append_encoded(&form, text_of(buffer_string(&token)), "");
    const struct issuer_request request = {.url = sts.url, .form = buffer_string(&form)};
    if (issuer_ask(&request, &reply, error))
        return take_sts_reply(keys, buffer_string(&reply), error);
    char code[WORD_SIZE];
    if (xml_find(buffer_string(&reply), "Code", code, sizeof code, error) && code[0])
        error_reword(error, "%s, %s: check the role, and that it trusts the token", error->message,
                     code);
    return fail_in(error, "STS");
}

static bool from_container(struct keys *keys, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer url = {0};
    CLEANUP(buffer_deinit) struct buffer header = {0};
    CLEANUP(buffer_deinit) struct buffer reply = {0};
    if (!aws_append_container_url(&url, error))
        return false;
    if (url.size == 0)
        return true;
    keys->source = "the container endpoint";
    const char *token_file = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    const char *token = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    buffer_printf(&header, "Authorization: %s", token && !token_file ? token : "");
    if (token_file && !append_token_file(&header, token_file, error))
        return false;
    if (!is_one_line(buffer_string(&header)))
        return fail(error, ERROR_DAMAGED, "its token has a line break");
    const struct issuer_request request = {.url = buffer_string(&url),
                                           .header =
                                               token || token_file ? buffer_string(&header) : NULL,
                                           .is_direct = true};
    return issuer_ask(&request, &reply, error) && take_json(keys, &reply, "Token", error);
}

/* The parts of a key come from one file, so that it never gets another key's token. */
static bool from_file(struct keys *keys, const struct profile_file *file, struct error *error)
{
    keys->source = "the profile";
    return take_keys(keys, member_text(file->settings, "aws_access_key_id"),
                     member_text(file->settings, "aws_secret_access_key"),
                     member_text(file->settings, "aws_session_token"), error) ||
           fail_in(error, file->path);
}

static bool from_profile(struct keys *keys, const struct profile *profile, const char *region,
                         struct error *error)
{
    const char *command = profile_setting(profile, "credential_process");
    const char *role = profile_setting(profile, "role_arn");
    const char *token_file = profile_setting(profile, "web_identity_token_file");
    if (token_file)
        return from_web_identity(keys, token_file, role ?: aws_variable("AWS_ROLE_ARN"), profile,
                                 region, error);
    if (!role && member_text(profile->credentials.settings, "aws_access_key_id"))
        return from_file(keys, &profile->credentials, error);
    if (!role && command)
        return from_process(keys, command, error);
    if (!role && member_text(profile->config.settings, "aws_access_key_id"))
        return from_file(keys, &profile->config, error);
    /* A default profile that cannot be used must not keep anyone from a public bucket. */
    const bool is_unusable = role || profile_setting(profile, "sso_account_id");
    if (is_unusable && profile->is_named)
        return fail(error, ERROR_DAMAGED,
                    "the profile needs SSO or another profile's role; use one with "
                    "credential_process = aws configure export-credentials --profile NAME");
    return true;
}

bool keys_are_in_environment(void)
{
    return aws_variable("AWS_ACCESS_KEY_ID") && aws_variable("AWS_SECRET_ACCESS_KEY");
}

static bool still_names(const struct profile *profile, const struct endpoints *endpoints,
                        const char *region, struct error *error)
{
    struct endpoints named;
    return endpoints_find(&named, profile, region, error) &&
           ((strcmp(named.store.url, endpoints->store.url) == 0 &&
             strcmp(named.sts.url, endpoints->sts.url) == 0) ||
            fail(error, ERROR_DAMAGED,
                 "%s or %s now names another endpoint: run gsymfs restart to use it",
                 profile->config.path, profile->credentials.path));
}

static bool try_sources(struct keys *keys, const struct endpoints *endpoints, const char *region,
                        struct error *error)
{
    if (keys_are_in_environment()) {
        keys->source = "the environment";
        return take_keys(keys, aws_variable("AWS_ACCESS_KEY_ID"),
                         aws_variable("AWS_SECRET_ACCESS_KEY"), aws_variable("AWS_SESSION_TOKEN"),
                         error);
    }
    CLEANUP(profile_deinit) struct profile profile = {0};
    if (!profile_init(&profile, error) || !still_names(&profile, endpoints, region, error) ||
        !from_profile(keys, &profile, region, error))
        return false;
    if (keys->source)
        return true;
    const char *token_file = aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE");
    if (token_file)
        return from_web_identity(keys, token_file, aws_variable("AWS_ROLE_ARN"), &profile, region,
                                 error);
    return from_container(keys, error);
}

bool keys_find(struct keys *keys, const struct endpoints *endpoints, const char *region,
               struct error *error)
{
    *keys = (struct keys){0};
    if (try_sources(keys, endpoints, region, error))
        return true;
    error_set(error, ERROR_UNREACHABLE, "no keys%s%s: %s", keys->source ? " from " : "",
              keys->source ?: "", error->message);
    return false;
}
