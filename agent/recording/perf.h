/* perf.h: the parts of the perf.data reader: its header, its records, and the files that hold them. */
#pragma once

#include "agent/recording/perf_order.h"
#include "agent/recording/reader.h"
#include "agent/trace/trip_filter.h"

#define PERF_RECORD_HEADER_BYTES 8

/* One recorded event, and where its records keep each field. An offset is 0 for a field that is absent. */
struct perf_attr {
	uint32_t type;
	uint64_t config, sample_type, read_format;
	size_t first_id, id_count; /* its part of the list of ids */
	bool is_sampled;	   /* not every occurrence was recorded */
	bool is_backward;	   /* --overwrite */
	bool checked, is_ours;	   /* both are set at its first sample */
	/* RECORD_USERSPACE_EXIT or RECORD_FPU if its samples go through trip_filter.h first; else 0. */
	uint8_t trip_type;
	/* In a sample, from the start of the record. Fields of varying size follow `fixed_bytes`. */
	uint8_t id_at, tid_at, time_at, cpu_at, fixed_bytes;
	/* In other records, from their end. */
	uint8_t id_back, tid_back, time_back, cpu_back, trailer_bytes;
};

/* What one id stands for: an event on a CPU, or on a thread. */
struct perf_id {
	uint64_t id;
	struct perf_attr *attr;
	struct perf_ring *ring; /* NULL if the file does not say, and then the record's CPU does */
};

/* One of the kernel's ring buffers, which is the unit that is in order and that overflows. */
struct perf_ring {
	struct order_queue queue;
	uint64_t last_ns;   /* of its last record */
	uint64_t queued_ns; /* of its last KVM event */
	struct trip_filter trips;
	bool is_of_cpu;
	const struct perf_attr *counted_for; /* the last event among whose CPUs it was counted */
	uint64_t last_round;		     /* the round of its last record */
	uint64_t drained_ns;		     /* by when perf had surely made room after that record */
	uint64_t lost_told, lost_in_all;     /* by LOST records, and by the totals at the end */
};

#define PERF_RECENT_IDS 4096
#define PERF_RECENT_RINGS 1024

struct perf {
	struct recording *rec;
	bool swap, is_pipe, is_folder;
	uint64_t data_end;
	struct arena arena;

	/* The host's CPUs, and those that perf opened; 0 if the file does not say. */
	uint32_t online_cpus, mapped_cpus;
	bool has_thread_rings; /* --per-thread */

	struct perf_attr *first_attr;
	size_t attr_count;
	struct keymap id_numbers;
	VECTOR(struct perf_id *) ids;
	struct perf_id *recent_ids[PERF_RECENT_IDS];

	/* Where perf ran in a pid namespace: its ids for the kernel's, which the scheduler's events have. */
	struct keymap kernel_tids;
	VECTOR(uint32_t) own_tids;

	struct perf_order *order;
	struct keymap ring_numbers;
	VECTOR(struct perf_ring *) rings;
	struct perf_ring *cpu_rings[PERF_RECENT_RINGS];
	struct order_queue gaps; /* that an earlier pass found, and the cut of a damaged file */

	uint64_t round;	       /* counts those in which time moved on */
	uint64_t newest_ns;    /* of all records so far */
	uint64_t round_end_ns; /* the newest when the last round ended */
	uint64_t complete_ns;  /* no later record is older than this */
	uint64_t promised_ns;  /* the latest time up to which the file has seemed complete */
	uint64_t released_ns;  /* of the last that was given */
};

/* Leaves the input at the first record. */
int perf_read_header(struct perf *perf, struct error *err);
/* A pipe has these as records. `in` holds just that much: an attr and its ids, or a feature. */
int perf_read_attr_record(struct perf *perf, struct input *in, struct error *err);
int perf_read_feature(struct perf *perf, uint64_t feature, struct input *in, struct error *err);
#define PERF_FEATURE_TRACING_DATA 1

void perf_read_cpu_map(struct perf *perf, struct input *body);
/* Tells the recording if this event was recorded on only some of the host's CPUs. */
void perf_check_cpus(struct perf *perf, const struct perf_attr *attr);

/* The entry of an id that the header lists; or NULL. */
struct perf_id *perf_find_id(struct perf *perf, uint64_t id);

/*
 * Takes in whole records from `*at` on, and moves that past them. It stops before a record that is
 * incomplete, or that wraps or is followed by other data: those are for the caller. Fails with -EBADMSG,
 * and no message, at a damaged one.
 */
int perf_take_records(struct perf *perf, const uint8_t **at, const uint8_t *end, struct error *err);
void perf_queue_event(struct perf *perf, struct order_queue *queue, struct event event);
/* After the last record: announces the losses that no LOST record told of. */
void perf_settle_losses(struct perf *perf);

enum {
	PERF_USER_ATTR = 64,
	PERF_USER_TRACING_DATA = 66,
	PERF_USER_FINISHED_ROUND = 68,
	PERF_USER_ID_INDEX = 69,
	PERF_USER_AUXTRACE = 71,
	PERF_USER_CPU_MAP = 74,
	PERF_USER_FEATURE = 80,
	PERF_USER_COMPRESSED = 81,
	PERF_USER_COMPRESSED2 = 83,
	PERF_USER_TYPE_LIMIT = 256, /* far above the last: what is beyond it is damage */
};
