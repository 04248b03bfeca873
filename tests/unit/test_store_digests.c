/*
 * test_store_digests.c: a report by owner is the same from digests as from the raw cells, and a digest that
 * is out of date or damaged is passed over.
 */
#include "aggregator/store/retention.h"
#include "aggregator/store/sqlite/db.h"
#include "tests/tools/fleet_model.h"
#include "tests/unit/store_fixture.h"

#define HOSTS 6
#define VMS 20
#define QUANTUM_NS (30 * NS_PER_S)
#define END_NS (EPOCH_NS + 12 * NS_PER_DAY)

/* Hours apart, so that VMs have moved; and days apart, so that some have another owner. */
static const uint64_t starts_ns[] = { 0,
				      QUANTUM_NS,
				      NS_PER_MINUTE,
				      3 * NS_PER_HOUR,
				      7 * NS_PER_HOUR,
				      11 * NS_PER_DAY,
				      11 * NS_PER_DAY + 9 * NS_PER_HOUR };

struct stores {
	struct scratch rolled, raw; /* the second is never rolled up */
	struct arena arena;
};

/* Few projects, so that they span hosts. Some VMs have none, and one has no number of vCPUs. */
static void give_owners(struct summary *summary, unsigned host, struct arena *arena)
{
	const struct model model = { HOSTS, VMS };

	for (unsigned i = 0; i < VMS; i++) {
		struct vm *vm = (struct vm *)&summary->vms[i];
		unsigned number = model_vm_number(&model, host, i, summary->start_ns);
		const char *project;

		vm->labels = model_vm_labels(number, 1, summary->start_ns, arena);
		project = labels_get(&vm->labels, "project");
		labels_set(&vm->labels, "project", project + strlen(project) - 1, arena);
		vm->labels.count *= number % 17 != 0;
		if (number == 5 * VMS + 1)
			vm->measures.measured = MEASURE_BIT(MEASURE_PRESENT_NS);
	}
}

/* The last two hosts state no working time, and one of them has unpaired exits. */
static void put(struct stores *stores, unsigned host, uint64_t start_ns)
{
	const struct model model = { HOSTS, VMS, EPOCH_NS + start_ns, QUANTUM_NS, host < 4 };
	struct summary summary = model_summary(&model, host, 0, &stores->arena);

	summary.host_group = host == 1 ? "test" : "prod";
	summary.lost_events = host;
	summary.unpaired = host == 5 ? 50000000 : 0;
	give_owners(&summary, host, &stores->arena);
	assert_ok(summary_check(&summary, &err));
	assert_ok(store_put(stores->rolled.store, &(struct arrival){ &summary, ARRIVAL_BACKLOG }, 1, END_NS,
			    &err));
	assert_ok(store_put(stores->raw.store, &(struct arrival){ &summary, ARRIVAL_BACKLOG }, 1, END_NS,
			    &err));
}

static int set_up(void **state)
{
	struct stores *stores = *state = xcalloc(1, sizeof(*stores));

	*stores = (struct stores){ scratch_open(), scratch_open() };
	for (size_t i = 0; i < ARRAY_SIZE(starts_ns); i++)
		for (unsigned host = 0; host < HOSTS; host++)
			put(stores, host, starts_ns[i]);
	assert_ok(store_compact(stores->rolled.store, END_NS, &err));
	return 0;
}

static int tear_down(void **state)
{
	struct stores *stores = *state;

	scratch_close(&stores->rolled);
	scratch_close(&stores->raw);
	arena_release(&stores->arena);
	free(stores);
	return 0;
}

static const char *report_text(struct store *store, const struct query *query, struct arena *arena)
{
	struct report *report;
	const char *kept;
	size_t size_bytes;
	char *text;
	FILE *out = open_memstream(&text, &size_bytes);

	assert_ok(store_report(store, query, END_NS, 0, &report, &err));
	assert_true(report_total(report)->count);
	report_print(out, report, &(struct output){ .ns = true });
	fclose(out);
	kept = arena_strdup(arena, text);
	free(text);
	report_free(report);
	return kept;
}

static void check_reports(struct stores *stores)
{
	static const struct {
		const char *group_by, *fields, *group;
		uint64_t quantum_ns, limit;
	} shapes[] = {
		{ "vm_label:project",
		  "+percent_overhead,+percent_stopped,+percent_split,+parts,+working_ns,+p50_t" },
		{ "vm_label:project", "+percent_runq", .limit = 1 },
		{ "host_group,vm_label:project_id", "+percent_overhead", .quantum_ns = NS_PER_HOUR },
		{ "vm_label:project", "+percent_overhead", "prod", .quantum_ns = NS_PER_MINUTE },
		/* No digest can answer these. */
		{ "vm_label:flavor", "+percent_overhead" },
		{ "vm_label:project,label:rack,label:cpu", "+percent_overhead" },
		{ "vm_label:project,class", "+percent_overhead" },
		{ "vm_label:project", "+faults_taken" },
		{ "vm_label:project", "+rate,+vms" },
	};
	struct arena *arena = &stores->arena;

	for (size_t i = 0; i < 2 * ARRAY_SIZE(shapes); i++) {
		struct query query = { { .since = { INSTANT_AT, EPOCH_NS + i % 2 * QUANTUM_NS },
					 .until = { INSTANT_AT, END_NS } },
				       { .quantum_ns = shapes[i / 2].quantum_ns,
					 .limit = shapes[i / 2].limit },
				       .wants_hints = true };

		assert_ok(option_list(&query.shape.group_by, shapes[i / 2].group_by, arena, &err));
		assert_ok(option_list(&query.shape.fields, shapes[i / 2].fields, arena, &err));
		query.shape.sort = strings_of("percent_overhead", arena);
		if (shapes[i / 2].group)
			query.selection.host_groups = strings_of(shapes[i / 2].group, arena);
		assert_string_equal(report_text(stores->rolled.store, &query, arena),
				    report_text(stores->raw.store, &query, arena));
	}
}

static int count_host_summary(void *count, const struct summary *summary, struct error *why)
{
	*(unsigned *)count += *summary->host != '\0';
	return 0;
}

/* How many summaries of single hosts a report by project reads. */
static unsigned parts_read(struct stores *stores)
{
	const struct query query = { .shape.group_by = strings_of("vm_label:project", &stores->arena) };
	struct report *report;
	unsigned count = 0;

	assert_ok(report_new(&report, &query, &err));
	assert_ok(store_scan(stores->rolled.store, &query.selection, report_needs(report), EPOCH_NS, END_NS,
			     count_host_summary, &count, &err));
	report_free(report);
	return count;
}

static int64_t run_sql(struct stores *stores, const char *sql)
{
	struct db *db = db_of(stores->rolled.store);
	int64_t number;

	db_begin(db, DB_WRITE);
	number = db_number(db, 0, sql);
	assert_ok(db_end(db, &err));
	return number;
}

static void digests_give_the_reports_of_the_raw_cells(void **state)
{
	assert_int_equal(parts_read(*state), 0);
	check_reports(*state);
}

static void late_data_counts_at_once_and_gets_a_new_digest(void **state)
{
	struct stores *stores = *state;
	int64_t packs =
		run_sql(stores, "SELECT count(*) FROM packs WHERE id NOT IN (SELECT pack FROM parts)");

	put(stores, 4, NS_PER_MINUTE + QUANTUM_NS);
	check_reports(stores);
	while (run_sql(stores, "SELECT count(*) FROM pending"))
		assert_ok(stores->rolled.store->backend->compact(stores->rolled.store, COMPACT_CLOSED, END_NS,
								 &err));
	assert_int_equal(parts_read(stores), HOSTS + 1);
	check_reports(stores);
	assert_ok(store_compact(stores->rolled.store, END_NS, &err));
	assert_int_equal(parts_read(stores), 0);
	check_reports(stores);
	assert_int_equal(
		run_sql(stores, "SELECT count(*) FROM packs WHERE id NOT IN (SELECT pack FROM parts)"),
		packs);
}

static void a_digest_that_lacks_a_piece_is_passed_over(void **state)
{
	run_sql(*state, "DELETE FROM digests WHERE head_at = 0");
	assert_int_equal(parts_read(*state), 2 * HOSTS);
	check_reports(*state);
}

static void a_digest_whose_last_piece_is_damaged_is_passed_over(void **state)
{
	run_sql(*state, "UPDATE packs SET data = CAST(substr(data, 1, at) || x'0000000000' || substr(data, "
			"at + 6) AS BLOB)"
			" FROM (SELECT pack, max(head_at) AS at FROM digests GROUP BY pack) WHERE id = pack");
	assert_int_equal(parts_read(*state), 2 * HOSTS);
	check_reports(*state);
}

static void digests_expire_with_their_parts(void **state)
{
	const struct trusted_time time = { 2 * END_NS, .last = { 2 * END_NS, 2 * END_NS } };
	struct retention retention = { 1, 1, 1, 1 };
	struct stores *stores = *state;
	int ret;

	do
		assert_ok(ret = retention_step(&retention, stores->rolled.store, &time, &err));
	while (ret);
	assert_int_equal(run_sql(stores,
				 "SELECT (SELECT count(*) FROM digests) + (SELECT count(*) FROM packs)"
				 " + (SELECT count(*) FROM rosters)"),
			 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(digests_give_the_reports_of_the_raw_cells),
		TEST(late_data_counts_at_once_and_gets_a_new_digest),
		TEST(a_digest_that_lacks_a_piece_is_passed_over),
		TEST(a_digest_whose_last_piece_is_damaged_is_passed_over),
		TEST(digests_expire_with_their_parts),
	};

	setenv("TZ", "UTC", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
