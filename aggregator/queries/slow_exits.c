/* slow_exits.c: lists the slow samples that a store has kept. */
#include "aggregator/queries/slow_exits.h"

#include "aggregator/queries/damage_notes.h"
#include "common/report/slow_table.h"

const struct option_group slow_exits_options = {
	"What to report",
	(const struct option_def[]){
		{ "slower-than", "DURATION", option_latency, 0,
		  "list the single exits that took longer, of the few slowest that agents keep" },
		{ 0 },
	},
	sizeof(uint64_t),
};

struct listing {
	struct slow_table *table;
	uint64_t since_ns, until_ns;
};

static int add_samples(void *context, const struct summary *summary, struct error *err)
{
	struct listing *listing = context;

	for (size_t i = 0; i < summary->slow_sample_count; i++) {
		const struct slow_sample *slow = &summary->slow_samples[i];
		uint64_t end_ns = summary->start_ns + slow->end_offset_ns;

		if (end_ns > listing->since_ns && end_ns <= listing->until_ns)
			slow_table_add_sample(listing->table, summary, slow);
	}
	return slow_table_check(listing->table, err);
}

/* A sample that ends in the window may be in a summary that starts up to a quantum before it. */
static int scan(struct store *store, const struct selection *selection, uint64_t threshold_ns,
		struct listing *listing, struct error *err)
{
	struct arena arena = { 0 };
	uint64_t quantum_ns = NS_PER_MINUTE;
	struct host *hosts;
	size_t count = 0;
	int ret = store_all_hosts(store, &arena, &hosts, &count, err);

	for (size_t i = 0; i < count && ret >= 0; i++)
		if (selection_has_host_name(selection, hosts[i].name))
			quantum_ns = MAX(quantum_ns, hosts[i].quantum_ns);
	arena_release(&arena);
	if (ret < 0)
		return ret;
	return store_scan_slow_samples(store, selection,
				       listing->since_ns - MIN(listing->since_ns, quantum_ns),
				       listing->until_ns, threshold_ns, add_samples, listing, err);
}

/* `usual` is a report of the same selection. It knows of all exits, not only of those that were kept. */
static void add_notes(struct strings *notes, const struct report *usual, bool has_rows, uint64_t threshold_ns,
		      struct arena *arena)
{
	const struct moments *all = report_busy_total(usual);

	for (size_t i = 0; !has_rows && !report_total(usual)->count && i < report_notes(usual)->count; i++)
		if (!strings_contain(notes, report_notes(usual)->items[i]))
			strings_add(notes, report_notes(usual)->items[i], arena);
	if (!has_rows && all->max_ns > threshold_ns)
		strings_add(notes,
			    arena_printf(
				    arena,
				    "Exits of up to %s were counted around then, but none of them is stored: "
				    "it was not kept, or is older than --keep-slow-exits.",
				    duration_scaled((double)all->max_ns).text),
			    arena);
	if (has_rows || all->max_ns > threshold_ns)
		strings_add(notes,
			    "An agent keeps only its few slowest exits of over 1ms in each quantum; "
			    "report --histogram counts them all.",
			    arena);
}

int slow_exits_answer(const struct endpoint_call *call, uint64_t threshold_ns, struct error *err)
{
	struct output output = *(struct output *)options_values(call->options, &output_options);
	const struct query query = query_from_options(call->options);
	struct arena arena = { 0 };
	const struct query plain = { query.selection, { .fields = strings_of("max_t", &arena) } };
	struct listing listing = { 0 };
	struct report *usual = NULL;
	struct strings notes = { 0 };
	int ret;

	output.aside = call->aside;
	ret = slow_table_check_options(call->options, err);
	if (ret >= 0)
		ret = slow_table_new(&listing.table, &query, &output, call->out, threshold_ns, err);
	if (ret >= 0)
		ret = selection_window(&query.selection, call->now_ns, &listing.since_ns, &listing.until_ns,
				       err);
	if (ret >= 0)
		ret = scan(call->store, &query.selection, threshold_ns, &listing, err);
	if (ret >= 0) {
		damage_notes_add(&notes, call->store, &query.selection, &arena);
		ret = store_report(call->store, &plain, call->now_ns, call->max_rows, &usual, err);
	}
	if (ret >= 0) {
		add_notes(&notes, usual, slow_table_has_rows(listing.table), threshold_ns, &arena);
		slow_table_finish(listing.table, report_coverage(usual), &notes);
	}
	report_free(usual);
	slow_table_free(listing.table);
	arena_release(&arena);
	return ret;
}
