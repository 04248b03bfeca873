/* mhd.c: loads libmicrohttpd. */
#include "aggregator/http/mhd.h"

LAZY_DEFINE(libmhd, MHD_FUNCTIONS, "libmicrohttpd.so.12")
