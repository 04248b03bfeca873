/* test_every_field.c: every field of a summary survives the wire, the spool, JSON, a copy and a rollup. */
#include "tests/unit/unit.h"

#include "agent/send/record.h"
#include "aggregator/store/jsonl/line.h"
#include "common/model/rollup.h"
#include "common/model/subset.h"
#include "common/model/summary_check.h"
#include "common/wire/message.h"
#include "proto/delivery.pb-c.h"
#include "tests/unit/every_field.h"

static struct arena arena;
static struct error err;
static struct summary sent;

static int set_up(void **state)
{
	sent = every_field_summary(EPOCH_NS, 1, &arena);
	return summary_check(&sent, &err);
}

static int tear_down(void **state)
{
	arena_release(&arena);
	return 0;
}

static void assert_same(const struct summary *a, const struct summary *b)
{
	assert_string_equal(summary_text(a, &arena), summary_text(b, &arena));
}

static struct summary unpacked(struct bytes packed)
{
	struct request got;

	assert_ok(request_unpack(packed, &got, &arena, &err));
	return got.summary;
}

static void the_wire_carries_it(void **state)
{
	struct summary got =
		unpacked(request_pack(&(struct request){ REQUEST_LIVE, .summary = sent }, &arena));

	assert_same(&sent, &got);
}

static void the_spool_carries_it(void **state)
{
	struct spool_record record = { .boot_id = "boot", .summary = sent }, got;
	struct bytes packed;

	assert_int_equal(spool_record_pack(&record, &packed, &arena, &err), 0);
	assert_int_equal(spool_record_unpack(packed, &got, &arena, &err), 0);
	assert_same(&sent, &got.summary);
}

static void a_copy_outlives_its_source(void **state)
{
	struct arena source = { 0 };
	struct summary original = every_field_summary(EPOCH_NS, 1, &source);
	const struct summary *copy = summary_copy(&original, &arena);

	arena_release(&source);
	assert_same(&sent, copy);
}

static int take_line(void *arrival, const struct token *line, struct error *fault)
{
	struct line_reader *reader = line_reader_new();
	int ret = line_read(reader, line, arrival, &arena, fault);

	line_reader_free(reader);
	return ret;
}

static struct arrival through_json(const struct summary *summary, const struct provenance *provenance)
{
	struct arrival arrival = { 0 };
	struct json_tokenizer *tokenizer = json_tokenizer_new(take_line, &arrival);
	size_t size_bytes;
	char *text;
	FILE *out = open_memstream(&text, &size_bytes);

	line_write(out, summary, provenance);
	fclose(out);
	assert_ok(json_tokenizer_feed(tokenizer, text, size_bytes, &err));
	assert_ok(json_tokenizer_finish(tokenizer, &err));
	json_tokenizer_free(tokenizer);
	free(text);
	return arrival;
}

static void json_lines_carry_it(void **state)
{
	struct summary slow = summary_of_slow_samples(&sent, &arena);
	struct arrival got = through_json(&sent, &(struct provenance){ 0 });

	assert_same(&sent, got.summary);
	assert_false(got.provenance->only_slow_samples);

	got = through_json(&slow, &(struct provenance){ .only_slow_samples = true });
	assert_true(got.provenance->only_slow_samples);
	assert_int_equal(got.summary->vm_count, 2);
	assert_same(&slow, (struct summary[]){ summary_of_slow_samples(got.summary, &arena) });
}

static void assert_sum(const struct measures *sum, const struct measures *a, const struct measures *b)
{
	assert_int_equal(sum->measured, a->measured | b->measured);
	for (int id = 0; id < MEASURE_COUNT; id++)
		assert_true(measures_get(sum, id) == measures_get(a, id) + measures_get(b, id));
}

static void a_rollup_adds_every_measure_and_wait(void **state)
{
	struct summary next = every_field_summary(EPOCH_NS + 10 * NS_PER_S, 2, &arena);
	struct cell *cells = (struct cell *)next.cells;
	struct rollup *rollup = rollup_new();
	const struct summary *sum;

	/* Each cell now meets one that measured something else. */
	for (size_t i = 0; i + 1 < next.cell_count; i++)
		cells[i].measures = cells[i + 1].measures;
	rollup_start(rollup, &sent, true);
	rollup_add(rollup, &sent);
	rollup_add(rollup, &next);
	sum = rollup_finish(rollup);
	assert_int_equal(sum->vm_count, sent.vm_count);
	assert_int_equal(sum->cell_count, sent.cell_count);
	assert_int_equal(sum->wait_count, sent.wait_count);
	assert_int_equal(sum->slow_sample_count, 0);
	for (size_t i = 0; i < sum->vm_count; i++) {
		assert_true(labels_equal(&sum->vms[i].labels, &sent.vms[i].labels));
		assert_sum(&sum->vms[i].measures, &sent.vms[i].measures, &next.vms[i].measures);
	}
	for (size_t i = 0; i < sum->cell_count; i++) {
		assert_int_equal(sum->reasons[i].stated_class, sent.reasons[i].stated_class);
		assert_sum(&sum->cells[i].measures, &sent.cells[i].measures, &next.cells[i].measures);
	}
	for (size_t i = 0; i < sum->wait_count; i++)
		assert_true(sum->waits[i].time_ns == sent.waits[i].time_ns + next.waits[i].time_ns);
	assert_same(&sent, (struct summary[]){ every_field_summary(EPOCH_NS, 1, &arena) });
	rollup_free(rollup);
}

static void version_1_gets_no_stop_no_new_kind_and_five_times(void **state)
{
	struct bytes packed =
		request_pack(&(struct request){ REQUEST_LIVE, .summary = sent, .peer_version = 1 }, &arena);
	const Kvmstat__Request *message = wire_unpack(&kvmstat__request__descriptor, packed, &arena);
	struct summary got = unpacked(packed);

	assert_int_equal(message->version, 1);
	assert_int_equal(message->summary->n_vm_times_ns, 5 * sent.vm_count);
	assert_int_equal(got.events, 0x1f);
	assert_int_equal(got.cell_count, sent.cell_count - 2);
	assert_int_equal(got.wait_count + got.slow_sample_count, 0);
	for (size_t i = 0; i < got.reason_count; i++)
		assert_true(got.reasons[i].event <= EVENT_USERSPACE && got.reasons[i].code != CODE_STOPPED);
	for (size_t i = 0; i < got.vm_count; i++)
		for (int id = 0; id < VM_TIME_COUNT; id++)
			assert_true(measures_get(&got.vms[i].measures, id) ==
				    measures_get(&sent.vms[i].measures, id));
	assert_false(measures_have(&got.vms[2].measures, MEASURE_RUNQ_NS));
}

static void version_1_gets_flags_but_not_on_a_halt(void **state)
{
	struct summary flagged = sent, got;
	struct reason *reasons = arena_copy(&arena, sent.reasons, sent.reason_count * sizeof(*reasons));

	reasons[0] = (struct reason){ 1u << 26 | 12, "HLT BUS_LOCK_DETECTED", EVENT_VMEXIT, ISA_VMX };
	reasons[1] = (struct reason){ 1u << 31 | 33, "INVALID_STATE FAILED_VMENTRY", EVENT_VMEXIT, ISA_VMX };
	flagged.reasons = reasons;
	got = unpacked(request_pack(&(struct request){ REQUEST_LIVE, .summary = flagged, .peer_version = 1 },
				    &arena));
	assert_int_equal(got.reasons[0].code, 12);
	assert_string_equal(got.reasons[0].name, "HLT");
	assert_int_equal(got.reasons[1].code, reasons[1].code);
	assert_string_equal(got.reasons[1].name, reasons[1].name);
}

static void measures_of_a_later_release_are_left_out(void **state)
{
	Kvmstat__Summary *message = summary_encode(&sent, &arena);
	Kvmstat__Measures *measures = message->cell_measures;
	size_t own = measures_count(&sent.cells[0].measures);
	uint64_t *values = ARENA_NEW(&arena, uint64_t, measures->n_values + 1);
	struct summary got;

	memcpy(values, measures->values, own * sizeof(*values));
	memcpy(values + own + 1, measures->values + own, (measures->n_values - own) * sizeof(*values));
	measures->values = values;
	measures->measured[0] |= MEASURE_BIT(63);
	assert_int_equal(summary_decode(message, &got, &arena, &err), -EBADMSG);
	measures->n_values++;
	assert_int_equal(summary_decode(message, &got, &arena, &err), 0);
	assert_same(&sent, &got);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_wire_carries_it),
		cmocka_unit_test(the_spool_carries_it),
		cmocka_unit_test(a_copy_outlives_its_source),
		cmocka_unit_test(json_lines_carry_it),
		cmocka_unit_test(a_rollup_adds_every_measure_and_wait),
		cmocka_unit_test(version_1_gets_no_stop_no_new_kind_and_five_times),
		cmocka_unit_test(version_1_gets_flags_but_not_on_a_halt),
		cmocka_unit_test(measures_of_a_later_release_are_left_out),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
