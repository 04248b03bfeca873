/* test_wire.c: summaries survive the wire exactly, and addresses and key files mean what they say. */
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/wire/address.h"
#include "common/wire/keyfile.h"
#include "common/wire/message.h"

/* Of any size from 1 to 64 bits. */
static uint64_t random_size(uint64_t *seed)
{
	return random_next(seed) >> random_below(seed, 64);
}

static struct cell random_cell(uint64_t *seed, struct arena *arena)
{
	struct stats stats = { 0 };

	for (uint64_t left = 1 + random_below(seed, 40); left--;) {
		uint64_t value_ns = random_size(seed), count = 1 + (random_size(seed) >> 20);
		uint16_t bucket = bucket_of(value_ns);

		stats_merge(&stats, &(struct moments){ (u128)value_ns * count, count, value_ns, value_ns },
			    &(struct histogram){ &bucket, &count, 1 }, arena);
	}
	return (struct cell){ stats.moments, stats_histogram(&stats, arena), random_below(seed, 2),
			      random_below(seed, 2), (int32_t)random_below(seed, 3) - 1 };
}

static struct summary random_summary(uint64_t *seed, struct arena *arena)
{
	static const struct label labels[] = { { "cpu", "" }, { "rack", "é" } };
	static const struct reason reasons[] = { { 48, "EPT_VIOLATION", EVENT_VMEXIT, ISA_VMX },
						 { CODE_OTHER, "other", EVENT_MMIO, ISA_NONE } };
	struct vm vms[] = { { "web", "1-2",
			      .measures = measures_of_vm_times(
				      (u128[]){ (u128)random_size(seed) << 20, 2, 3, 4, 5 }, arena) },
			    { "", "", 77 } };
	size_t count = random_below(seed, 20);
	struct cell *cells = ARENA_NEW(arena, struct cell, count);

	for (size_t i = 0; i < count; i++)
		cells[i] = random_cell(seed, arena);
	return (struct summary){ "hv1",
				 "prod",
				 { labels, 2 },
				 random_next(seed),
				 random_size(seed),
				 random_size(seed) >> 2,
				 NS_PER_HOUR,
				 (u128)random_size(seed) << 9,
				 6,
				 7,
				 5,
				 reasons,
				 arena_copy(arena, vms, sizeof(vms)),
				 cells,
				 2,
				 2,
				 count };
}

static void assert_same_cell(const struct cell *a, const struct cell *b)
{
	assert_memory_equal(&a->moments, &b->moments, sizeof(a->moments));
	assert_true(a->reason == b->reason && a->vm == b->vm && a->vcpu == b->vcpu);
	assert_int_equal(a->histogram.length, b->histogram.length);
	assert_memory_equal(a->histogram.buckets, b->histogram.buckets,
			    a->histogram.length * sizeof(uint16_t));
	assert_memory_equal(a->histogram.counts, b->histogram.counts, a->histogram.length * sizeof(uint64_t));
}

static void assert_same_summary(const struct summary *a, const struct summary *b)
{
	assert_true(a->run == b->run && a->sequence == b->sequence && a->start_ns == b->start_ns &&
		    a->length_ns == b->length_ns && a->measured_ns == b->measured_ns &&
		    a->events == b->events && a->lost_events == b->lost_events && a->unpaired == b->unpaired);
	assert_string_equal(a->host, b->host);
	assert_string_equal(a->host_group, b->host_group);
	assert_string_equal(labels_get(&b->labels, "rack"), "é");
	for (size_t i = 0; i < 2; i++) {
		assert_string_equal(a->reasons[i].name, b->reasons[i].name);
		assert_true(reason_key(&a->reasons[i]) == reason_key(&b->reasons[i]));
		assert_int_equal(a->reasons[i].event, b->reasons[i].event);
		assert_string_equal(a->vms[i].name, b->vms[i].name);
		assert_string_equal(a->vms[i].id, b->vms[i].id);
		assert_int_equal(a->vms[i].pid, b->vms[i].pid);
		assert_int_equal(a->vms[i].measures.measured, b->vms[i].measures.measured);
		assert_memory_equal(a->vms[i].measures.values, b->vms[i].measures.values,
				    measures_count(&a->vms[i].measures) * sizeof(u128));
	}
	assert_int_equal(a->cell_count, b->cell_count);
	for (size_t i = 0; i < a->cell_count; i++)
		assert_same_cell(&a->cells[i], &b->cells[i]);
}

static void any_summary_comes_back_exactly(void **state)
{
	struct arena arena = { 0 };
	struct error err;

	for (uint64_t round = 0, seed = 1; round < 500; round++) {
		struct request sent = {
			REQUEST_BACKLOG, round, 9, random_summary(&seed, &arena), { .skew_ns = -5 }
		};
		struct request got;

		assert_ok(request_unpack(request_pack(&sent, &arena), &got, &arena, &err));
		assert_true(got.kind == REQUEST_BACKLOG && got.token == round && got.status.skew_ns == -5);
		assert_string_equal(got.status.release, KVMSTAT_VERSION);
		assert_same_summary(&sent.summary, &got.summary);
		arena_release(&arena);
	}
}

static void counts_that_add_up_only_by_wrapping_are_invalid(void **state)
{
	struct arena arena = { 0 };
	uint64_t seed = 1;
	struct summary summary = random_summary(&seed, &arena);
	struct cell cell = { { 3, 2, 1, 2 }, { (uint16_t[]){ 1, 2 }, (uint64_t[]){ UINT64_MAX, 3 }, 2 } };
	struct error err;

	summary.cells = &cell;
	summary.cell_count = 1;
	assert_int_equal(summary_check(&summary, &err), -EBADMSG);
	assert_contains(err.message, "cells[0].histogram: a count");
	arena_release(&arena);
}

static void addresses_are_read_as_people_write_them(void **state)
{
	static const char *const cases[][2] = {
		{ "agg.example", "tcp://agg.example:9462" },
		{ "TCP://agg:80/", "tcp://agg:80" },
		{ "192.0.2.1", "tcp://192.0.2.1:9462" },
		{ "2001:db8::1", "tcp://[2001:db8::1]:9462" },
		{ "[::1]", "tcp://[::1]:9462" },
		{ "tcp://[fe80::1%eth0]:7", "tcp://[fe80::1%eth0]:7" },
		{ ":7", "tcp://*:7" },
		{ "7", "tcp://*:7" },
		{ "/run/a.sock", "ipc:///run/a.sock" },
		{ "ipc://data/a.sock", "ipc://data/a.sock" },
		{ "http://agg:9462" },
		{ "agg:" },
		{ "agg:65536" },
		{ "a b" },
		{ "eth0;agg:1" },
		{ "[::1]7" },
		{ "tcp://" },
		{ "ipc://" },
	};
	struct arena arena = { 0 };
	struct address address;
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(address_parse(cases[i][0], &address, &arena, &err),
				 cases[i][1] ? 0 : -EUSAGE);
		if (cases[i][1])
			assert_string_equal(address.text, cases[i][1]);
	}
	arena_release(&arena);
}

/* The keys are Alice's of RFC 7748, section 6.1. Git keeps no file private, so the file is copied. */
static void the_first_releases_key_file_opens(void **state)
{
	char path[] = "/tmp/kvmstat-key-XXXXXX", text[1024];
	size_t size_bytes = read_whole_file(TEST_DATA "/formats/key-1.ini", text, sizeof(text));
	int fd = mkstemp(path), ret;
	struct agent_key key;
	struct error err;

	assert_int_equal(write(fd, text, size_bytes), size_bytes);
	close(fd);
	ret = agent_key_read(path, &key, &err);
	unlink(path);
	assert_int_equal(ret, 0);
	assert_string_equal(key_to_text(&key.pair.public).text,
			    "8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a");
	assert_int_equal(key.server.bytes[0], 0xde);
	assert_string_equal(key.host_group, "prod #1");
	assert_string_equal(key.host, "hv1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_summary_comes_back_exactly),
		cmocka_unit_test(counts_that_add_up_only_by_wrapping_are_invalid),
		cmocka_unit_test(addresses_are_read_as_people_write_them),
		cmocka_unit_test(the_first_releases_key_file_opens),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
