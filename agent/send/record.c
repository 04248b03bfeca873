/* record.c: a summary as the spool keeps it. */
#include "agent/send/record.h"

#include <endian.h>
#include <string.h>
#include <xxhash.h>

#include "common/model/summary_check.h"
#include "proto/spool.pb-c.h"

/* For the status and the rest that a message adds to its summary. */
#define ENVELOPE_BYTES 1024

struct header {
	char magic[8];
	uint64_t checksum;
};

static struct header header_of(const uint8_t *body, size_t size_bytes)
{
	return (struct header){ { 'K', 'V', 'M', 'S', 'P', 'O', 'O', 'L' },
				htole64(XXH3_64bits(body, size_bytes)) };
}

int spool_record_pack(const struct spool_record *record, struct bytes *packed, struct arena *arena,
		      struct error *err)
{
	Kvmstat__Spooled out = KVMSTAT__SPOOLED__INIT;
	struct header header;
	size_t size_bytes;
	uint8_t *data;

	out.version = SPOOL_VERSION;
	out.boot_id = (char *)record->boot_id;
	out.host_offset_ns = record->host_offset_ns;
	out.quantum_ns = record->quantum_ns;
	out.summary = summary_encode(&record->summary, arena);
	size_bytes = kvmstat__spooled__get_packed_size(&out);
	if (size_bytes > WIRE_MAX_BYTES - ENVELOPE_BYTES)
		return error_set(err, -EMSGSIZE,
				 "a summary of %zu cells is past the limit of %d MiB for a message; "
				 "choose a shorter --time-quantum or fewer kinds of --event",
				 record->summary.cell_count, WIRE_MAX_BYTES >> 20);
	data = arena_alloc(arena, sizeof(header) + size_bytes);
	kvmstat__spooled__pack(&out, data + sizeof(header));
	header = header_of(data + sizeof(header), size_bytes);
	memcpy(data, &header, sizeof(header));
	*packed = (struct bytes){ data, sizeof(header) + size_bytes };
	return 0;
}

int spool_record_unpack(struct bytes packed, struct spool_record *record, struct arena *arena,
			struct error *err)
{
	const Kvmstat__Spooled *in;
	struct summary undated;
	struct header header;
	struct bytes body;

	if (packed.size < sizeof(header))
		return error_set(err, -EBADMSG, "it is cut short");
	body = (struct bytes){ packed.data + sizeof(header), packed.size - sizeof(header) };
	header = header_of(body.data, body.size);
	if (memcmp(&header, packed.data, sizeof(header)))
		return error_set(err, -EBADMSG, "it is cut short or damaged");
	in = wire_unpack(&kvmstat__spooled__descriptor, body, arena);
	if (in && in->version > SPOOL_VERSION)
		return error_set(err, -EPROTONOSUPPORT,
				 "it is of version %u, and this release reads up to %d", in->version,
				 SPOOL_VERSION);
	if (!in || !in->summary)
		return error_set(err, -EBADMSG, "it holds no summary");
	if (summary_decode(in->summary, &record->summary, arena, err) < 0)
		return -EBADMSG;
	record->boot_id = in->boot_id;
	record->host_offset_ns = in->host_offset_ns;
	record->quantum_ns = in->quantum_ns < record->summary.length_ns ? in->quantum_ns : 0;
	undated = record->summary;
	undated.start_ns = 0;
	return summary_check(&undated, err);
}
