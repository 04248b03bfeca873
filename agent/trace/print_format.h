/* print_format.h: the tables of numbers and names in the `print fmt` line of a recording's format file. */
#pragma once

#include "common/base/util.h"

/* `table` counts the line's __print_symbolic tables from 0. `name` lasts for the call. */
typedef void symbol_visitor(void *context, unsigned table, uint32_t number, const char *name);

/* Entries whose key is not plain arithmetic are left out, and so get a built-in name or a number. */
void print_format_symbols(const char *print_format, symbol_visitor *visit, void *context);
