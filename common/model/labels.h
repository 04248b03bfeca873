/* labels.h: the keys and values that describe a host or a VM. */
#pragma once

#include "common/base/arena.h"
#include "common/base/util.h"

struct label {
	const char *key, *value;
};

/* Sorted by key, each key once. */
struct labels {
	const struct label *items;
	size_t count;
};

/* The keys of the labels that every agent gives its host. */
extern const struct strings agent_label_keys;

/* The value, or NULL. */
const char *labels_get(const struct labels *labels, const char *key);
/* Adds or replaces one, in a new array. Borrows `key` and `value`. */
void labels_set(struct labels *labels, const char *key, const char *value, struct arena *arena);
bool labels_equal(const struct labels *a, const struct labels *b);
/* Some fixed order, to break ties with. */
int labels_compare(const struct labels *a, const struct labels *b);
/* "kernel from 6.1.0-25 to 6.1.0-26", for each that differs; or NULL if none does. */
const char *labels_changes(const struct labels *old, const struct labels *now, struct arena *arena);
struct labels labels_copy(const struct labels *labels, struct arena *arena);
