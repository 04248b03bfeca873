/* mhd.h: libmicrohttpd, loaded only by a `serve` that speaks HTTP. */
#pragma once

#include <microhttpd.h>

#include "common/base/lazy.h"

#define MHD_FUNCTIONS(X)                                      \
	X(MHD_start_daemon)                                   \
	X(MHD_stop_daemon)                                    \
	X(MHD_get_connection_info)                            \
	X(MHD_get_connection_values_n)                        \
	X(MHD_lookup_connection_value)                        \
	X(MHD_basic_auth_get_username_password)               \
	X(MHD_free)                                           \
	X(MHD_create_response_from_buffer_with_free_callback) \
	X(MHD_add_response_header)                            \
	X(MHD_queue_response)                                 \
	X(MHD_destroy_response)

LAZY_DECLARE(libmhd, MHD_FUNCTIONS);
