/*
 * test_store_levels.c: whatever arrives, in whatever order, and however far rolling up and expiry have come,
 * a report equals the one from the raw cells, and an export gives a store with the same reports.
 */
#include <math.h>

#include "aggregator/store/retention.h"
#include "tests/unit/store_fixture.h"

#define HOSTS 9
#define SPAN_NS (50 * NS_PER_HOUR)

struct world {
	uint64_t seed, now_ns;
	struct arena arena;
	struct scratch scratch;
	struct scratch unrolled; /* if open, it gets the same summaries and is never rolled up or expired */
	VECTOR(struct summary) made;
	size_t stored; /* the first so many of `made` */
	unsigned exact, widened, expired, rated;
};

#define PICK(world, array) (array)[random_below(&(world)->seed, ARRAY_SIZE(array))]

/* Near the edges of days, hours and minutes, where the mistakes are. */
static uint64_t random_time(struct world *world)
{
	static const uint64_t hours[] = { 1, 2, 23, 24, 25, 48 },
			      steps_ns[] = { 1, NS_PER_S, NS_PER_MINUTE, NS_PER_HOUR };
	uint64_t near_ns = EPOCH_NS + PICK(world, hours) * NS_PER_HOUR - 4 * NS_PER_MINUTE;

	return time_floor(near_ns + random_below(&world->seed, 8 * NS_PER_MINUTE), PICK(world, steps_ns));
}

/* Whether namesakes ran at once is known less well from a rollup, so no two VMs here may seem to be one. */
static void give_unique_ids(struct world *world, struct summary *summary)
{
	for (struct vm *vm = (struct vm *)summary->vms; vm < summary->vms + summary->vm_count; vm++)
		if (*vm->id)
			vm->id = arena_printf(&world->arena, "00000000-0000-4000-8000-00000000000%s",
					      vm->id + strlen("id-"));
		else if (vm->pid % 2)
			vm->name = "odd";
}

static void make_run(struct world *world, unsigned host)
{
	static const uint64_t lengths_ns[] = { NS_PER_S / 2, 10 * NS_PER_S, 10 * NS_PER_S, 7 * NS_PER_S,
					       5 * NS_PER_MINUTE };
	static const char *const values[] = { "a", "b" };
	struct summary like = { arena_printf(&world->arena, "hv%u", host),
				random_below(&world->seed, 4) ? "prod" : "test",
				.run = random_next(&world->seed), .length_ns = PICK(world, lengths_ns) };

	like.start_ns = time_floor(random_time(world), like.length_ns);
	labels_set(&like.labels, "kernel", PICK(world, values), &world->arena);
	labels_set(&like.labels, "rack", PICK(world, values), &world->arena);
	for (uint64_t left = random_below(&world->seed, 25); left; left--, like.start_ns += like.length_ns) {
		like.sequence++;
		random_contents(&like, &world->seed, 62, 30, &world->arena);
		give_unique_ids(world, &like);
		if (random_below(&world->seed, 10))
			*VECTOR_PUSH(&world->made) = like;
	}
}

static void make_fleet(struct world *world)
{
	for (unsigned run = 0; run < 5 * HOSTS; run++)
		make_run(world, run % HOSTS);
	for (size_t i = world->made.count; i > 1; i--) {
		struct summary *other = &world->made.items[random_below(&world->seed, i)], kept = *other;

		*other = world->made.items[i - 1];
		world->made.items[i - 1] = kept;
	}
}

/* Some new summaries, and some that were stored before. */
static void put_more(struct world *world, enum arrival_kind kind)
{
	static const struct agent_status status = { "test", "" };
	struct arrival batch[40];
	bool expected[ARRAY_SIZE(batch)];
	size_t count = 0;

	for (; count < ARRAY_SIZE(batch) && world->stored < world->made.count; count++) {
		expected[count] = !world->stored || random_below(&world->seed, 5);
		batch[count] = (struct arrival){
			&world->made.items[expected[count] ? world->stored++
							   : random_below(&world->seed, world->stored)],
			kind, &status
		};
	}
	assert_ok(store_put(world->scratch.store, batch, count, world->now_ns, &err));
	for (size_t i = 0; i < count; i++)
		assert_int_equal(batch[i].is_new, expected[i]);
	if (world->unrolled.store)
		assert_ok(store_put(world->unrolled.store, batch, count, world->now_ns, &err));
}

static struct strings words(struct world *world, const char *text)
{
	struct strings list = { 0 };

	if (*text)
		assert_ok(option_list(&list, text, &world->arena, &err));
	return list;
}

static struct query random_query(struct world *world)
{
	static const char *const keys[] = {
		"ev_name",	"class",	"host_group",	      "host",	 "vm", "vm_id",
		"vcpu,ev_name", "label:kernel", "label:rack,ev_name", "ev_name",
	};
	static const char *const groups[] = { "", "", "prod" };
	static const char *const hosts[] = { "", "", "", "hv1", "hv[2-6]" };
	static const char *const labels[] = { "", "", "", "kernel=a", "rack=b" };
	static const char *const vms[] = { "", "", "", "web", "*-*2" };
	static const char *const names[] = { "", "", "", "MSR_WRITE" };
	static const uint64_t quanta_ns[] = {
		0, 0, 0, 0, 10 * NS_PER_MINUTE, 450 * NS_PER_S, NS_PER_HOUR, NS_PER_DAY
	};
	uint64_t a_ns = random_time(world), b_ns = random_time(world);
	struct query query = {
		{ random_below(&world->seed, 8) ? EVENT_VMEXIT : EVENT_IOPORT,
		  words(world, PICK(world, groups)), words(world, PICK(world, hosts)),
		  words(world, PICK(world, labels)), words(world, PICK(world, vms)),
		  .ev_names = words(world, PICK(world, names)), .since = { INSTANT_AT, MIN(a_ns, b_ns) },
		  .until = { INSTANT_AT, MAX(a_ns, b_ns) + (a_ns == b_ns) } },
		{ words(world, PICK(world, keys)), .fields = words(world, "+p50_t,+present_ns,+vcpu_ns"),
		  .quantum_ns = PICK(world, quanta_ns), .limit = random_below(&world->seed, 3) },
	};

	if (!random_below(&world->seed, 4)) {
		query.selection.since.ns = EPOCH_NS - 1;
		query.selection.until.ns = EPOCH_NS + 2 * SPAN_NS;
	}
	return query;
}

static char *rows_as_text(const struct report *report)
{
	char *text;
	size_t size_bytes;
	FILE *out = open_memstream(&text, &size_bytes);

	table_print_csv(out, report_table(report));
	fclose(out);
	return text;
}

/* With --vm, a store gives the coverage of fewer hosts than the raw cells do: see check_vm_coverage. */
static bool are_equal(struct report *a, struct report *b)
{
	char *a_text = rows_as_text(a), *b_text = rows_as_text(b);
	bool equal =
		!strcmp(a_text, b_text) && report_total(a)->total_ns == report_total(b)->total_ns &&
		(report_query(a)->selection.vms.count ||
		 !memcmp(report_coverage(a), report_coverage(b), offsetof(struct coverage, hosts_known)));
	size_t count;
	const struct row *a_rows = report_rows(a, &count), *b_rows = report_rows(b, &count);

	for (size_t i = 0; equal && i < count; i++)
		equal = fabs(a_rows[i].stats.moments.m2 - b_rows[i].stats.moments.m2) <=
			1e-9 * a_rows[i].stats.moments.m2;
	if (!equal) {
		report_print(stderr, a, &(struct output){ 0 });
		report_print(stderr, b, &(struct output){ 0 });
	}
	free(a_text);
	free(b_text);
	return equal;
}

static bool equals_raw(struct world *world, struct report *report, uint64_t since_ns, uint64_t until_ns)
{
	struct report *raw;
	bool equal;

	assert_ok(report_new(&raw, report_query(report), &err));
	report_widen_quantum(raw, report_needs(report)->quantum_ns);
	for (const struct summary *summary = world->made.items; summary < world->made.items + world->stored;
	     summary++)
		if (summary->start_ns >= since_ns && summary->start_ns < until_ns)
			assert_ok(report_add(raw, summary, &err));
	report_finish(raw);
	equal = are_equal(report, raw);
	report_free(raw);
	return equal;
}

static const char *note_with(const struct report *report, const char *part)
{
	for (size_t i = 0; i < report_notes(report)->count; i++)
		if (strstr(report_notes(report)->items[i], part))
			return strstr(report_notes(report)->items[i], part);
	return NULL;
}

/* Reads "2026-01-01 00:00:00 UTC". */
static uint64_t time_after(struct world *world, const char *text, const char *word)
{
	const char *start = strstr(text, word) + strlen(word);
	char *time = arena_printf(&world->arena, "%.*sZ", (int)(strstr(start, " UTC") - start), start);
	uint64_t time_ns;

	time[strlen("2026-01-01")] = 'T';
	assert_ok(time_parse_rfc3339(time, &time_ns, &err));
	return time_ns;
}

/* If the report says that its window was widened, gives `selection` that window and returns true. */
static bool take_widened_window(struct world *world, const struct report *report, struct selection *selection)
{
	const char *note = note_with(report, "window was widened");

	if (note) {
		selection->since.ns = time_after(world, note, " to ");
		selection->until.ns = time_after(world, note, " until ");
	}
	return note;
}

static bool is_selected(const struct selection *selection, const struct summary *summary)
{
	return selection_has_host(selection, summary->host_group, summary->host, &summary->labels);
}

/* The losses from `window_ns` on of the hosts that had a selected VM from `since_ns` on. */
static struct coverage losses_of_vm_hosts(const struct world *world, const struct selection *selection,
					  uint64_t since_ns, uint64_t window_ns, uint64_t until_ns)
{
	const struct summary *first = world->made.items, *end = first + world->stored;
	struct coverage losses = { 0 };
	bool had_vm[HOSTS] = { 0 };

	for (const struct summary *summary = first; summary < end; summary++) {
		if (!is_selected(selection, summary) || summary->start_ns < since_ns ||
		    summary->start_ns >= until_ns)
			continue;
		for (size_t i = 0; i < summary->vm_count; i++)
			had_vm[atoi(summary->host + strlen("hv"))] |=
				selection_has_vm(selection, &summary->vms[i]);
	}
	for (const struct summary *summary = first; summary < end; summary++) {
		if (is_selected(selection, summary) && had_vm[atoi(summary->host + strlen("hv"))] &&
		    summary->start_ns >= window_ns && summary->start_ns < until_ns) {
			losses.lost_events += summary->lost_events;
			losses.unpaired += summary->unpaired;
		}
	}
	return losses;
}

/* The hosts that had the VM in the window count whole. One that had it only before may, and no other does. */
static void check_vm_coverage(const struct world *world, struct report *report, uint64_t since_ns,
			      uint64_t until_ns)
{
	const struct selection *selection = &report_query(report)->selection;
	struct coverage least = losses_of_vm_hosts(world, selection, since_ns, since_ns, until_ns);
	struct coverage most = losses_of_vm_hosts(world, selection, 0, since_ns, until_ns);

	assert_in_range(report_coverage(report)->lost_events, least.lost_events, most.lost_events);
	assert_in_range(report_coverage(report)->unpaired, least.unpaired, most.unpaired);
}

/* Rates need the hosts' timelines, so raw cells give them only through a store. */
static void check_rates(struct world *world, struct query query)
{
	struct report *rolled, *unrolled;

	assert_ok(option_list(&query.shape.fields, "+rate,+vms,+vcpus", &world->arena, &err));
	/* A rollup does not say whether two selected VMs were on their host at once. */
	if (!query.selection.vms.count)
		strings_add(&query.shape.fields, "+hosts", &world->arena);
	assert_ok(store_report(world->scratch.store, &query, world->now_ns, 0, &rolled, &err));
	take_widened_window(world, rolled, &query.selection);
	query.shape.quantum_ns = report_needs(rolled)->quantum_ns;
	if (!note_with(rolled, "approximate")) {
		assert_ok(store_report(world->unrolled.store, &query, world->now_ns, 0, &unrolled, &err));
		assert_true(are_equal(rolled, unrolled));
		report_free(unrolled);
		world->rated++;
	}
	report_free(rolled);
}

static void check_against_raw(struct world *world)
{
	struct query query = random_query(world);
	struct selection window = query.selection;
	struct report *report;
	bool is_widened;

	assert_ok(store_report(world->scratch.store, &query, world->now_ns, 0, &report, &err));
	is_widened = take_widened_window(world, report, &window);
	assert_true(window.since.ns <= query.selection.since.ns &&
		    window.until.ns >= query.selection.until.ns);
	if (note_with(report, "is left out")) {
		world->expired++;
	} else {
		assert_true(equals_raw(world, report, window.since.ns, window.until.ns));
		if (query.selection.vms.count)
			check_vm_coverage(world, report, window.since.ns, window.until.ns);
		check_rates(world, query);
		++*(is_widened ? &world->widened : &world->exact);
	}
	report_free(report);
}

struct copier {
	struct line_reader *reader;
	struct arena arena;
	VECTOR(struct arrival) batch;
};

static int read_line(void *context, const struct token *line, struct error *why)
{
	struct copier *copier = context;

	return line_read(copier->reader, line, VECTOR_PUSH(&copier->batch), &copier->arena, why);
}

/* Through JSON Lines. Returns how many lines were new. */
static size_t copy_store(struct world *world, struct store *to)
{
	struct copier copier = { line_reader_new() };
	struct json_tokenizer *tokenizer = json_tokenizer_new(read_line, &copier);
	size_t added = 0;

	export_into(world->scratch.store, tokenizer);
	assert_ok(store_put(to, copier.batch.items, copier.batch.count, world->now_ns, &err));
	for (size_t i = 0; i < copier.batch.count; i++)
		added += copier.batch.items[i].is_new;
	json_tokenizer_free(tokenizer);
	line_reader_free(copier.reader);
	arena_release(&copier.arena);
	free(copier.batch.items);
	return added;
}

/* A copy may have holes where there was no data, and so widen a window that the original does not. */
static void widen_as(struct world *world, struct store *store, struct query *query)
{
	struct report *report;

	assert_ok(store_report(store, query, world->now_ns, 0, &report, &err));
	take_widened_window(world, report, &query->selection);
	report_free(report);
}

static void check_export(struct world *world)
{
	struct scratch copy = scratch_open();

	assert_true(copy_store(world, copy.store));
	assert_int_equal(copy_store(world, copy.store), 0);
	assert_int_equal(copy_store(world, world->scratch.store), 0);
	for (int i = 0; i < 30; i++) {
		struct query query = random_query(world);
		struct report *here, *there;

		/* These need the hosts' timelines, so only a store has them right. */
		assert_ok(option_list(&query.shape.fields, "rate,vms,vcpus", &world->arena, &err));
		/* A rollup does not say whether two selected VMs were on their host at once. */
		if (!query.selection.vms.count)
			strings_add(&query.shape.fields, "hosts", &world->arena);
		if (i == 15)
			assert_ok(store_compact(copy.store, world->now_ns, &err));
		widen_as(world, copy.store, &query);
		assert_ok(store_report(world->scratch.store, &query, world->now_ns, 0, &here, &err));
		assert_ok(store_report(copy.store, &query, world->now_ns, 0, &there, &err));
		assert_true(are_equal(here, there));
		assert_memory_equal(report_coverage(here), report_coverage(there), sizeof(struct coverage));
		report_free(here);
		report_free(there);
	}
	scratch_close(&copy);
}

static void expire(struct world *world, struct retention retention, uint64_t steps)
{
	const struct trusted_time time = { world->now_ns, .last = { world->now_ns, world->now_ns } };
	int ret = 1;

	for (; steps && ret; steps--)
		assert_ok(ret = retention_step(&retention, world->scratch.store, &time, &err));
}

/* Summaries arrive in any order while the clock runs, so many are late for every level. */
static void live(struct world *world, struct retention retention)
{
	make_fleet(world);
	while (world->stored < world->made.count) {
		world->now_ns += 4 * NS_PER_HOUR + random_below(&world->seed, NS_PER_HOUR);
		put_more(world, ARRIVAL_BACKLOG);
		if (random_below(&world->seed, 2))
			assert_ok(store_compact(world->scratch.store, world->now_ns, &err));
		expire(world, retention, random_below(&world->seed, 100));
		for (int i = 0; i < 12; i++)
			check_against_raw(world);
	}
	assert_ok(store_compact(world->scratch.store, world->now_ns, &err));
	expire(world, retention, UINT64_MAX);
	for (int i = 0; i < 40; i++)
		check_against_raw(world);
	check_export(world);
}

/* KVMSTAT_SEEDS asks for more than the quick run. */
static struct world live_often(uint64_t detail_ns, uint64_t minutes_ns, uint64_t hours_ns)
{
	uint64_t seeds = number_from_environment("KVMSTAT_SEEDS", 3);
	struct world sums = { 0 };

	for (uint64_t seed = 0; seed < seeds; seed++) {
		struct world world = { seed ^ detail_ns ^ minutes_ns ^ hours_ns, EPOCH_NS + SPAN_NS / 2,
				       .scratch = scratch_open(), .unrolled = scratch_open() };

		live(&world, (struct retention){ detail_ns, minutes_ns, hours_ns, END_OF_TIME_NS });
		sums.exact += world.exact;
		sums.widened += world.widened;
		sums.expired += world.expired;
		sums.rated += world.rated;
		scratch_close(&world.unrolled);
		scratch_close(&world.scratch);
		arena_release(&world.arena);
		free(world.made.items);
	}
	return sums;
}

static void any_report_from_rollups_equals_the_one_from_raw_cells(void **state)
{
	struct world sums = live_often(END_OF_TIME_NS, END_OF_TIME_NS, END_OF_TIME_NS);

	assert_true(sums.exact > 20 * sums.widened);
	assert_int_equal(sums.rated, sums.exact + sums.widened);
	assert_int_equal(sums.expired, 0);
}

static void without_the_detail_a_report_is_exact_for_the_window_that_it_names(void **state)
{
	struct world sums = live_often(NS_PER_HOUR, END_OF_TIME_NS, END_OF_TIME_NS);

	assert_true(sums.widened > 20);
	assert_int_equal(sums.expired, 0);
}

static void without_the_minutes_a_report_is_exact_for_the_window_that_it_names(void **state)
{
	struct world sums = live_often(NS_PER_HOUR, 10 * NS_PER_HOUR, END_OF_TIME_NS);

	assert_true(sums.widened > 20);
	assert_int_equal(sums.expired, 0);
}

static void groups_outlive_their_hosts(void **state)
{
	struct world sums = live_often(NS_PER_HOUR, 2 * NS_PER_HOUR, 3 * NS_PER_HOUR);

	assert_true(sums.expired > 20 && sums.exact + sums.widened > 20);
}

static bool is_left(struct world *world, uint64_t since_ns, uint64_t length_ns)
{
	struct query query = { { .since = { INSTANT_AT, since_ns },
				 .until = { INSTANT_AT, since_ns + length_ns } },
			       { words(world, "vm") } };
	struct report *report;
	bool left;

	assert_ok(store_report(world->scratch.store, &query, world->now_ns, 0, &report, &err));
	left = !note_with(report, "expired");
	report_free(report);
	return left;
}

static void put_one(struct world *world, uint64_t start_ns, enum arrival_kind kind)
{
	struct summary summary = { "hv1", "prod", .start_ns = start_ns, .length_ns = NS_PER_S };

	random_contents(&summary, &world->seed, 20, 10, &world->arena);
	assert_ok(
		store_put(world->scratch.store, &(struct arrival){ &summary, kind }, 1, world->now_ns, &err));
}

static void the_cap_takes_an_imports_detail_before_rollups_and_the_present_last(void **state)
{
	struct world world = { 1, EPOCH_NS + 10 * NS_PER_DAY, .scratch = scratch_open() };
	const uint64_t old_ns = EPOCH_NS + NS_PER_DAY, recent_ns = world.now_ns - 5 * NS_PER_MINUTE;
	const struct {
		uint64_t since_ns, length_ns;
	} order[] = { { old_ns, NS_PER_S },   { EPOCH_NS, NS_PER_S },  { old_ns, NS_PER_MINUTE },
		      { old_ns, NS_PER_DAY }, { recent_ns, NS_PER_S }, { recent_ns, NS_PER_MINUTE } };
	const struct retention full = { END_OF_TIME_NS, END_OF_TIME_NS, END_OF_TIME_NS, END_OF_TIME_NS,
					.cap_bytes = 1 };

	put_one(&world, old_ns, ARRIVAL_BACKLOG);
	put_one(&world, recent_ns, ARRIVAL_LIVE);
	put_one(&world, EPOCH_NS, ARRIVAL_HISTORY);
	for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
		assert_true(is_left(&world, order[i].since_ns, order[i].length_ns));
		for (int steps = 0; is_left(&world, order[i].since_ns, order[i].length_ns); steps++) {
			assert_in_range(steps, 0, 100);
			expire(&world, full, 1);
		}
	}
	scratch_close(&world.scratch);
	arena_release(&world.arena);
}

static void a_clock_far_ahead_costs_other_hosts_no_detail(void **state)
{
	struct world world = { 1, EPOCH_NS + NS_PER_DAY, .scratch = scratch_open() };
	struct summary wrong = { "wrong", "prod", .start_ns = EPOCH_NS + 2 * NS_PER_DAY,
				 .length_ns = NS_PER_DAY };
	struct summary right = { "hv1", "prod", .start_ns = EPOCH_NS, .length_ns = NS_PER_DAY };
	const struct retention retention = { 6 * NS_PER_HOUR, END_OF_TIME_NS, END_OF_TIME_NS,
					     END_OF_TIME_NS };
	struct query query = { { .hosts = words(&world, "hv1"),
				 .since = { INSTANT_AT, wrong.start_ns },
				 .until = { INSTANT_AT, wrong.start_ns + NS_PER_S } } };
	struct report *report;

	random_contents(&wrong, &world.seed, 20, 10, &world.arena);
	random_contents(&right, &world.seed, 20, 10, &world.arena);
	assert_ok(store_put(world.scratch.store, &(struct arrival){ &wrong, ARRIVAL_BACKLOG }, 1,
			    world.now_ns, &err));
	for (int day = 0; day < 3; day++, right.start_ns += NS_PER_DAY, world.now_ns += NS_PER_DAY) {
		assert_ok(store_compact(world.scratch.store, world.now_ns - NS_PER_HOUR, &err));
		expire(&world, retention, UINT64_MAX);
		assert_ok(store_put(world.scratch.store, &(struct arrival){ &right, ARRIVAL_LIVE }, 1,
				    world.now_ns, &err));
	}
	assert_ok(store_report(world.scratch.store, &query, world.now_ns, 0, &report, &err));
	assert_null(note_with(report, "widened"));
	report_free(report);
	query.selection.hosts = words(&world, "wrong");
	assert_ok(store_report(world.scratch.store, &query, world.now_ns, 0, &report, &err));
	assert_non_null(note_with(report, "widened"));
	report_free(report);
	scratch_close(&world.scratch);
	arena_release(&world.arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_report_from_rollups_equals_the_one_from_raw_cells),
		cmocka_unit_test(without_the_detail_a_report_is_exact_for_the_window_that_it_names),
		cmocka_unit_test(without_the_minutes_a_report_is_exact_for_the_window_that_it_names),
		cmocka_unit_test(groups_outlive_their_hosts),
		cmocka_unit_test(a_clock_far_ahead_costs_other_hosts_no_detail),
		cmocka_unit_test(the_cap_takes_an_imports_detail_before_rollups_and_the_present_last),
	};

	setenv("TZ", "UTC", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
