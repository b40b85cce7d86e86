/* The functions of libcurl, which is loaded on first use. */
#pragma once

#include "convert/base/library.h"
#include "convert/base/system.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

/* clang-format off */
#define CURL_FUNCTIONS(X) \
    X(curl_global_init) X(curl_easy_init) X(curl_easy_setopt) \
    X(curl_easy_getinfo) X(curl_easy_cleanup) X(curl_easy_strerror) \
    X(curl_slist_append) X(curl_slist_free_all) X(curl_multi_init) \
    X(curl_multi_add_handle) X(curl_multi_remove_handle) X(curl_multi_perform) \
    X(curl_multi_poll) X(curl_multi_info_read) X(curl_multi_cleanup) \
    X(curl_multi_setopt) X(curl_share_init) X(curl_share_setopt) X(curl_share_cleanup) \
    X(curl_url) X(curl_url_set) X(curl_url_get) X(curl_url_cleanup) X(curl_free) \
    X(curl_easy_header) X(curl_easy_perform)
/* clang-format on */

struct curl_functions {
    CURL_FUNCTIONS(LIBRARY_FIELD)
};
