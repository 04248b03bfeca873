/* heat.c: the parameters of the heat map, the scans that it takes, and its JSON. */
#include "aggregator/queries/heat/heat.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "aggregator/queries/heat/map.h"
#include "common/base/text.h"

#define USUAL_STEPS 60
#define MOST_STEPS 1000
/* Hosts are read VM by VM so many at a time, and in so many rounds at most. */
#define HOSTS_BY_VM 24
#define MOST_ROUNDS 4

static const char *const level_names[] = { "host", "vm_id", "ev_name" };

struct heat_settings {
	enum heat_level level;
	enum heat_measure measure;
	uint64_t step_ns, limit;
};

static int option_level(void *field, const char *text, struct arena *arena, struct error *err)
{
	int chosen = OPTION_CHOOSE("key to group by", text, level_names, err);

	if (chosen >= 0)
		*(enum heat_level *)field = chosen;
	return MIN(chosen, 0);
}

static int option_measure(void *field, const char *text, struct arena *arena, struct error *err)
{
	int chosen = OPTION_CHOOSE("measure", text, heat_measure_names, err);

	if (chosen >= 0)
		*(enum heat_measure *)field = chosen;
	return MIN(chosen, 0);
}

#define FIELD(name) offsetof(struct heat_settings, name)
static const struct option_def defs[] = {
	{ "group-by", "KEY", option_level, FIELD(level), "a row for each host, vm_id or ev_name", "host" },
	{ "measure", "WORD", option_measure, FIELD(measure), "latency, overhead, waiting, or any of them",
	  "any" },
	{ "time-quantum", "TIME", option_duration, FIELD(step_ns), "the length of a step" },
	{ "limit", "N", option_count, FIELD(limit), "give only the worst N rows" },
	{ 0 },
};
static const struct option_group heat_options = { "Heat map", defs, sizeof(struct heat_settings) };

/* The shortest step that is no shorter than this and that rollups can serve. */
static uint64_t round_step_ns(uint64_t step_ns)
{
	return time_ceil(MAX(step_ns, 1), step_ns > NS_PER_DAY / 4    ? NS_PER_DAY
					  : step_ns > NS_PER_HOUR / 2 ? NS_PER_HOUR
								      : NS_PER_MINUTE);
}

static void lay_steps(struct heat_map *map, struct range window, uint64_t step_ns)
{
	uint64_t length_ns = window.until_ns - window.since_ns;

	if (!step_ns || length_ns / step_ns > MOST_STEPS)
		step_ns = round_step_ns(length_ns / (step_ns ? MOST_STEPS : USUAL_STEPS));
	/* A step of years would be read far beyond the window. */
	map->step_ns = MIN(step_ns, round_step_ns(length_ns));
	map->since_ns = time_floor(window.since_ns, map->step_ns);
	map->step_count = MAX(1, (time_ceil(window.until_ns, map->step_ns) - map->since_ns) / map->step_ns);
}

static size_t count_hosts(const struct heat_map *map, const struct selection *selection, struct range window)
{
	size_t count = 0;

	for (const struct timeline *line = map->timelines; line < map->timelines + map->timeline_count;
	     line++) {
		bool counts = false;

		for (const struct span *span = line->spans; span < line->spans + line->count && !counts;
		     span++)
			counts = span->since_ns < window.until_ns && span->until_ns > window.since_ns &&
				 selection_has_host(selection, span->profile->host_group, line->host,
						    &span->profile->labels);
		count += counts;
	}
	return count;
}

/* A host that looks worse as a whole may only have other VMs now. So the worst are read again, by VM. */
static int look_closer(struct heat_map *map, const struct selection *selection, struct error *err)
{
	for (int round = 0;; round++) {
		struct heat_row **order = heat_rank(map);
		struct selection closer = *selection;
		size_t doubtful = 0;
		int ret;

		closer.hosts = (struct strings){ 0 };
		for (size_t i = 0; i < map->rows.count && heat_row_is_worse(order[i]); i++) {
			doubtful += !order[i]->is_by_vm;
			if (!order[i]->is_by_vm && i < HOSTS_BY_VM)
				strings_add(&closer.hosts, selection_literal(order[i]->host, &map->arena),
					    &map->arena);
		}
		if (doubtful && (!closer.hosts.count || round == MOST_ROUNDS))
			strings_add(&map->notes,
				    arena_printf(&map->arena,
						 "%zu further hosts look worse as a whole, which another mix "
						 "of VMs could explain; select one to see its VMs.",
						 doubtful),
				    &map->arena);
		if (!closer.hosts.count || round == MOST_ROUNDS)
			return 0;
		ret = heat_compare(map, &closer, true, err);
		if (ret < 0)
			return ret;
	}
}

static int fill(struct heat_map *map, const struct selection *selection, struct range window,
		struct error *err)
{
	/* This covers the past's day or week, and the rounding of its start. */
	struct range reach = { window.since_ns - MIN(window.since_ns, map->step_ns < NS_PER_DAY
									      ? 2 * NS_PER_DAY
									      : 9 * NS_PER_DAY),
			       window.until_ns };
	int ret = store_timelines(map->store, reach, &map->arena, &map->timelines, &map->timeline_count, err);
	bool by_vm;

	if (ret < 0)
		return ret;
	by_vm = map->level == HEAT_OF_VMS || selection_narrows(selection, SELECT_VMS | SELECT_VCPUS) ||
		count_hosts(map, selection, window) <= HOSTS_BY_VM;
	ret = heat_compare(map, selection, by_vm, err);
	return ret < 0 || by_vm || map->level != HEAT_OF_HOSTS ? ret : look_closer(map, selection, err);
}

/* There are tens of thousands, and printf would take as long as finding them. */
static void put_ratio(FILE *out, double ratio)
{
	char digits[TEXT_U128_BYTES];
	uint64_t hundredths;

	if (isnan(ratio)) {
		fputs_unlocked("null", out);
		return;
	}
	hundredths = (uint64_t)(100 * fmin(ratio, 1e12) + 0.5);
	fputs_unlocked(text_from_u128(digits, hundredths / 100), out);
	putc_unlocked('.', out);
	putc_unlocked('0' + hundredths / 10 % 10, out);
	putc_unlocked('0' + hundredths % 10, out);
}

static void put_name(FILE *out, const char *member, const char *text)
{
	if (!text)
		return;
	fprintf(out, "\"%s\": ", member);
	if (*text)
		text_put_json(out, text);
	fputs(*text ? ", " : "null, ", out);
}

static void put_row(FILE *out, const struct heat_map *map, const struct heat_row *row)
{
	put_name(out, "host_group", row->host_group);
	put_name(out, "host", row->host);
	put_name(out, "vm", row->vm.name);
	put_name(out, "vm_id", row->vm.id);
	put_name(out, "ev_name", row->ev_name);
	if (row->vm.pid)
		fprintf(out, "\"pid\": %" PRIu32 ", ", row->vm.pid);
	else if (row->vm.name)
		fputs("\"pid\": null, ", out);
	fputs("\"peak\": ", out);
	put_ratio(out, row->peak);
	fprintf(out, ", \"measure\": \"%s\", ", heat_measure_names[row->peak_measure]);
	if (heat_row_is_worse(row))
		fprintf(out, "\"worse\": true, \"since\": \"%s\", \"until\": \"%s\"",
			time_rfc3339(map->since_ns + row->worse_since * map->step_ns).text,
			time_rfc3339(map->since_ns + row->worse_until * map->step_ns).text);
	else
		fputs("\"worse\": false, \"since\": null, \"until\": null", out);
	fputs(", \"ratios\": [", out);
	for (size_t i = 0; i < map->step_count; i++) {
		if (i)
			putc_unlocked(',', out);
		put_ratio(out, heat_ratio(map, &row->steps[i]));
	}
	putc(']', out);
}

static void put_map(FILE *out, struct heat_map *map, uint64_t limit)
{
	struct heat_row **order = heat_rank(map);
	size_t pastless = 0;

	fprintf(out,
		"{\"since\": \"%s\", \"quantum_ns\": %" PRIu64
		", \"steps\": %zu, \"row_count\": %zu, \"rows\": [",
		time_rfc3339(map->since_ns).text, map->step_ns, map->step_count, map->rows.count);
	for (size_t i = 0; i < map->rows.count; i++) {
		pastless += isnan(order[i]->peak);
		if (limit && i >= limit)
			continue;
		fputs(i ? ",\n  {" : "\n  {", out);
		put_row(out, map, order[i]);
		putc('}', out);
	}
	if (pastless)
		strings_add(
			&map->notes,
			arena_printf(&map->arena,
				     "%zu of the rows %s nothing to compare: no past yet, or no such data.",
				     pastless, pastless == 1 ? "has" : "have"),
			&map->arena);
	fputs("],\n \"notes\": ", out);
	text_put_json_list(out, &map->notes);
	fputs("}\n", out);
}

static int answer(const struct endpoint_call *call, struct error *err)
{
	const struct selection *selection = options_values(call->options, &selection_options);
	const struct heat_settings *settings = options_values(call->options, &heat_options);
	struct heat_map map = { call->store, settings->level, settings->measure };
	struct range window;
	int ret = selection_window(selection, call->now_ns, &window.since_ns, &window.until_ns, err);

	if (ret < 0)
		return ret;
	window = (struct range){ MIN(window.since_ns, END_OF_TIME_NS), MIN(window.until_ns, END_OF_TIME_NS) };
	lay_steps(&map, window, settings->step_ns);
	ret = fill(&map, selection, window, err);
	if (ret >= 0)
		put_map(call->out, &map, settings->limit);
	keymap_release(&map.row_numbers);
	free(map.rows.items);
	arena_release(&map.arena);
	return MIN(ret, 0);
}

const struct api_endpoint heat_endpoint = { "heat", { &selection_options, &heat_options }, .answer = answer };
