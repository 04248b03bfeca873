/* counters.c: adds each summary to series by reason, host and VM, and prints them. */
#include "aggregator/http/counters.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "aggregator/http/exposition.h"
#include "common/base/keymap.h"
#include "common/base/times.h"
#include "common/model/label_names.h"
#include "common/model/vm_labels.h"

/* The histogram's bounds are the powers of two from 256 ns to 1.07 s, which our own buckets share. */
#define FIRST_BOUND_LOG2 8
#define BOUND_COUNT 23

/* A guest chooses its ports and addresses, and must not choose how many series Prometheus has to keep. */
#define MAX_ACCESS_NAMES 32
#define MAX_REASON_NAMES 256

/* A host or VM with no summary for this long is left out of scrapes, and forgotten if its room is needed. */
#define GONE_AFTER_NS (2 * NS_PER_HOUR)

enum total { EXITS, EXIT_NS, LOST_EVENTS, UNPAIRED, TOTAL_COUNT };

struct series {
	u128 totals[TOTAL_COUNT];
	struct measures measures; /* those of its cells, or of its VMs */
	uint64_t updated_ns;
};

/* By bound, not cumulative; the last is for all above. */
struct distribution {
	uint64_t counts[BOUND_COUNT + 1];
};

/* Series by the text of their labels. */
struct series_set {
	struct keymap labels;
	VECTOR(struct series) series;
	struct arena arena; /* of their measures */
	uint64_t swept_ns;
};

enum set { BY_REASON, BY_HOST_EVENT, BY_HOST, BY_VM_EVENT, BY_VM, SET_COUNT };

static const size_t max_series[SET_COUNT] = {
	[BY_REASON] = 10000,	[BY_HOST_EVENT] = 100000, [BY_HOST] = 50000,
	[BY_VM_EVENT] = 200000, [BY_VM] = 200000,
};

struct counters {
	pthread_mutex_t lock;
	/* Held for a whole scrape, so that ingest never waits for `lock` behind more than one scrape. */
	pthread_mutex_t scrape_lock;
	struct series_set sets[SET_COUNT];
	VECTOR(struct distribution) distributions; /* beside the series of BY_REASON */
	struct keymap groups;
	VECTOR(struct { unsigned by_event[EVENT_KIND_COUNT]; }) name_counts; /* beside `groups` */
	uint64_t refused_series;
	bool per_vm;
	struct arena scratch;
};

/* Each is a counter. Those whose name has "seconds" in it are kept in nanoseconds. */
static const struct family {
	enum set set;
	enum total total;
	const char *name, *help;
} families[] = {
	{ BY_REASON, EXITS, "kvmstat_exits_total", "VM exits, by group and reason." },
	{ BY_REASON, EXIT_NS, "kvmstat_exit_seconds_total", "Time in VM exits, by group and reason." },
	{ BY_HOST_EVENT, EXITS, "kvmstat_host_exits_total", "A host's exits, without the idle ones." },
	{ BY_HOST_EVENT, EXIT_NS, "kvmstat_host_exit_seconds_total",
	  "Time in a host's exits, without the idle ones." },
	{ BY_HOST, LOST_EVENTS, "kvmstat_host_lost_events_total", "Trace events that a host lost." },
	{ BY_HOST, UNPAIRED, "kvmstat_host_unpaired_exits_total", "Exits that no entry followed." },
	{ BY_VM_EVENT, EXITS, "kvmstat_vm_exits_total", "A VM's exits, without the idle ones." },
	{ BY_VM_EVENT, EXIT_NS, "kvmstat_vm_exit_seconds_total",
	  "Time in a VM's exits, without the idle ones." },
};

/* Why APICv is off is seldom a VM's own affair, and would cost seven series for each. */
#define APICV_REASONS (MEASURE_BIT(MEASURE_APICV_SEV_NS + 1) - MEASURE_BIT(MEASURE_APICV_DISABLED_NS))

/* Every measure is a counter in the sets of its scope. Its name is the prefix and then its own. */
static const struct measure_family {
	enum set set;
	uint64_t measures;
	const char *prefix, *whose;
} measure_families[] = {
	{ BY_REASON, MEASURES_OF_CELL, "kvmstat_exit_", "Of VM exits, by group and reason" },
	{ BY_HOST_EVENT, MEASURES_OF_CELL, "kvmstat_host_exit_", "Of a host's exits, without the idle ones" },
	{ BY_VM_EVENT, MEASURES_OF_CELL, "kvmstat_vm_exit_", "Of a VM's exits, without the idle ones" },
	{ BY_HOST, MEASURES_OF_VM, "kvmstat_host_", "Of a host's VMs" },
	{ BY_VM, MEASURES_OF_VM & ~APICV_REASONS, "kvmstat_vm_", "Of a VM" },
};

/* These would add series to every VM and tell nothing new: watched_ns is the vCPUs' time. */
#define UNEXPORTED \
	(MEASURE_BIT(MEASURE_PRESENT_NS) | MEASURE_BIT(MEASURE_VCPU_NS) | MEASURE_BIT(MEASURE_TALLIED_NS))

struct counters *counters_new(bool per_vm)
{
	struct counters *counters = xcalloc(1, sizeof(*counters));

	pthread_mutex_init(&counters->lock, NULL);
	pthread_mutex_init(&counters->scrape_lock, NULL);
	counters->per_vm = per_vm;
	return counters;
}

static void release_set(struct series_set *set)
{
	keymap_release(&set->labels);
	free(set->series.items);
	arena_release(&set->arena);
}

void counters_free(struct counters *counters)
{
	if (!counters)
		return;
	for (enum set which = 0; which < SET_COUNT; which++)
		release_set(&counters->sets[which]);
	free(counters->distributions.items);
	keymap_release(&counters->groups);
	free(counters->name_counts.items);
	arena_release(&counters->scratch);
	free(counters);
}

static bool is_gone(enum set which, const struct series *series, uint64_t now_ns)
{
	return which != BY_REASON && series->updated_ns + GONE_AFTER_NS < now_ns;
}

/* Those that are not gone, in their order. */
static struct series_set copy_present(const struct counters *counters, enum set which, uint64_t now_ns)
{
	const struct series_set *set = &counters->sets[which];
	struct series_set copy = { .swept_ns = now_ns };

	for (size_t i = 0; i < set->series.count; i++) {
		if (!is_gone(which, &set->series.items[i], now_ns)) {
			struct series series = set->series.items[i];

			series.measures = measures_copy(&series.measures, &copy.arena);
			keymap_add_text(&copy.labels, keymap_key(&set->labels, i));
			*VECTOR_PUSH(&copy.series) = series;
		}
	}
	return copy;
}

static bool make_room(struct counters *counters, enum set which, uint64_t now_ns)
{
	struct series_set *set = &counters->sets[which];

	if (set->series.count == max_series[which] && set->swept_ns + NS_PER_MINUTE <= now_ns) {
		struct series_set present = copy_present(counters, which, now_ns);

		release_set(set);
		*set = present;
	}
	return set->series.count < max_series[which];
}

/* NULL if there is no room for it. It stays in place until the next call for the same set. */
static struct series *find_series(struct counters *counters, enum set which, const char *labels,
				  uint64_t now_ns)
{
	struct series_set *set = &counters->sets[which];
	uint32_t number = keymap_find(&set->labels, labels, strlen(labels));

	if (number == KEYMAP_NONE) {
		if (!make_room(counters, which, now_ns)) {
			counters->refused_series++;
			return NULL;
		}
		number = keymap_add(&set->labels, labels, strlen(labels));
		*VECTOR_PUSH(&set->series) = (struct series){ 0 };
		if (which == BY_REASON)
			*VECTOR_PUSH(&counters->distributions) = (struct distribution){ 0 };
	}
	set->series.items[number].updated_ns = now_ns;
	return &set->series.items[number];
}

/* Takes one of the names that a group may have for a kind of event, if any is left. */
static bool claim_name(struct counters *counters, const char *group, enum event_kind event)
{
	uint32_t number = keymap_add_text(&counters->groups, group);
	unsigned *count;

	if (number == counters->name_counts.count)
		memset(VECTOR_PUSH(&counters->name_counts), 0, sizeof(*counters->name_counts.items));
	count = &counters->name_counts.items[number].by_event[event];
	if (*count == (event_is_access(event) ? MAX_ACCESS_NAMES : MAX_REASON_NAMES))
		return false;
	++*count;
	return true;
}

/* The number of the reason's series, or KEYMAP_NONE. */
static uint32_t find_reason(struct counters *counters, const char *group, const struct reason *reason,
			    uint64_t now_ns)
{
	struct series_set *set = &counters->sets[BY_REASON];
	const char *pairs[] = {
		"ev_name",    reason->name,
		"class",      class_names[reason_class(reason)],
		"event",      event_names[reason->event],
		"host_group", group,
		NULL,
	};
	const char *labels = exposition_labels(&counters->scratch, pairs);
	struct series *series;

	if (keymap_find(&set->labels, labels, strlen(labels)) == KEYMAP_NONE &&
	    !claim_name(counters, group, reason->event)) {
		pairs[1] = "other";
		labels = exposition_labels(&counters->scratch, pairs);
	}
	series = find_series(counters, BY_REASON, labels, now_ns);
	return series ? series - set->series.items : KEYMAP_NONE;
}

static unsigned bound_of(unsigned bucket)
{
	const unsigned first = bucket_of(1 << FIRST_BOUND_LOG2);

	return bucket < first ? 0 : MIN((bucket - first) / 8 + 1, BOUND_COUNT);
}

static void add_cell(struct series *series, const struct cell *cell, struct arena *arena)
{
	if (cell->measures.measured)
		measures_merge(&series->measures, &cell->measures, arena);
	series->totals[EXITS] += cell->moments.count;
	series->totals[EXIT_NS] += cell->moments.total_ns;
}

static void add_by_reason(struct counters *counters, const struct summary *summary, uint64_t now_ns)
{
	uint32_t *numbers = ARENA_NEW(&counters->scratch, uint32_t, summary->reason_count);

	for (size_t i = 0; i < summary->reason_count; i++)
		numbers[i] = find_reason(counters, summary->host_group, &summary->reasons[i], now_ns);
	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct cell *cell = &summary->cells[i];
		uint32_t number = numbers[cell->reason];
		uint64_t *counts;

		if (number == KEYMAP_NONE)
			continue;
		add_cell(&counters->sets[BY_REASON].series.items[number], cell,
			 &counters->sets[BY_REASON].arena);
		counts = counters->distributions.items[number].counts;
		for (size_t b = 0; b < cell->histogram.length; b++)
			counts[bound_of(cell->histogram.buckets[b])] += cell->histogram.counts[b];
	}
}

static void add_totals(struct counters *counters, enum set which, const char *labels,
		       const struct series *from, uint64_t now_ns)
{
	struct series *series = find_series(counters, which, labels, now_ns);

	if (!series)
		return;
	for (enum total total = 0; total < TOTAL_COUNT; total++)
		series->totals[total] += from->totals[total];
	measures_merge(&series->measures, &from->measures, &counters->sets[which].arena);
}

/* What one summary adds to a host or to a VM. */
struct share {
	struct series by_event[EVENT_KIND_COUNT], whole;
};

/* `vm` is NULL for the host's own. A VM's labels leave out its pid, so that its series outlast a restart. */
static void add_share(struct counters *counters, const struct summary *summary, const struct vm *vm,
		      const struct share *share, uint64_t now_ns)
{
	const struct label *owner = vm ? vm_owner(vm) : NULL;
	const char *labels = LABELS(&counters->scratch, "host_group", summary->host_group, "host",
				    summary->host, "vm", vm ? vm->name : NULL, "vm_id", vm ? vm->id : NULL,
				    "vm_label_name", vm ? vm_given_name(vm) : NULL,
				    owner ? label_name_of_vm(owner->key, &counters->scratch) : NULL,
				    owner ? owner->value : NULL);

	add_totals(counters, vm ? BY_VM : BY_HOST, labels, &share->whole, now_ns);
	for (enum event_kind event = 0; event < EVENT_KIND_COUNT; event++)
		if (summary->events & 1u << event)
			add_totals(counters, vm ? BY_VM_EVENT : BY_HOST_EVENT,
				   arena_printf(&counters->scratch, "%s,event=\"%s\"", labels,
						event_names[event]),
				   &share->by_event[event], now_ns);
}

static void add_by_host_and_vm(struct counters *counters, const struct summary *summary, uint64_t now_ns)
{
	struct share host = {
		.whole.totals = { [LOST_EVENTS] = summary->lost_events, [UNPAIRED] = summary->unpaired }
	};
	struct share *vms =
		counters->per_vm ? ARENA_NEW(&counters->scratch, struct share, summary->vm_count) : NULL;
	bool *idle = ARENA_NEW(&counters->scratch, bool, summary->reason_count);

	for (size_t i = 0; i < summary->reason_count; i++)
		idle[i] = reason_is_idle(&summary->reasons[i]);
	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct cell *cell = &summary->cells[i];
		enum event_kind event = summary->reasons[cell->reason].event;

		if (idle[cell->reason])
			continue;
		add_cell(&host.by_event[event], cell, &counters->scratch);
		if (vms)
			add_cell(&vms[cell->vm].by_event[event], cell, &counters->scratch);
	}
	for (size_t i = 0; i < summary->vm_count; i++) {
		measures_merge(&host.whole.measures, &summary->vms[i].measures, &counters->scratch);
		if (vms) {
			vms[i].whole.measures = summary->vms[i].measures;
			add_share(counters, summary, &summary->vms[i], &vms[i], now_ns);
		}
	}
	add_share(counters, summary, NULL, &host, now_ns);
}

void counters_add(struct counters *counters, const struct summary *summary, uint64_t now_ns)
{
	pthread_mutex_lock(&counters->lock);
	arena_reset(&counters->scratch);
	add_by_reason(counters, summary, now_ns);
	add_by_host_and_vm(counters, summary, now_ns);
	pthread_mutex_unlock(&counters->lock);
}

static void print_family(FILE *out, const struct family *family, const struct series_set *set)
{
	bool is_time = strstr(family->name, "seconds");

	if (set->series.count)
		exposition_family(out, family->name, "counter", family->help);
	for (size_t i = 0; i < set->series.count; i++)
		(is_time ? exposition_seconds : exposition_count)(out, family->name,
								  keymap_key(&set->labels, i),
								  set->series.items[i].totals[family->total]);
}

/* "runq_ns" and "kernel_time" become runq_seconds_total and kernel_seconds_total. */
static const char *metric_name(const struct measure_family *family, enum measure id, struct arena *arena)
{
	const struct measure_def *def = &measure_table[id];
	const char *suffix = strrchr(def->name, '_');
	bool is_time = def->unit == MEASURE_NANOSECONDS;
	bool has_unit = is_time && suffix && (!strcmp(suffix, "_ns") || !strcmp(suffix, "_time"));
	const char *stem = has_unit ? arena_strndup(arena, def->name, suffix - def->name) : def->name;

	if (id == MEASURE_WATCHED_NS)
		stem = "vcpu";
	if (id == MEASURE_HOST_CPU_NS && family->set == BY_HOST)
		stem = "cpu";
	return arena_printf(arena, "%s%s%s_total", family->prefix, stem, is_time ? "_seconds" : "");
}

/* What was not measured has no series, rather than one of 0. */
static void print_measure(FILE *out, const struct measure_family *family, enum measure id,
			  const struct series_set *set, struct arena *arena)
{
	const struct measure_def *def = &measure_table[id];
	const char *name = NULL;

	for (size_t i = 0; i < set->series.count; i++) {
		const struct measures *measures = &set->series.items[i].measures;

		if (!measures_have(measures, id))
			continue;
		if (!name) {
			name = metric_name(family, id, arena);
			exposition_family(
				out, name, "counter",
				arena_printf(arena, "%s, %s: %s.", family->whose, def->name, def->help));
		}
		(def->unit == MEASURE_NANOSECONDS ? exposition_seconds : exposition_count)(
			out, name, keymap_key(&set->labels, i), measures_get(measures, id));
	}
}

#define HISTOGRAM "kvmstat_exit_duration_seconds"

static void print_histograms(FILE *out, const struct series_set *set,
			     const struct distribution *distributions, struct arena *arena)
{
	const char *bounds[BOUND_COUNT + 1] = { [BOUND_COUNT] = "+Inf" };

	for (unsigned b = 0; b < BOUND_COUNT; b++)
		bounds[b] = arena_printf(arena, "%.10g", (double)(1ull << (FIRST_BOUND_LOG2 + b)) / NS_PER_S);
	if (set->series.count)
		exposition_family(out, HISTOGRAM, "histogram",
				  "How long VM exits took, by group and reason.");
	for (size_t i = 0; i < set->series.count; i++) {
		const char *labels = keymap_key(&set->labels, i);
		u128 below = 0;

		for (unsigned b = 0; b <= BOUND_COUNT; b++) {
			below += distributions[i].counts[b];
			exposition_count(out, HISTOGRAM "_bucket",
					 arena_printf(arena, "%s,le=\"%s\"", labels, bounds[b]), below);
		}
		exposition_seconds(out, HISTOGRAM "_sum", labels, set->series.items[i].totals[EXIT_NS]);
		exposition_count(out, HISTOGRAM "_count", labels, below);
	}
}

void counters_print(struct counters *counters, FILE *out, uint64_t now_ns)
{
	struct series_set sets[SET_COUNT];
	const struct distribution *distributions;
	struct arena arena = { 0 };
	uint64_t refused_series;

	pthread_mutex_lock(&counters->scrape_lock);
	/* Ingest waits for this lock, so the printing is done from a copy. */
	pthread_mutex_lock(&counters->lock);
	for (enum set which = 0; which < SET_COUNT; which++)
		sets[which] = copy_present(counters, which, now_ns);
	distributions = arena_copy(&arena, counters->distributions.items,
				   counters->distributions.count * sizeof(*distributions));
	refused_series = counters->refused_series;
	pthread_mutex_unlock(&counters->lock);

	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		print_family(out, &families[i], &sets[families[i].set]);
	for (size_t i = 0; i < ARRAY_SIZE(measure_families); i++)
		FOR_EACH_MEASURE(id, measure_families[i].measures & ~UNEXPORTED)
			print_measure(out, &measure_families[i], id, &sets[measure_families[i].set], &arena);
	print_histograms(out, &sets[BY_REASON], distributions, &arena);
	exposition_family(out, "kvmstat_series_refused_total", "counter",
			  "Updates that were left out because there were too many series.");
	exposition_count(out, "kvmstat_series_refused_total", "", refused_series);
	for (enum set which = 0; which < SET_COUNT; which++)
		release_set(&sets[which]);
	arena_release(&arena);
	pthread_mutex_unlock(&counters->scrape_lock);
}
