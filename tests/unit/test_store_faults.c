/*
 * test_store_faults.c: takes a real SQLite store and its upkeep through seeded faults, in simulated time.
 *
 * Hosts resend what was not acknowledged, as agents do. After each run the totals are exact, or else the
 * store was damaged, the report says so, and `verify` agrees. KVMSTAT_FAULTS asks for more faults than the
 * quick run has, and KVMSTAT_FIRST_SEED for other ones.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "aggregator/store/sqlite/db.h"
#include "aggregator/store/upkeep.h"
#include "tests/unit/store_fixture.h"

#define HOSTS 3
#define FAULTS_A_RUN 25
#define QUICK_FAULTS 150
#define CHURNING_VMS 200
#define NEVER UINT64_MAX

/* SQLite's calls come here. Each kind fails from its `countdown`-th call on, `lasts` times. */
enum call { CALL_WRITE, CALL_READ, CALL_SYNC, CALL_COUNT };

static struct {
	uint64_t countdown, lasts;
	int code;
} failures[CALL_COUNT];
static bool only_growth_fails;
static uint64_t failed_calls[CALL_COUNT];

static bool fails(enum call call)
{
	if (!failures[call].lasts || (failures[call].countdown && failures[call].countdown--))
		return false;
	failures[call].lasts--;
	failed_calls[call]++;
	errno = failures[call].code;
	return true;
}

ssize_t pwrite64(int fd, const void *data, size_t size_bytes, off64_t offset)
{
	struct stat status;
	bool is_spared =
		only_growth_fails && !fstat(fd, &status) && offset + (off64_t)size_bytes <= status.st_size;

	return !is_spared && fails(CALL_WRITE) ? -1 : syscall(SYS_pwrite64, fd, data, size_bytes, offset);
}

/* Every read that starts at this place of this file fails, as on a bad sector. */
static struct {
	ino_t file;
	off64_t offset;
} bad_sector;

ssize_t pread64(int fd, void *data, size_t size_bytes, off64_t offset)
{
	struct stat status;

	if (bad_sector.file && offset == bad_sector.offset && !fstat(fd, &status) &&
	    status.st_ino == bad_sector.file) {
		errno = EIO;
		return -1;
	}
	return fails(CALL_READ) ? -1 : syscall(SYS_pread64, fd, data, size_bytes, offset);
}

/* What a sync keeps through a power cut is for the lab to test. Here a real one would only take time. */
int fdatasync(int fd)
{
	return fails(CALL_SYNC) ? -1 : 0;
}

int fsync(int fd)
{
	return fdatasync(fd);
}

struct sim {
	uint64_t seed;
	struct scratch scratch; /* its store is NULL while it cannot be opened */
	struct upkeep upkeep;
	struct trusted_time receiver_time;
	struct arena arena;

	uint64_t minute;
	int64_t clock_error_ns;
	unsigned churning_minutes;
	bool loses_acknowledgements, is_damaged;

	/* For each host, the first minute that is not acknowledged. */
	uint64_t acknowledged[HOSTS];
	VECTOR(unsigned) vms_by_minute;
};

static uint64_t true_ns(const struct sim *sim)
{
	return EPOCH_NS + sim->minute * NS_PER_MINUTE + NS_PER_S;
}

static struct clock_reading read_clocks(const struct sim *sim)
{
	return (struct clock_reading){ true_ns(sim) + sim->clock_error_ns, true_ns(sim) - EPOCH_NS };
}

static uint64_t samples_of(unsigned host, uint64_t minute, unsigned vm)
{
	return 1 + host + 7 * minute + vm;
}

/* All VMs but the first live for just that minute. */
static const struct summary *make_summary(struct sim *sim, unsigned host, uint64_t minute)
{
	static const struct reason reason = { 32, "MSR_WRITE", EVENT_VMEXIT, ISA_VMX };
	struct arena *arena = &sim->arena;
	unsigned count = sim->vms_by_minute.items[minute];
	struct vm *vms = ARENA_NEW(arena, struct vm, count);
	struct cell *cells = ARENA_NEW(arena, struct cell, count);
	uint16_t bucket = bucket_of(1000);
	struct summary summary = { arena_printf(arena, "hv%u", host),
				   "prod",
				   .run = 1 + host,
				   .sequence = minute + 1,
				   .start_ns = EPOCH_NS + minute * NS_PER_MINUTE,
				   .length_ns = NS_PER_MINUTE,
				   .measured_ns = NS_PER_MINUTE,
				   .events = 1u << EVENT_VMEXIT,
				   .reasons = &reason,
				   .vms = vms,
				   .cells = cells,
				   .reason_count = 1,
				   .vm_count = count,
				   .cell_count = count };

	for (unsigned vm = 0; vm < count; vm++) {
		uint64_t samples = samples_of(host, minute, vm);

		vms[vm] =
			(struct vm){ vm ? arena_printf(arena, "job-%" PRIu64 "-%u", minute, vm) : "db", "" };
		cells[vm] = (struct cell){ { (u128)samples * 1000, samples, 1000, 1000 },
					   { arena_copy(arena, &bucket, sizeof(bucket)),
					     arena_copy(arena, &samples, sizeof(samples)), 1 },
					   .vm = vm,
					   .vcpu = VCPU_NONE };
	}
	return arena_copy(arena, &summary, sizeof(summary));
}

static void start_serving(struct sim *sim)
{
	const struct retention retention = { 10 * NS_PER_MINUTE, NS_PER_HOUR, 90 * NS_PER_DAY,
					     731 * NS_PER_DAY };

	if (store_open(&sim->scratch.store, &(struct store_config){ sim->scratch.folder }, STORE_WRITE,
		       &err) < 0) {
		sim->scratch.store = NULL;
		return;
	}
	upkeep_init(&sim->upkeep, sim->scratch.store, &retention, read_clocks(sim));
	trusted_time_load(&sim->receiver_time, sim->scratch.store, read_clocks(sim), &err);
}

static void stop_serving(struct sim *sim)
{
	if (sim->scratch.store)
		upkeep_finish(&sim->upkeep);
	store_close(sim->scratch.store);
	sim->scratch.store = NULL;
}

/* Each host sends all that is not acknowledged, the newest first, and the aggregator commits it at once. */
static void deliver(struct sim *sim)
{
	static const struct agent_status status = { "test", "" };
	struct arrival *batch = ARENA_NEW(&sim->arena, struct arrival, HOSTS * (sim->minute + 1));
	size_t count = 0;

	for (unsigned host = 0; host < HOSTS; host++)
		for (uint64_t minute = sim->minute; minute-- > sim->acknowledged[host];)
			batch[count++] =
				(struct arrival){ make_summary(sim, host, minute),
						  minute + 1 == sim->minute ? ARRIVAL_LIVE : ARRIVAL_BACKLOG,
						  &status };
	if (trusted_time_put(&sim->receiver_time, sim->scratch.store, batch, count, read_clocks(sim), &err) >=
	    0)
		for (unsigned host = sim->loses_acknowledgements; host < HOSTS; host++)
			sim->acknowledged[host] = sim->minute;
	arena_reset(&sim->arena);
}

static void pass_minutes(struct sim *sim, uint64_t count)
{
	while (count--) {
		bool more = true;

		*VECTOR_PUSH(&sim->vms_by_minute) =
			sim->churning_minutes && sim->churning_minutes-- ? CHURNING_VMS : 1;
		sim->minute++;
		if (!sim->scratch.store)
			start_serving(sim);
		if (!sim->scratch.store)
			continue;
		deliver(sim);
		for (int steps = 0; more && steps < 50; steps++)
			upkeep_step(&sim->upkeep, read_clocks(sim), &more, &err);
	}
}

static void fail_calls(struct sim *sim, enum call call, int code, uint64_t within, uint64_t lasts)
{
	failures[call].countdown = random_below(&sim->seed, within);
	failures[call].lasts = lasts;
	failures[call].code = code;
	pass_minutes(sim, 1 + random_below(&sim->seed, 3));
}

static void fail_a_write(struct sim *sim)
{
	fail_calls(sim, CALL_WRITE, EIO, 60, 1 + random_below(&sim->seed, 5));
}

/* A handle that was just opened has nothing in its cache. */
static void fail_a_read(struct sim *sim)
{
	stop_serving(sim);
	fail_calls(sim, CALL_READ, EIO, 60, 1 + random_below(&sim->seed, 5));
}

static void fail_a_sync(struct sim *sim)
{
	fail_calls(sim, CALL_SYNC, EIO, 3, 1 + random_below(&sim->seed, 3));
}

static void fill_the_disk(struct sim *sim)
{
	only_growth_fails = true;
	fail_calls(sim, CALL_WRITE, ENOSPC, 20, NEVER);
}

/* From some write on, nothing more reaches the files. */
static void kill_the_server(struct sim *sim)
{
	fail_calls(sim, CALL_WRITE, EIO, 60, NEVER);
	failures[CALL_WRITE].countdown = 0;
	store_close(sim->scratch.store);
	sim->scratch.store = NULL;
}

static void lose_acknowledgements(struct sim *sim)
{
	sim->loses_acknowledgements = true;
	pass_minutes(sim, 1 + random_below(&sim->seed, 15));
}

static void step_the_clock(struct sim *sim)
{
	static const int64_t days[] = { 1, 365, 3650, -1, -365 };

	sim->clock_error_ns = days[random_below(&sim->seed, ARRAY_SIZE(days))] * (int64_t)NS_PER_DAY;
	if (random_below(&sim->seed, 2))
		stop_serving(sim);
	pass_minutes(sim, 1 + random_below(&sim->seed, 3));
}

static void churn(struct sim *sim)
{
	sim->churning_minutes = 1 + random_below(&sim->seed, 2);
}

static void flip_a_bit(struct sim *sim)
{
	struct stat status;
	uint8_t byte;
	off_t offset;
	int fd;

	stop_serving(sim);
	fd = open(arena_printf(&sim->arena, "%s/store.db", sim->scratch.folder), O_RDWR | O_CLOEXEC);
	assert_int_equal(fstat(fd, &status), 0);
	/* Much of a small file is empty, so it looks for a byte that is not. */
	do {
		offset = random_below(&sim->seed, status.st_size);
		assert_int_equal(pread(fd, &byte, 1, offset), 1);
	} while (!byte);
	byte ^= 1u << random_below(&sim->seed, 8);
	assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
	close(fd);
	sim->is_damaged = true;
}

/* The last is drawn in only a third of the runs, so that the others must be exact. */
static void (*const faults[])(struct sim *sim) = { fail_a_write,   fail_a_read,	    fail_a_sync,
						   fill_the_disk,  kill_the_server, lose_acknowledgements,
						   step_the_clock, churn,	    flip_a_bit };

static void end_faults(struct sim *sim)
{
	memset(failures, 0, sizeof(failures));
	only_growth_fails = sim->loses_acknowledgements = false;
	sim->clock_error_ns = 0;
}

static uint64_t samples_before(const struct sim *sim, const uint64_t minutes[HOSTS])
{
	uint64_t sum = 0;

	for (unsigned host = 0; host < HOSTS; host++)
		for (uint64_t minute = 0; minute < minutes[host]; minute++)
			for (unsigned vm = 0; vm < sim->vms_by_minute.items[minute]; vm++)
				sum += samples_of(host, minute, vm);
	return sum;
}

/* Returns whether the report is exact. If it is not, it must have failed, or say what it lacks. */
static bool check_report(struct sim *sim, struct store *store, const char *group_by, uint64_t seed)
{
	struct query query = { { .since = { INSTANT_AT, EPOCH_NS },
				 .until = { INSTANT_AT, EPOCH_NS + NS_PER_DAY } },
			       { strings_of(group_by, &sim->arena) } };
	const uint64_t all[HOSTS] = { sim->minute, sim->minute, sim->minute };
	uint64_t made = samples_before(sim, all), found;
	struct report *report;
	bool says_so;

	if (store_report(store, &query, true_ns(sim), 0, &report, &err) < 0) {
		if (!sim->is_damaged)
			fail_msg("seed %" PRIu64 ": %s", seed, err.message);
		return false;
	}
	found = report_total(report)->count;
	says_so = coverage_is_lacking(report_coverage(report));
	for (size_t i = 0; i < report_notes(report)->count; i++)
		says_so |= strstr(report_notes(report)->items[i], "damage") != NULL;
	if (sim->is_damaged ? found != made && !says_so : found != made || says_so)
		fail_msg("seed %" PRIu64 ", by %s: %" PRIu64 " of %" PRIu64 " samples; %s", seed, group_by,
			 found, made, coverage_text(report_coverage(report), false, &sim->arena));
	report_free(report);
	return found == made;
}

static void ignore_fault(void *context, const char *fault)
{
}

/* Returns whether all was exact. */
static bool check_store(struct sim *sim, uint64_t seed)
{
	struct verification found = { ignore_fault };
	struct store *store;
	bool is_exact, is_sound;

	if (store_open(&store, &(struct store_config){ sim->scratch.folder }, STORE_READ, &err) < 0) {
		if (!sim->is_damaged)
			fail_msg("seed %" PRIu64 ": %s", seed, err.message);
		return false;
	}
	is_exact = check_report(sim, store, "vm", seed);
	is_exact &= check_report(sim, store, "host", seed);
	is_exact &= check_report(sim, store, "ev_name", seed);
	is_sound = store_verify(store, &found, &err) >= 0 && !found.faults && !found.accepted;
	if (is_sound ? !is_exact : !sim->is_damaged)
		fail_msg("seed %" PRIu64 ": verify finds %" PRIu64 " faults, and the totals are%s exact",
			 seed, found.faults, is_exact ? "" : " not");
	store_close(store);
	return is_exact;
}

static bool table_of_pieces_has_broken_page(struct sim *sim)
{
	sqlite3_stmt *check;
	sqlite3 *file;
	bool is_broken;

	assert_int_equal(sqlite3_open_v2(arena_printf(&sim->arena, "%s/store.db", sim->scratch.folder), &file,
					 SQLITE_OPEN_READONLY, NULL),
			 SQLITE_OK);
	assert_int_equal(sqlite3_prepare_v2(file, "PRAGMA quick_check(packs)", -1, &check, NULL), SQLITE_OK);
	is_broken = sqlite3_step(check) != SQLITE_ROW ||
		    strcmp((const char *)sqlite3_column_text(check, 0), "ok");
	sqlite3_finalize(check);
	sqlite3_close(file);
	return is_broken;
}

/* As `verify --salvage` does. */
static void move_to_salvaged_copy(struct sim *sim)
{
	struct scratch copy = { "/tmp/kvmstat-store-XXXXXX" };

	stop_serving(sim);
	assert_non_null(mkdtemp(copy.folder));
	assert_ok(store_open(&sim->scratch.store, &(struct store_config){ sim->scratch.folder }, STORE_READ,
			     &err));
	assert_ok(store_salvage(sim->scratch.store, copy.folder, &err));
	scratch_close(&sim->scratch);
	sim->scratch = copy;
	start_serving(sim);
	assert_non_null(sim->scratch.store);
	assert_ok(store_accept_damage(sim->scratch.store, &err));
}

/*
 * Once the faults have ended, a store that opens takes summaries and keeps itself up, damaged or not. Only
 * the table of pieces is too large to be rebuilt in place: if a page of it is broken, a salvaged copy must.
 */
static void check_not_wedged(struct sim *sim, uint64_t seed)
{
	bool more;

	if (!sim->scratch.store)
		return;
	pass_minutes(sim, 1);
	if (sim->acknowledged[0] != sim->minute && sim->is_damaged && table_of_pieces_has_broken_page(sim)) {
		move_to_salvaged_copy(sim);
		pass_minutes(sim, 1);
	}
	if (sim->acknowledged[0] != sim->minute)
		fail_msg("seed %" PRIu64 ": it takes no summaries: %s", seed, err.message);
	if (upkeep_step(&sim->upkeep, read_clocks(sim), &more, &err) < 0)
		fail_msg("seed %" PRIu64 ": upkeep fails: %s", seed, err.message);
}

static struct sim begin_run(uint64_t seed)
{
	struct sim sim = { seed, scratch_open() };

	store_close(sim.scratch.store);
	sim.scratch.store = NULL;
	return sim;
}

/* Returns whether all was exact. */
static bool end_run(struct sim *sim, uint64_t seed)
{
	bool is_exact;

	pass_minutes(sim, 2);
	check_not_wedged(sim, seed);
	stop_serving(sim);
	is_exact = check_store(sim, seed);
	scratch_close(&sim->scratch);
	arena_release(&sim->arena);
	free(sim->vms_by_minute.items);
	return is_exact;
}

static bool run(uint64_t seed)
{
	struct sim sim = begin_run(seed);
	size_t kinds = ARRAY_SIZE(faults) - (seed % 3 != 0);

	pass_minutes(&sim, 2);
	for (int i = 0; i < FAULTS_A_RUN; i++) {
		faults[random_below(&sim.seed, kinds)](&sim);
		end_faults(&sim);
		pass_minutes(&sim, random_below(&sim.seed, 4));
	}
	return end_run(&sim, seed);
}

static void totals_are_exact_or_the_store_says_what_it_lacks(void **state)
{
	uint64_t runs = number_from_environment("KVMSTAT_FAULTS", QUICK_FAULTS) / FAULTS_A_RUN;
	uint64_t first = number_from_environment("KVMSTAT_FIRST_SEED", 1), exact = 0;

	for (uint64_t seed = first; seed < first + runs; seed++)
		exact += run(seed);
	print_message("%" PRIu64 " faults in %" PRIu64 " runs, of which %" PRIu64 " ended exact\n",
		      runs * FAULTS_A_RUN, runs, exact);
	assert_true(runs > 0);
	/* A SQLite that reaches the kernel by other functions than those above would meet no failure. */
	for (enum call call = 0; call < CALL_COUNT; call++)
		assert_true(failed_calls[call] > 0 || runs * FAULTS_A_RUN < QUICK_FAULTS);
}

/* SQLite says of such a page that it is corrupt. The pieces that were pending must not be set aside for it.
 */
static void a_read_that_fails_once_loses_nothing(void **state)
{
	for (uint64_t read = 0, has_failed = true; has_failed; read++) {
		struct sim sim = begin_run(read);

		/* With no upkeep, so that the next server has to read all of it to roll it up. */
		start_serving(&sim);
		while (sim.minute < 4) {
			*VECTOR_PUSH(&sim.vms_by_minute) = CHURNING_VMS;
			sim.minute++;
			deliver(&sim);
		}
		stop_serving(&sim);
		failures[CALL_READ] = (typeof(*failures)){ read, 1, EIO };
		pass_minutes(&sim, 2);
		has_failed = !failures[CALL_READ].lasts;
		end_faults(&sim);
		assert_true(end_run(&sim, read));
	}
}

/* Expiry finds packs by that index, and so would fail for good, and let the disk fill. */
static void a_broken_index_of_packs_is_made_anew(void **state)
{
	static const char garbage[DB_PAGE_BYTES / 2] = { 1 };
	struct sim sim = begin_run(0);
	sqlite3_stmt *root;
	sqlite3 *file;
	const char *path = arena_printf(&sim.arena, "%s/store.db", sim.scratch.folder);
	off_t offset;
	int fd;

	assert_int_equal(sqlite3_open_v2(path, &file, SQLITE_OPEN_READONLY, NULL), SQLITE_OK);
	sqlite3_prepare_v2(file, "SELECT rootpage FROM sqlite_schema WHERE name = 'packs_by_batch'", -1,
			   &root, NULL);
	assert_int_equal(sqlite3_step(root), SQLITE_ROW);
	offset = (sqlite3_column_int64(root, 0) - 1) * DB_PAGE_BYTES;
	sqlite3_finalize(root);
	sqlite3_close(file);
	pass_minutes(&sim, 3);
	stop_serving(&sim);
	fd = open(arena_printf(&sim.arena, "%s/store.db", sim.scratch.folder), O_WRONLY | O_CLOEXEC);
	assert_int_equal(pwrite(fd, garbage, sizeof(garbage), offset), sizeof(garbage));
	close(fd);
	pass_minutes(&sim, 15);
	assert_true(end_run(&sim, 0));
}

/* The first three pages are those without which a store may not open. */
static void a_salvage_goes_on_past_a_bad_sector(void **state)
{
	struct stat status = { .st_size = INT64_MAX };
	unsigned lossy = 0;

	for (off64_t offset = 3 * DB_PAGE_BYTES; offset < status.st_size; offset += DB_PAGE_BYTES) {
		struct sim sim = begin_run(offset);

		pass_minutes(&sim, 3);
		stop_serving(&sim);
		assert_int_equal(stat(arena_printf(&sim.arena, "%s/store.db", sim.scratch.folder), &status),
				 0);
		bad_sector = (typeof(bad_sector)){ status.st_ino, offset };
		sim.is_damaged = true;
		move_to_salvaged_copy(&sim);
		bad_sector.file = 0;
		lossy += !end_run(&sim, offset);
	}
	assert_true(lossy > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(totals_are_exact_or_the_store_says_what_it_lacks),
		cmocka_unit_test(a_read_that_fails_once_loses_nothing),
		cmocka_unit_test(a_broken_index_of_packs_is_made_anew),
		cmocka_unit_test(a_salvage_goes_on_past_a_bad_sector),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
