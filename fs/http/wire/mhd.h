/* libmicrohttpd, loaded on first use. */
#pragma once

#include "convert/base/library.h"
#include "convert/base/system.h"

#include <microhttpd.h>

#define MHD_FUNCTIONS(X)                                                                           \
    X(MHD_start_daemon)                                                                            \
    X(MHD_quiesce_daemon)                                                                          \
    X(MHD_stop_daemon)                                                                             \
    X(MHD_get_connection_info)                                                                     \
    X(MHD_get_connection_values_n)                                                                 \
    X(MHD_lookup_connection_value)                                                                 \
    X(MHD_basic_auth_get_username_password)                                                        \
    X(MHD_free)                                                                                    \
    X(MHD_get_reason_phrase_for)                                                                   \
    X(MHD_create_response_from_buffer)                                                             \
    X(MHD_create_response_from_callback)                                                           \
    X(MHD_create_response_from_fd_at_offset64)                                                     \
    X(MHD_add_response_header)                                                                     \
    X(MHD_queue_response)                                                                          \
    X(MHD_destroy_response)

DECLARE_LIBRARY(mhd, MHD_FUNCTIONS)
