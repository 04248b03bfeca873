/* roster.h: the names and labels of a summary's VMs. They seldom change, so many blocks share one copy. */
#pragma once

#include "common/model/summary.h"
#include "common/wire/codec.h"

struct roster {
	struct vm *vms; /* with no measures */
	size_t count;
};

struct stored_roster {
	/* For each VM: its pid (4 bytes), and its name and its id, each with its NUL. */
	struct bytes names;
	/* Empty, or for each VM: its keys and values, each with its NUL, and one more NUL. */
	struct bytes labels;
};

struct stored_roster roster_encode(const struct summary *summary, struct arena *arena);
/* Borrows the bytes, which must each be followed by a NUL. Returns false if they are damaged. */
bool roster_decode(struct stored_roster stored, struct roster *roster, struct arena *arena);
