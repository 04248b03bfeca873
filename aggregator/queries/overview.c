/* overview.c: the two endpoints that only the web page uses: the overview, and the columns. */
#include "aggregator/queries/overview.h"

#include <inttypes.h>

#include "aggregator/queries/hosts.h"
#include "common/base/keymap.h"
#include "common/base/text.h"
#include "common/diff/diff.h"
#include "common/report/slow_table.h"

/* Data is overdue when it is older than this many of the fleet's longest quanta, and than this time. */
#define OVERDUE_QUANTA 3
#define LEAST_OVERDUE_NS (30 * NS_PER_S)
#define LONGEST_AWAITED_QUANTUM_NS NS_PER_MINUTE

static void put_names(FILE *out, const char *member, const struct keymap *names)
{
	fprintf(out, ", \"%s\": [", member);
	for (size_t i = 0; i < keymap_count(names); i++) {
		fputs(i ? ", " : "", out);
		text_put_json(out, keymap_key(names, i));
	}
	fputc(']', out);
}

/* Imports may have much longer quanta than agents, so they count only where there is no agent. */
static uint64_t overdue_ns(const struct host *hosts, size_t count)
{
	uint64_t live_ns = 0, any_ns = 0;

	for (size_t i = 0; i < count; i++) {
		any_ns = MAX(any_ns, hosts[i].quantum_ns);
		live_ns = MAX(live_ns, hosts[i].live ? hosts[i].quantum_ns : 0);
	}
	return MAX(LEAST_OVERDUE_NS, OVERDUE_QUANTA * (live_ns ?: any_ns));
}

/*
 * Agents spread their deliveries, so the newest quantum is often that of only some hosts. Returns the time
 * up to which all have delivered. It does not wait for a host that is overdue, or whose quanta are long.
 */
static uint64_t complete_until_ns(const struct host *hosts, size_t count, uint64_t now_ns)
{
	uint64_t until_ns = now_ns;

	for (const struct host *host = hosts; host < hosts + count; host++)
		if (host->live && host->quantum_ns <= LONGEST_AWAITED_QUANTUM_NS &&
		    now_ns < host->data_until_ns + OVERDUE_QUANTA * host->quantum_ns)
			until_ns = MIN(until_ns, host->data_until_ns);
	return until_ns;
}

static void put_fleet(FILE *out, const struct host *hosts, size_t count)
{
	struct keymap groups = { 0 }, label_keys = { 0 }, events = { 0 };
	uint64_t quantum_ns = 0;

	for (size_t i = 0; i < count; i++) {
		keymap_add_text(&groups, hosts[i].group);
		for (size_t j = 0; j < hosts[i].labels.count; j++)
			keymap_add_text(&label_keys, hosts[i].labels.items[j].key);
		if (hosts[i].quantum_ns && (!quantum_ns || hosts[i].quantum_ns < quantum_ns))
			quantum_ns = hosts[i].quantum_ns;
	}
	for (enum event_kind event = 0; event < EVENT_KIND_COUNT; event++)
		keymap_add_text(&events, event_names[event]);
	fprintf(out, ", \"hosts\": %zu, \"quantum_ns\": %" PRIu64 ", \"overdue_ns\": %" PRIu64, count,
		quantum_ns, overdue_ns(hosts, count));
	put_names(out, "host_groups", &groups);
	put_names(out, "label_keys", &label_keys);
	put_names(out, "events", &events);
	keymap_release(&groups);
	keymap_release(&label_keys);
	keymap_release(&events);
}

static int print_overview(const struct endpoint_call *call, struct error *err)
{
	struct arena arena = { 0 };
	uint64_t since_ns, until_ns, now_ns = time_floor(call->now_ns, NS_PER_MS);
	struct host *hosts;
	size_t count;
	int ret = store_span(call->store, &since_ns, &until_ns, err);

	if (ret >= 0)
		ret = store_hosts(call->store, &arena, &hosts, &count, err);
	if (ret >= 0) {
		fprintf(call->out, "{\"version\": \"" KVMSTAT_VERSION "\", \"now\": \"%s\", ",
			time_rfc3339(now_ns).text);
		fprintf(call->out, "\"complete_until\": \"%s\", \"data\": ",
			time_rfc3339(complete_until_ns(hosts, count, now_ns)).text);
		if (until_ns)
			fprintf(call->out, "{\"since\": \"%s\", \"until\": \"%s\"}",
				time_rfc3339(since_ns).text, time_rfc3339(until_ns).text);
		else
			fputs("null", call->out);
		put_fleet(call->out, hosts, count);
		fputs("}\n", call->out);
	}
	arena_release(&arena);
	return MIN(ret, 0);
}

const struct api_endpoint overview_endpoint = { .name = "overview", .answer = print_overview };

static void put_columns(FILE *out, const char *member, const struct column *columns, size_t count)
{
	static const char *const unit_names[] = {
		[UNIT_TEXT] = "text",	      [UNIT_ID] = "id",		  [UNIT_COUNT] = "count",
		[UNIT_AMOUNT] = "amount",     [UNIT_PERCENT] = "percent", [UNIT_CHANGE] = "change",
		[UNIT_DURATION] = "duration", [UNIT_BYTES] = "bytes",	  [UNIT_TIME] = "time",
		[UNIT_CLOCK] = "clock",
	};

	fprintf(out, "\"%s\": [", member);
	for (size_t i = 0; i < count; i++) {
		fprintf(out, "%s\n  {\"name\": \"%s\", \"unit\": \"%s\", \"header\": ", i ? "," : "",
			columns[i].name, unit_names[columns[i].unit]);
		text_put_json(out, columns[i].header);
		fputs(", \"help\": ", out);
		text_put_json(out, columns[i].help ?: "");
		fputc('}', out);
	}
	fputc(']', out);
}

static int print_columns(const struct endpoint_call *call, struct error *err)
{
	fputc('{', call->out);
	put_columns(call->out, "report", report_columns, report_column_count);
	fputs(",\n ", call->out);
	put_columns(call->out, "slow", slow_columns, slow_column_count);
	fputs(",\n ", call->out);
	put_columns(call->out, "diff", diff_columns, diff_column_count);
	fputs(",\n ", call->out);
	put_columns(call->out, "hosts", host_columns, host_column_count);
	fputs("}\n", call->out);
	return 0;
}

const struct api_endpoint columns_endpoint = { .name = "columns", .answer = print_columns };
