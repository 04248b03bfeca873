/* slow_samples.c: encodes a summary's slow samples for a backend, and decodes and selects its rows. */
#include "aggregator/store/slow_samples.h"

#include "aggregator/store/backend.h"
#include "common/model/subset.h"

struct slow_row slow_row_of(const struct arrival *arrival, uint64_t now_ns, struct arena *arena)
{
	const struct summary slow = summary_of_slow_samples(arrival->summary, arena);
	struct slow_row row = { slow.start_ns, slow.host, arrival_identity(arrival),
				arrival_fresh_ns(arrival, now_ns),
				.data = wire_pack(&summary_encode(&slow, arena)->base, arena) };

	for (size_t i = 0; i < slow.slow_sample_count; i++)
		row.longest_ns = MAX(row.longest_ns, slow.slow_samples[i].duration_ns);
	return row;
}

struct slow_reader {
	struct store *store;
	const struct selection *selection;
	summary_visitor *visit;
	void *context;
	struct arena arena;
};

static int read_row(void *context, struct bytes data, struct error *err)
{
	struct slow_reader *reader = context;
	const Kvmstat__Summary *message;
	struct summary summary;
	int64_t before_bytes;

	arena_reset(&reader->arena);
	message = wire_unpack(&kvmstat__summary__descriptor, data, &reader->arena);
	if (!message || summary_decode(message, &summary, &reader->arena, err) < 0)
		return error_set(err, -EBADMSG, "the store holds slow exits that cannot be read");
	if (!selection_has_host(reader->selection, summary.host_group, summary.host, &summary.labels))
		return 0;
	before_bytes = thread_growth_bytes;
	return reader->visit(reader->context, &summary, err)
		       ?: store_claim(reader->store, thread_growth_bytes - before_bytes, err);
}

int store_scan_slow_samples(struct store *store, const struct selection *selection, uint64_t since_ns,
			    uint64_t until_ns, uint64_t longer_than_ns, summary_visitor *visit, void *context,
			    struct error *err)
{
	struct slow_reader reader = { store, selection, visit, context };
	const struct slow_scan scan = { MIN(since_ns, END_OF_TIME_NS),
					MIN(until_ns, END_OF_TIME_NS),
					MIN(longer_than_ns, (uint64_t)INT64_MAX),
					selection,
					read_row,
					&reader };
	int ret = store_begin_read(store, err);

	if (ret < 0)
		return ret;
	ret = store->backend->scan_slow(store, &scan, err);
	store_end_read(store);
	arena_release(&reader.arena);
	return MIN(ret, 0);
}
