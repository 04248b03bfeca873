/* perf_records.c: turns the records of a perf.data into events, each in the queue of its ring. */
#include <inttypes.h>
#include <linux/perf_event.h>

#include "agent/recording/perf.h"
#include "agent/trace/decode.h"

#define FORMAT_LOST (1u << 4) /* PERF_FORMAT_LOST, which older headers lack */
#define THREAD_RING (UINT64_C(1) << 32)
#define PREFETCH_BYTES 512
/* Two rounds after a record, perf has surely emptied its ring, so that ring had stopped losing events. */
#define ROUNDS_UNTIL_DRAINED 2

/* `key` is a CPU, or THREAD_RING and a thread. Returns NULL past the limit. */
static struct perf_ring *find_ring(struct perf *perf, uint64_t key)
{
	uint32_t index = keymap_add(&perf->ring_numbers, &key, sizeof(key));

	if (index >= RECORDING_MAX_RINGS)
		return NULL;
	if (index == perf->rings.count)
		*VECTOR_PUSH(&perf->rings) = ARENA_NEW(&perf->arena, struct perf_ring, 1);
	perf->rings.items[index]->is_of_cpu = key < THREAD_RING;
	if (key < PERF_RECENT_RINGS)
		perf->cpu_rings[key] = perf->rings.items[index];
	return perf->rings.items[index];
}

/* For a file without an index of ids. `cpu` and `ids` point at the record's fields, or are NULL. */
static inline struct perf_ring *guess_ring(struct perf *perf, bool swap, const uint8_t *cpu,
					   const uint8_t *ids)
{
	uint64_t key = cpu && !perf->has_thread_rings ? load32(cpu, swap)
						      : THREAD_RING | (ids ? load32(ids + 4, swap) : 0);

	return key < PERF_RECENT_RINGS && perf->cpu_rings[key] ? perf->cpu_rings[key] : find_ring(perf, key);
}

static inline void note_time(struct perf *perf, struct perf_ring *ring, uint64_t time_ns)
{
	ring->last_ns = time_ns;
	ring->last_round = perf->round;
	perf->newest_ns = MAX(perf->newest_ns, time_ns);
}

static const char *event_name(struct perf *perf, const struct perf_attr *attr)
{
	const char *name = NULL;

	if (attr->type == PERF_TYPE_TRACEPOINT && perf->rec->formats)
		name = trace_formats_event_name(perf->rec->formats, attr->config);
	else if (attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES)
		name = "cycles";
	else if (attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK)
		name = attr->config == PERF_COUNT_SW_CPU_CLOCK ? "cpu-clock" : "task-clock";
	return name ?: arena_printf(&perf->arena, "event %#" PRIx64 " of type %u", attr->config, attr->type);
}

static __attribute__((noinline)) int check_attr(struct perf *perf, struct perf_attr *attr, struct error *err)
{
	const struct trace_formats *formats = perf->rec->formats;
	const char *name = event_name(perf, attr);
	enum record_type type = attr->type == PERF_TYPE_TRACEPOINT && formats && attr->config <= UINT16_MAX
					? trace_formats_layout(formats)->type_by_id[attr->config]
					: RECORD_UNKNOWN;
	bool is_usable = attr->time_at && attr->sample_type & PERF_SAMPLE_RAW && !attr->is_sampled &&
			 !attr->is_backward;

	attr->checked = true;
	attr->is_ours = type && (is_usable || !record_is_of_switches(type));
	if (attr->type == PERF_TYPE_TRACEPOINT && !formats)
		return error_set(
			err, -ENOTSUP,
			"lacks the formats of its events, without which none can be read; give the file "
			"as `perf record` wrote it");
	if (!attr->is_ours) {
		keymap_add_text(&perf->rec->other_events, name);
		return 0;
	}
	if (record_is_of_switches(type))
		return 0;
	if ((type == RECORD_USERSPACE_EXIT || type == RECORD_FPU) &&
	    trace_formats_layout(formats)->filters_trips &&
	    !(attr->sample_type & (PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN))) {
		attr->trip_type = type;
		keymap_add_text(&perf->rec->other_events, name);
	}
	perf_check_cpus(perf, attr);
	if (!attr->time_at || !(attr->sample_type & PERF_SAMPLE_RAW))
		return error_set(
			err, -ENOTSUP,
			"lacks the time or the fields of %s; record with -R, and without --no-timestamp",
			name);
	if (attr->is_sampled)
		return error_set(err, -ENOTSUP,
				 "holds only some of the %s events, so they cannot be paired; record with -c "
				 "1, and without -F",
				 name);
	if (attr->is_backward)
		return error_set(
			err, -ENOTSUP,
			"was recorded with --overwrite, which does not say what was lost; record without it");
	return 0;
}

static inline struct perf_id *find_id(struct perf *perf, bool swap, const uint8_t *field)
{
	uint64_t id = load64(field, swap);
	struct perf_id **recent = &perf->recent_ids[id % PERF_RECENT_IDS];

	if (!*recent || (*recent)->id != id)
		*recent = perf_find_id(perf, id);
	return *recent;
}

/*
 * Returns the offset of the raw data's size, after any counter values and call chain; it may be past the end.
 */
static __attribute__((noinline)) uint64_t skip_to_raw(const struct perf *perf, const struct perf_attr *attr,
						      const uint8_t *record, size_t size_bytes)
{
	uint64_t at = attr->fixed_bytes;
	uint64_t times = __builtin_popcountll(
		attr->read_format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
	uint64_t per_value = 1 + __builtin_popcountll(attr->read_format & (PERF_FORMAT_ID | FORMAT_LOST));

#define COUNT_AT(offset) \
	((offset) + 8 <= size_bytes ? MIN(load64(record + (offset), perf->swap), size_bytes) : size_bytes)
	if (attr->sample_type & PERF_SAMPLE_READ)
		at += 8 * (times + (attr->read_format & PERF_FORMAT_GROUP ? 1 + COUNT_AT(at) * per_value
									  : per_value));
	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		at += 8 * (1 + COUNT_AT(at));
#undef COUNT_AT
	return at;
}

/*
 * perf's ids are those of its pid namespace, as are those of its COMM and EXIT records. For a thread
 * outside it they are 0, and the kernel's own id, which the decoder has stored, is all that there is.
 */
static inline void take_ids(bool swap, const uint8_t *ids, struct event *event)
{
	int32_t pid = ids ? (int32_t)load32(ids, swap) : 0, tid = ids ? (int32_t)load32(ids + 4, swap) : 0;

	event->pid = pid > 0 && tid > 0 ? pid : 0;
	event->tid = event->pid ? (uint32_t)tid : event->tid;
}

/* `raw_tid` is the kernel's id for the thread of the event. `cpu` points at that field, or is NULL. */
static __attribute__((noinline)) void finish_sched_event(struct perf *perf, const uint8_t *cpu,
							 uint32_t raw_tid, struct event *event)
{
	uint32_t number;

	if (event->type == TRACE_HALT_END)
		return;
	if (event->type == TRACE_SWITCH) {
		event->cpu = cpu ? load32(cpu, perf->swap) : EVENT_NO_CPU;
		if (event->pid != event->tid)
			event->task_name = recorded_threads_process_name(
				&perf->rec->threads, event->pid, &perf->rec->task_names, event->task_name);
	}
	if (raw_tid != event->tid) {
		number = keymap_add(&perf->kernel_tids, &raw_tid, sizeof(raw_tid));
		if (number == perf->own_tids.count)
			*VECTOR_PUSH(&perf->own_tids) = 0;
		perf->own_tids.items[number] = event->tid;
	}
	number = keymap_find(&perf->kernel_tids, &event->other_tid, sizeof(event->other_tid));
	if (number != KEYMAP_NONE)
		event->other_tid = perf->own_tids.items[number];
}

/* Looks at the record in place, since decoding them all would slow a report by a fifth. */
static inline bool is_unwanted_trip(const struct trace_layout *layout, const struct perf_attr *attr,
				    struct perf_ring *ring, const uint8_t *record, size_t size_bytes)
{
	const struct record_layout *fields = &layout->records[RECORD_USERSPACE_EXIT];
	const uint8_t *raw = record + attr->fixed_bytes + 4;
	uint32_t tid;

	if (raw + RECORD_COMMON_BYTES > record + size_bytes)
		return false;
	tid = load32(raw + RECORD_TID_OFFSET, false);
	if (attr->trip_type == RECORD_FPU)
		return trip_filter_drops_fpu(&ring->trips, tid, ring->last_ns);
	/*
	 * Only a KVM_RUN that failed can have been interrupted. The second field is its errno, whose test
	 * against 0 is the same in either byte order.
	 */
	return raw + fields->least_bytes <= record + size_bytes &&
	       trip_filter_drops_exit(&ring->trips, tid, ring->last_ns,
				      load32(raw + fields->offsets[1], false) ? CODE_USERSPACE_INTR : 0);
}

/* An event is older than one before it in its ring, or than one that has been given. */
static __attribute__((noinline)) void note_disorder(struct perf *perf, struct perf_ring *ring,
						    uint64_t time_ns)
{
	struct recording *rec = perf->rec;

	if (time_ns < ring->queued_ns) {
		/* A queue cannot be sorted, so no sample may span the time by which it is out of order. */
		recording_keep_late_gap(rec, (struct event){ .type = TRACE_LOST,
							     .time_ns = time_ns,
							     .lost_until_ns = ring->queued_ns + 1 });
		recording_note(rec,
			       "Some events are out of order within one of perf's buffers. The exits around "
			       "them count as unpaired.");
		return;
	}
	/* The next pass holds all events back until this one has come. */
	rec->disorder_ns = MAX(rec->disorder_ns, perf->promised_ns - time_ns + 1);
	rec->has_learnt_late = true;
	ring->queued_ns = time_ns;
}

static inline __attribute__((always_inline)) int take_sample(struct perf *perf, bool is_native,
							     const struct trace_layout *layout,
							     const uint8_t *record, size_t size_bytes,
							     struct error *err)
{
	const bool swap = !is_native && perf->swap;
	struct perf_attr *attr = perf->first_attr;
	struct perf_ring *ring = NULL;
	const uint8_t *ids;
	struct event *event;
	uint64_t raw_at, raw_bytes;
	enum decoded decoded;

	if (!attr || size_bytes < attr->id_at + 8u)
		return -EBADMSG;
	/* perf sees to it that all events have their id in the same place. */
	if (attr->id_at) {
		const struct perf_id *id = find_id(perf, swap, record + attr->id_at);

		if (!id)
			return -EBADMSG;
		attr = id->attr;
		ring = id->ring;
	}
	if (!attr->checked && check_attr(perf, attr, err) < 0)
		return -ENOTSUP;
	if (size_bytes < attr->fixed_bytes)
		return -EBADMSG;
	ids = attr->tid_at ? record + attr->tid_at : NULL;
	ring = ring ?: guess_ring(perf, swap, attr->cpu_at ? record + attr->cpu_at : NULL, ids);
	if (!ring)
		return error_set(err, -E2BIG,
				 "has over %d buffers, one for each CPU or thread; record with -a",
				 RECORDING_MAX_RINGS);
	if (attr->time_at)
		note_time(perf, ring, load64(record + attr->time_at, swap));
	if (!attr->is_ours || (!is_native && !layout) ||
	    (attr->trip_type && is_unwanted_trip(layout, attr, ring, record, size_bytes)))
		return 0;

	raw_at = attr->sample_type & (PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN)
			 ? skip_to_raw(perf, attr, record, size_bytes)
			 : attr->fixed_bytes;
	if (raw_at + 4 > size_bytes)
		return -EBADMSG;
	raw_bytes = load32(record + raw_at, swap);
	if (raw_at + 4 + raw_bytes > size_bytes)
		return -EBADMSG;
	event = perf_order_reserve(perf->order, &ring->queue);
	decoded = trace_decode(layout, !is_native && layout->swap, record + raw_at + 4, raw_bytes, event);
	if (decoded != DECODED_EVENT)
		return decoded == DECODED_NOTHING ? 0 : -EBADMSG;
	event->time_ns = ring->last_ns;
	if (event->time_ns < MAX(ring->queued_ns, perf->released_ns))
		note_disorder(perf, ring, event->time_ns);
	else
		ring->queued_ns = event->time_ns;
	take_ids(swap, ids, event);
	if (__builtin_expect(event->type >= TRACE_SWITCH, 0))
		finish_sched_event(perf, attr->cpu_at ? record + attr->cpu_at : NULL,
				   load32(record + raw_at + 4 + RECORD_TID_OFFSET, swap), event);
	perf_order_commit(&ring->queue);
	perf->rec->events_in++;
	return 0;
}

void perf_queue_event(struct perf *perf, struct order_queue *queue, struct event event)
{
	*perf_order_reserve(perf->order, queue) = event;
	perf_order_commit(queue);
	perf->rec->events_in++;
}

/* The ring overflowed after its last record. Losing ended by `until_ns`, or once perf had drained it. */
static void announce_gap(struct perf *perf, struct perf_ring *ring, uint64_t until_ns, uint64_t count)
{
	struct event gap = { .type = TRACE_LOST, .time_ns = ring->last_ns, .lost_until_ns = until_ns };

	if (ring->last_ns && perf->round > ring->last_round + ROUNDS_UNTIL_DRAINED)
		gap.lost_until_ns = MIN(until_ns, ring->drained_ns);
	if (gap.time_ns < perf->released_ns)
		recording_keep_late_gap(perf->rec, gap);
	gap.lost_count = count;
	ring->lost_told += count;
	perf_queue_event(perf, &ring->queue, gap);
}

void perf_settle_losses(struct perf *perf)
{
	for (size_t i = 0; i < perf->rings.count; i++) {
		struct perf_ring *ring = perf->rings.items[i];

		/* The kernel writes LOST in front of the ring's next record, and there was none. */
		if (ring->lost_in_all > ring->lost_told)
			announce_gap(perf, ring, UINT64_MAX, ring->lost_in_all - ring->lost_told);
	}
}

static void finish_round(struct perf *perf)
{
	perf->complete_ns = perf->round_end_ns;
	if (perf->newest_ns == perf->round_end_ns)
		return;
	perf->round_end_ns = perf->newest_ns;
	for (size_t i = 0; i < perf->rings.count; i++) {
		if (perf->rings.items[i]->last_round + ROUNDS_UNTIL_DRAINED == perf->round)
			perf->rings.items[i]->drained_ns = perf->newest_ns;
	}
	perf->round++;
}

/* The ring and the time of a record of the kernel that is no sample. Those that perf made up have time 0. */
static struct perf_ring *read_trailer(struct perf *perf, const struct input *body, uint64_t *time_ns)
{
	const struct perf_attr *attr = perf->first_attr;
	const struct perf_id *id = NULL;
	const uint8_t *end = body->end;

	if (!attr || body->size_bytes < attr->id_back)
		return NULL;
	if (attr->id_back)
		id = find_id(perf, perf->swap, end - attr->id_back);
	attr = id ? id->attr : attr;
	if (body->size_bytes < attr->trailer_bytes)
		return NULL;
	*time_ns = attr->time_back ? load64(end - attr->time_back, perf->swap) : 0;
	if (id && id->ring)
		return id->ring;
	return guess_ring(perf, perf->swap, attr->cpu_back ? end - attr->cpu_back : NULL,
			  attr->tid_back ? end - attr->tid_back : NULL);
}

static int take_kernel_record(struct perf *perf, uint32_t type, struct input *body)
{
	uint64_t time_ns = 0;
	struct perf_ring *ring = read_trailer(perf, body, &time_ns);
	uint32_t pid, tid;

	if (!ring)
		return -EBADMSG;
	switch (type) {
	case PERF_RECORD_LOST:
		input_u64(body); /* the event's id */
		announce_gap(perf, ring, time_ns ?: UINT64_MAX, input_u64(body));
		break;
	case PERF_RECORD_LOST_SAMPLES:
		ring->lost_in_all += time_ns ? 0 : input_u64(body);
		break;
	case PERF_RECORD_COMM:
		pid = input_u32(body);
		tid = input_u32(body);
		recorded_threads_name(&perf->rec->threads, pid, tid, (const char *)body->at,
				      body->end - body->at);
		break;
	case PERF_RECORD_EXIT:
		input_u64(body); /* its process, and that one's parent */
		tid = input_u32(body);
		if (time_ns)
			perf_queue_event(
				perf, &ring->queue,
				(struct event){ .type = TRACE_THREAD_END, .time_ns = time_ns, .tid = tid });
		break;
	}
	if (time_ns)
		note_time(perf, ring, time_ns);
	return body->failure ? -EBADMSG : 0;
}

static int take_id_index(struct perf *perf, struct input *body)
{
	for (uint64_t count = input_u64(body); count && !body->failure; count--) {
		struct perf_id *id = perf_find_id(perf, input_u64(body));
		uint32_t cpu, tid;

		input_u64(body); /* the ring's place in perf's own list */
		cpu = input_u64(body);
		tid = input_u64(body);
		if (id)
			id->ring = find_ring(perf, cpu == UINT32_MAX ? THREAD_RING | tid : cpu);
	}
	return body->failure ? -EBADMSG : 0;
}

static __attribute__((noinline)) int take_other(struct perf *perf, uint32_t type, const uint8_t *record,
						size_t size_bytes, struct error *err)
{
	struct input body = input_from_memory(record + PERF_RECORD_HEADER_BYTES,
					      size_bytes - PERF_RECORD_HEADER_BYTES, perf->swap);
	uint64_t feature;

	switch (type) {
	case PERF_USER_FINISHED_ROUND:
		finish_round(perf);
		return 0;
	case PERF_USER_ID_INDEX:
		return take_id_index(perf, &body);
	case PERF_USER_CPU_MAP:
		perf_read_cpu_map(perf, &body);
		return 0;
	case PERF_USER_ATTR:
		return perf_read_attr_record(perf, &body, err);
	case PERF_USER_FEATURE:
		feature = input_u64(&body);
		return feature == PERF_FEATURE_TRACING_DATA ? 0
							    : perf_read_feature(perf, feature, &body, err);
	default:
		if (!type || type >= PERF_USER_TYPE_LIMIT)
			return -EBADMSG;
		return type < PERF_USER_ATTR ? take_kernel_record(perf, type, &body) : 0;
	}
}

static bool is_for_caller(uint32_t type)
{
	return type == PERF_USER_TRACING_DATA || type == PERF_USER_AUXTRACE || type == PERF_USER_COMPRESSED ||
	       type == PERF_USER_COMPRESSED2;
}

/* `is_native` says that there is a layout, and that no bytes need swapping. */
static inline __attribute__((always_inline)) int take_records(struct perf *perf, bool is_native,
							      const struct trace_layout *layout,
							      const uint8_t **from, const uint8_t *end,
							      struct error *err)
{
	const bool swap = !is_native && perf->swap;
	const uint8_t *at = *from;
	int ret = 0;

	while (end - at >= PERF_RECORD_HEADER_BYTES) {
		uint32_t type = load32(at, swap);
		uint16_t size_bytes = load16(at + 6, swap);

		__builtin_prefetch(at + PREFETCH_BYTES);
		if (size_bytes > end - at)
			break;
		if (size_bytes < PERF_RECORD_HEADER_BYTES)
			ret = -EBADMSG;
		else if (type == PERF_RECORD_SAMPLE)
			ret = take_sample(perf, is_native, layout, at, size_bytes, err);
		else if (is_for_caller(type))
			break;
		else
			ret = take_other(perf, type, at, size_bytes, err);
		if (ret < 0)
			break;
		at += size_bytes;
	}
	*from = at;
	return ret;
}

int perf_take_records(struct perf *perf, const uint8_t **from, const uint8_t *end, struct error *err)
{
	const struct trace_layout *layout =
		perf->rec->formats ? trace_formats_layout(perf->rec->formats) : NULL;

	/* A copy of the loop for the usual file saves a sixth of its instructions. */
	if (layout && !layout->swap && !perf->swap)
		return take_records(perf, true, layout, from, end, err);
	return take_records(perf, false, layout, from, end, err);
}
