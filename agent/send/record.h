/* record.h: a summary as the spool keeps it, under a checksum. proto/spool.proto has the layout. */
#pragma once

#include "common/wire/codec.h"

#define SPOOL_VERSION 2

struct spool_record {
	struct summary summary; /* a live agent's start is on the boot clock */
	const char *boot_id;
	int64_t host_offset_ns; /* the host's wall clock less its boot clock */
	uint64_t quantum_ns;	/* if the summary is several quanta long; else 0 */
};

/* The summary starts on a multiple of this. */
static inline uint64_t spool_record_grid_ns(const struct spool_record *record)
{
	return record->quantum_ns ?: record->summary.length_ns;
}

/* Fails with -EMSGSIZE if the summary would not fit in a message. */
int spool_record_pack(const struct spool_record *record, struct bytes *packed, struct arena *arena,
		      struct error *err);
/*
 * The summary is valid but for its start. Fails with -EBADMSG if the record is torn or damaged, and with
 * -EPROTONOSUPPORT if a later release wrote it.
 */
int spool_record_unpack(struct bytes packed, struct spool_record *record, struct arena *arena,
			struct error *err);
