#include "discovery/net/url.h"

#include <strings.h>

/* Spaces and letters outside ASCII are escaped. Escapes that are there already stay as they are. */
static bool set_url(const struct curl_functions *curl, CURLU *url, const char *text)
{
    return url && curl->curl_url_set(url, CURLUPART_URL, text,
                                     CURLU_ALLOW_SPACE | CURLU_URLENCODE) == CURLUE_OK;
}

/* Setting the path by itself would put its escapes in lower case, which spoils S3's signatures. */
char *url_below(const struct curl_functions *curl, const struct server *server, const char *path)
{
    CLEANUP(buffer_deinit) struct buffer folder = {0};
    CLEANUP(buffer_deinit) struct buffer relative = {0};
    buffer_printf(&folder, "%s/", server->base);
    buffer_printf(&relative, "./%s%s", path, server->query);
    CURLU *url = curl->curl_url();
    char *text = NULL;
    if (set_url(curl, url, buffer_string(&folder)) && set_url(curl, url, buffer_string(&relative)))
        curl->curl_url_get(url, CURLUPART_URL, &text, 0);
    curl->curl_url_cleanup(url);
    return text;
}

static bool share_part(const struct curl_functions *curl, CURLU *one, CURLU *other, CURLUPart part)
{
    char *first = NULL;
    char *second = NULL;
    curl->curl_url_get(one, part, &first, CURLU_DEFAULT_PORT);
    curl->curl_url_get(other, part, &second, CURLU_DEFAULT_PORT);
    const bool is_same = first && second && strcasecmp(first, second) == 0;
    curl->curl_free(first);
    curl->curl_free(second);
    return is_same;
}

bool url_is_of_server(const struct curl_functions *curl, const struct server *server,
                      const char *url)
{
    CURLU *home = curl->curl_url();
    CURLU *other = curl->curl_url();
    const bool is_same = set_url(curl, home, server->base) && set_url(curl, other, url) &&
                         share_part(curl, home, other, CURLUPART_SCHEME) &&
                         share_part(curl, home, other, CURLUPART_HOST) &&
                         share_part(curl, home, other, CURLUPART_PORT);
    curl->curl_url_cleanup(home);
    curl->curl_url_cleanup(other);
    return is_same;
}
