/* status_metrics.c: prints the state of agents, alerts and the aggregator as metrics. */
#include "aggregator/http/status_metrics.h"

#include <sys/resource.h>

#include "aggregator/alerts/storage.h"
#include "aggregator/http/exposition.h"
#include "aggregator/serve/gauges.h"
#include "aggregator/serve/notification_counts.h"
#include "aggregator/store/host_state.h"
#include "aggregator/store/status.h"
#include "common/base/keymap.h"
#include "common/base/log.h"
#include "common/model/label_names.h"

/* Well within the 10 s that Prometheus waits by default, so that it still gets the rest. */
#define STORE_TIMEOUT_NS (5 * NS_PER_S)

#define AGENT_VALUE(name, expression)                                \
	static double name(const struct host *host, uint64_t now_ns) \
	{                                                            \
		return expression;                                   \
	}

AGENT_VALUE(is_up, host_state(host, now_ns) != HOST_SILENT)
AGENT_VALUE(last_seen, (double)host->last_seen_ns / NS_PER_S)
AGENT_VALUE(skew, (double)host->status.skew_ns / NS_PER_S)
AGENT_VALUE(cpu, host->status.cpu_percent / 100)
AGENT_VALUE(resident, host->status.resident_bytes)
AGENT_VALUE(spooled, host->status.spooled_bytes)
AGENT_VALUE(dropped, host->status.dropped_quanta)
AGENT_VALUE(missing, host->missing_quanta)

/* All are gauges: even the counts go down, when a backlog fills a gap or an agent loses its state. */
static const struct {
	const char *name, *help;
	double (*value)(const struct host *host, uint64_t now_ns);
} agent_families[] = {
	{ "kvmstat_agent_up", "1 while the agent's summaries arrive.", is_up },
	{ "kvmstat_agent_last_seen_timestamp_seconds", "When its last summary arrived.", last_seen },
	{ "kvmstat_agent_clock_skew_seconds", "How far its clock is ahead of the aggregator's.", skew },
	{ "kvmstat_agent_cpu_ratio", "The share of one CPU that it uses.", cpu },
	{ "kvmstat_agent_resident_bytes", "Its resident memory.", resident },
	{ "kvmstat_agent_spooled_bytes", "Summaries that it holds until they are acknowledged.", spooled },
	{ "kvmstat_agent_dropped_quanta", "Quanta that its spool had to give up.", dropped },
	{ "kvmstat_agent_missing_quanta", "Quanta of its runs that have not arrived.", missing },
};

static void print_gauge(FILE *out, const char *name, const char *help, double value)
{
	exposition_family(out, name, "gauge", help);
	exposition_real(out, name, "", value);
}

/* Different keys can give one name, and a name that came twice would fail the whole scrape. */
static void add_pair(struct strings *pairs, struct keymap *taken, const char *stem, const char *value,
		     struct arena *arena)
{
	const char *name = stem;

	for (unsigned number = 2; keymap_add_text(taken, name) < pairs->count / 2; number++)
		name = arena_printf(arena, "%s_%u", stem, number);
	strings_add(pairs, name, arena);
	strings_add(pairs, value, arena);
}

static const char *info_labels(const struct host *host, struct keymap *taken, struct arena *arena)
{
	struct strings pairs = { 0 };

	keymap_reset(taken);
	add_pair(&pairs, taken, "host_group", host->group, arena);
	add_pair(&pairs, taken, "host", host->name, arena);
	add_pair(&pairs, taken, "version", host->status.version, arena);
	for (const struct label *label = host->labels.items; label != END_OF(&host->labels); label++)
		add_pair(&pairs, taken, label_name_of_host(label->key, arena), label->value, arena);
	strings_add(&pairs, NULL, arena);
	return exposition_labels(arena, pairs.items);
}

static void print_states(FILE *out, const struct host *hosts, size_t count, uint64_t now_ns,
			 struct arena *arena)
{
	size_t counts[HOST_STATE_COUNT] = { 0 };

	for (size_t i = 0; i < count; i++)
		counts[host_state(&hosts[i], now_ns)]++;
	exposition_family(out, "kvmstat_hosts_by_state", "gauge",
			  "Hosts in each state of `kvmstat-agg hosts`.");
	for (enum host_state state = 0; state < HOST_STATE_COUNT; state++)
		if (state != HOST_RETIRED)
			exposition_count(out, "kvmstat_hosts_by_state",
					 LABELS(arena, "state", host_state_names[state]), counts[state]);
}

static void print_agents(FILE *out, const struct host *hosts, size_t count, struct arena *arena)
{
	const char **labels = ARENA_NEW(arena, const char *, count);
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	struct keymap taken = { 0 };

	print_states(out, hosts, count, now_ns, arena);
	exposition_family(out, "kvmstat_agent_info", "gauge", "The agent's version, and its host's labels.");
	for (const struct host *host = hosts; host < hosts + count; host++) {
		/* An agent that was stopped on purpose is neither up nor down. */
		if (!host->live || host_state(host, now_ns) == HOST_STOPPED)
			continue;
		labels[host - hosts] = LABELS(arena, "host_group", host->group, "host", host->name);
		exposition_count(out, "kvmstat_agent_info", info_labels(host, &taken, arena), 1);
	}
	keymap_release(&taken);
	for (size_t family = 0; family < ARRAY_SIZE(agent_families); family++) {
		exposition_family(out, agent_families[family].name, "gauge", agent_families[family].help);
		for (size_t i = 0; i < count; i++)
			if (labels[i])
				exposition_real(out, agent_families[family].name, labels[i],
						agent_families[family].value(&hosts[i], now_ns));
	}
}

static int print_stored(FILE *out, struct readers *readers, struct arena *arena, struct error *err)
{
	struct alerts firing = { 0 };
	struct store *store;
	struct host *hosts;
	size_t count;
	int ret = readers_take(readers, clock_ns(CLOCK_MONOTONIC) + STORE_TIMEOUT_NS, &store, err);

	if (ret < 0)
		return ret;
	ret = store_hosts(store, arena, &hosts, &count, err);
	if (ret >= 0)
		ret = alert_storage_firing(store, arena, &firing, err);
	readers_return(readers, store);
	if (ret < 0)
		return ret;
	print_gauge(out, "kvmstat_hosts", "Hosts that the store knows.", count);
	print_gauge(out, "kvmstat_alerts_firing", "Alerts that are firing.", firing.count);
	print_agents(out, hosts, count, arena);
	return 0;
}

struct ratio_printer {
	FILE *out;
	const char *name;
	bool of_hosts;
	struct arena *arena;
};

static void print_ratio(void *context, const struct gauge *gauge)
{
	struct ratio_printer *printer = context;

	if (printer->of_hosts == (gauge->host != NULL))
		exposition_real(printer->out, printer->name,
				LABELS(printer->arena, "rule", gauge->rule, "host_group", gauge->host_group,
				       "host", gauge->host),
				gauge->ratio);
}

static void print_ratios(FILE *out, struct arena *arena)
{
	struct ratio_printer groups = { out, "kvmstat_alert_ratio", false, arena };
	struct ratio_printer hosts = { out, "kvmstat_host_alert_ratio", true, arena };

	exposition_family(
		out, groups.name, "gauge",
		"The time that a group's exits take, over what they would take at their baselines.");
	gauges_visit(print_ratio, &groups);
	exposition_family(out, hosts.name, "gauge",
			  "The time that a host's exits take, over what they would take at their baselines.");
	gauges_visit(print_ratio, &hosts);
}

static void print_aggregator(FILE *out, const struct ingest_counters *ingest)
{
	const struct {
		const char *name, *help;
		uint64_t count;
	} counts[] = {
		{ "kvmstat_ingest_summaries_total", "Summaries that were stored.", ingest->summaries },
		{ "kvmstat_ingest_cells_total", "The cells in them.", ingest->cells },
		{ "kvmstat_ingest_duplicates_total", "Summaries that had arrived before.",
		  ingest->duplicates },
		{ "kvmstat_ingest_malformed_total", "Messages that could not be read.", ingest->malformed },
		{ "kvmstat_ingest_refused_total", "Messages and connections that were refused.",
		  ingest->refused },
		{ "kvmstat_ingest_store_failures_total", "Failed writes to the store.",
		  ingest->store_failures },
	};
	struct rusage usage;

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		exposition_family(out, counts[i].name, "counter", counts[i].help);
		exposition_count(out, counts[i].name, "", counts[i].count);
	}
	exposition_family(out, "kvmstat_build_info", "gauge", "The aggregator's version.");
	exposition_count(out, "kvmstat_build_info", "version=\"" KVMSTAT_VERSION "\"", 1);
	exposition_family(out, "process_cpu_seconds_total", "counter", "The aggregator's CPU time.");
	exposition_seconds(out, "process_cpu_seconds_total", "", clock_ns(CLOCK_PROCESS_CPUTIME_ID));
	getrusage(RUSAGE_SELF, &usage);
	print_gauge(out, "kvmstat_peak_resident_bytes", "The most memory that the aggregator has held.",
		    1024.0 * usage.ru_maxrss);
}

static void print_store(FILE *out, struct store_status status)
{
	if (status.cap_bytes) {
		print_gauge(out, "kvmstat_store_used_bytes", "The bytes of the store that hold data.",
			    status.used_bytes);
		print_gauge(out, "kvmstat_store_cap_bytes", "The size under which the store is kept.",
			    status.cap_bytes);
	}
	exposition_family(out, "kvmstat_store_early_drops_total", "counter",
			  "Times that data was dropped before its age, to stay under the cap.");
	exposition_count(out, "kvmstat_store_early_drops_total", "", status.early_drops);
	print_gauge(out, "kvmstat_store_damaged_pieces", "Pieces of the store that are known to be damaged.",
		    status.damaged_pieces);
	print_gauge(out, "kvmstat_store_write_ok", "1 unless the last write of summaries failed.",
		    !*status.write_failure.message);
	print_gauge(out, "kvmstat_store_upkeep_ok", "1 unless the last step of rolling up and expiry failed.",
		    !*status.upkeep_failure.message);
}

static void print_notifications(FILE *out)
{
	static const char *const labels[RECEIVER_KIND_COUNT] = { "receiver=\"alertmanager\"",
								 "receiver=\"webhook\"",
								 "receiver=\"heartbeat\"" };
	static const struct {
		const char *name, *type, *help;
		size_t offset;
	} families[] = {
		{ "kvmstat_notifications_queued", "gauge", "Messages that wait to be delivered.",
		  offsetof(struct outbox_counts, queued) },
		{ "kvmstat_notifications_failed_total", "counter", "Requests to receivers that failed.",
		  offsetof(struct outbox_counts, failed) },
		{ "kvmstat_notifications_dropped_total", "counter", "Messages that were given up.",
		  offsetof(struct outbox_counts, dropped) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		exposition_family(out, families[i].name, families[i].type, families[i].help);
		for (size_t kind = 0; kind < RECEIVER_KIND_COUNT; kind++)
			exposition_count(out, families[i].name, labels[kind],
					 *(atomic_uint_fast64_t *)((char *)&notification_counts[kind] +
								   families[i].offset));
	}
}

void status_metrics_print(FILE *out, const struct server *server, struct readers *readers)
{
	struct arena arena = { 0 };
	struct error err;
	int ret = print_stored(out, readers, &arena, &err);

	if (ret < 0)
		log_warning("/metrics lacks the agents: %s", err.message);
	print_gauge(out, "kvmstat_store_up", "1 if the store could be read for this scrape.", ret >= 0);
	print_store(out, store_status(server->store->monitor));
	print_notifications(out);
	print_ratios(out, &arena);
	print_aggregator(out, &server->ingest);
	arena_release(&arena);
}
