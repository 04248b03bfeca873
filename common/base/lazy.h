/*
 * lazy.h: loads a shared library when it is first needed.
 *
 * libcurl, libmicrohttpd and libzmq pull in TLS and Kerberos, and linking them would cost every
 * `report` more than its query does. A module lists the functions that it calls:
 *
 *	#define CURL_FUNCTIONS(X) X(curl_easy_init) X(curl_easy_perform)
 *	LAZY_DECLARE(libcurl, CURL_FUNCTIONS);                  in a header
 *	LAZY_DEFINE(libcurl, CURL_FUNCTIONS, "libcurl.so.4")    in one .c file
 *
 * and once libcurl_load(err) has returned 0, on any thread, calls libcurl.curl_easy_init().
 */
#pragma once

#include "common/base/error.h"

#define LAZY_MEMBER(function) __typeof__(function) *(function);
#define LAZY_NAME(function) #function,

#define LAZY_DECLARE(library, FUNCTIONS)       \
	int library##_load(struct error *err); \
	extern struct library {                \
		FUNCTIONS(LAZY_MEMBER)         \
	}(library)

#define LAZY_DEFINE(library, FUNCTIONS, soname)                                      \
	struct library library;                                                      \
	int library##_load(struct error *err)                                        \
	{                                                                            \
		static const char *const names[] = { FUNCTIONS(LAZY_NAME) };         \
		return lazy_load(soname, names, ARRAY_SIZE(names), &(library), err); \
	}

/* Fills `table`, a struct of `count` function pointers, unless it is filled already. */
int lazy_load(const char *soname, const char *const *names, size_t count, void *table, struct error *err);
