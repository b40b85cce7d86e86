#include "discovery/store/endpoint.h"

#include "convert/base/text.h"
#include "discovery/store/address.h"

#include <strings.h>

#define URL_SETTING "endpoint_url"

static const struct service {
    const char *name, *variable;
} services[] = {
    [AWS_S3] = {"s3", "AWS_ENDPOINT_URL_S3"}, [AWS_STS] = {"sts", "AWS_ENDPOINT_URL_STS"}};

static bool is_web_url(const char *url)
{
    const size_t scheme_size = strcspn(url, ":");
    const bool has_scheme = strncasecmp(url, "http://", strlen("http://")) == 0 ||
                            strncasecmp(url, "https://", strlen("https://")) == 0;
    return has_scheme && url_origin_size(url) > scheme_size + strlen("://") &&
           !strpbrk(url, " \t\r\n?#");
}

/* `name` is the variable or the setting that gave it. */
static bool take_url(struct endpoint *endpoint, const char *url, const char *name,
                     struct error *error)
{
    return (is_web_url(url) &&
            format_array(endpoint->url, "%s%s", url, ends_with(url, "/") ? "" : "/")) ||
           fail(error, ERROR_DAMAGED, "%s is no URL of the form http[s]://HOST[:PORT][/PATH]",
                name);
}

/* The endpoint stays empty if the settings name none. */
static bool take_setting(struct endpoint *endpoint, const json_t *settings, const char *path,
                         struct error *error)
{
    const char *url = member_text(settings, URL_SETTING);
    if (!url && !json_is_object(json_object_get(settings, URL_SETTING)))
        return true;
    return take_url(endpoint, url ?: "", URL_SETTING, error) || fail_in(error, path);
}

static bool from_services(struct endpoint *endpoint, const struct service *service,
                          const struct profile *profile, struct error *doubt, struct error *error)
{
    if (!json_object_get(profile_source(profile, "services")->settings, "services"))
        return true;
    const char *path = profile->config.path;
    const char *name = profile_setting(profile, "services") ?: "";
    const json_t *section = profile_services(profile, name);
    /* A line that continues the name may hold a key. */
    if (json_object_size(section) == 0)
        return fail(error, ERROR_DAMAGED,
                    "%s: it has no settings in [services %.*s%s], which the profile %s names", path,
                    (int)strcspn(name, "\n"), name, strchr(name, '\n') ? " ..." : "",
                    profile->name);
    const json_t *settings = json_object_get(section, service->name);
    if (json_is_string(settings))
        return fail(error, ERROR_DAMAGED,
                    "%s: %s in [services %s] needs an indented endpoint_url on the next line", path,
                    service->name, name);
    if (json_object_get(section, URL_SETTING))
        error_set(doubt, ERROR_DAMAGED,
                  "%s: endpoint_url in [services %s] counts only if it is indented under \"%s =\"",
                  path, name, service->name);
    return take_setting(endpoint, settings, path, error);
}

static bool from_profile(struct endpoint *endpoint, const struct service *service,
                         const struct profile *profile, struct error *doubt, struct error *error)
{
    const struct profile_file *file = profile_source(profile, service->name);
    if (member_text(json_object_get(file->settings, service->name), URL_SETTING))
        error_set(doubt, ERROR_DAMAGED,
                  "%s: endpoint_url under %s counts only in a [services NAME] section: move it "
                  "there, or into the profile itself",
                  file->path, service->name);
    file = profile_source(profile, URL_SETTING);
    return take_setting(endpoint, file->settings, file->path, error);
}

/* The endpoint stays empty if Amazon's is meant. */
static bool find_configured(struct endpoint *endpoint, const struct service *service,
                            const struct profile *profile, struct error *error)
{
    const char *variable = aws_variable(service->variable) ? service->variable : "AWS_ENDPOINT_URL";
    if (aws_variable(variable))
        return take_url(endpoint, aws_variable(variable), variable, error);
    struct error doubt = profile->doubt;
    if (!from_services(endpoint, service, profile, &doubt, error))
        return false;
    if (!endpoint->url[0] && !from_profile(endpoint, service, profile, &doubt, error))
        return false;
    return endpoint->url[0] || doubt.kind == ERROR_NONE ||
           fail(error, doubt.kind, "%s", doubt.message);
}

static bool ignores_configured(const struct profile *profile)
{
    const char *value = getenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
                            ?: profile_setting(profile, "ignore_configured_endpoint_urls");
    return value && strcasecmp(value, "true") == 0;
}

bool endpoint_find(struct endpoint *endpoint, enum aws_service service,
                   const struct profile *profile, const char *region, struct error *error)
{
    endpoint->url[0] = 0;
    if (!ignores_configured(profile) &&
        !find_configured(endpoint, &services[service], profile, error))
        return false;
    if (!endpoint->url[0])
        format_array(endpoint->url, "https://%s.%s.amazonaws.com%s/", services[service].name,
                     region, starts_with(region, "cn-") ? ".cn" : "");
    return true;
}

bool endpoints_find(struct endpoints *endpoints, const struct profile *profile, const char *region,
                    struct error *error)
{
    if (!endpoint_find(&endpoints->sts, AWS_STS, profile, region, error))
        endpoints->sts.url[0] = 0;
    return endpoint_find(&endpoints->store, AWS_S3, profile, region, error);
}
