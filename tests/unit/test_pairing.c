/* test_pairing.c: which access and which trip to user space belong to which exit, when events are missing. */
#include "tests/unit/unit.h"

#include <stdio.h>

#include "agent/core/pairing.h"
#include "common/model/unpaired.h"

#define OTHER_EXIT 30

/*
 * Plays a script, one letter a nanosecond, and returns the samples as text. x is an exit, s the MSR exit of
 * SVM, e an entry, u a return to user space and p a port access; a digit is an access to that MSR. A sample
 * is its letter and duration, and ! is an unpaired exit.
 */
static const char *play(const char *script)
{
	static char text[256];
	FILE *out = fmemopen(text, sizeof(text), "w");
	struct pairing state = { 0 };
	unsigned long long now_ns = 0, duration_ns;

	text[0] = '\0';
	for (const char *at = script; *at; at++) {
		now_ns++;
		if (*at == 'x' || *at == 's') {
			if (pairing_exit(&state, now_ns, *at == 's' ? PAIRING_SVM_MSR_EXIT : OTHER_EXIT))
				fputs("! ", out);
		} else if (*at == 'u') {
			pairing_userspace_exit(&state, now_ns, 2);
		} else if (*at != 'e') {
			pairing_access(&state, *at == 'p' ? EVENT_IOPORT : EVENT_MSR, *at);
		} else {
			if (pairing_userspace_return(&state, now_ns, &duration_ns))
				fprintf(out, "u%llu ", duration_ns);
			unsigned kinds = pairing_entry(&state, now_ns, &duration_ns);

			if (kinds == PAIRING_UNPAIRED)
				fputs("! ", out);
			if (kinds & 1u << EVENT_VMEXIT)
				fprintf(out, "x%llu ", duration_ns);
			if (kinds & 1u << EVENT_IOPORT)
				fputs("p ", out);
			if (kinds & 1u << EVENT_MSR)
				fprintf(out, "msr%c ", (char)state.access[EVENT_MSR - EVENT_IOPORT]);
		}
	}
	fclose(out);
	return text;
}

static void the_fast_path_of_vmx_passes_nothing_to_the_next_exit(void **state)
{
	assert_string_equal(play("ex1xpue"), "! u1 x3 p ");
	assert_string_equal(play("ex1x2x3e"), "! ! x2 msr3 ");
	assert_string_equal(play("ex1se"), "! x1 ");
}

static void the_fast_path_of_svm_keeps_the_access_before_its_exit(void **state)
{
	assert_string_equal(play("e1se"), "x1 msr1 ");
	assert_string_equal(play("e1sexe"), "x1 msr1 x1 ");
	assert_string_equal(play("e12se"), "x1 msr2 ");
}

static void what_an_unseen_exit_leaves_is_dropped(void **state)
{
	assert_string_equal(play("1xe"), "x1 ");
	assert_string_equal(play("epxe"), "x1 ");
	assert_string_equal(play("epse"), "x1 ");
	assert_string_equal(play("e1s2e"), "x2 msr2 ");
	assert_string_equal(play("e1ese"), "! x1 ");
	assert_string_equal(play("euxe"), "x1 ");
	assert_string_equal(play("exuxe"), "! x1 ");
}

static void the_first_access_after_an_exit_names_it(void **state)
{
	assert_string_equal(play("ex12e"), "x3 msr1 ");
	assert_string_equal(play("e1s23e"), "x3 msr2 ");
}

static void only_the_first_entry_may_lack_an_exit(void **state)
{
	assert_string_equal(play("e"), "");
	assert_string_equal(play("pue"), "u1 ");
	assert_string_equal(play("exeee"), "x1 ! ! ");
}

static struct unpaired_tally tally_of(uint64_t paired, uint64_t unpaired, unsigned vcpus)
{
	const struct reason reasons[] = { { .event = EVENT_VMEXIT }, { .event = EVENT_MSR } };
	const struct cell cells[] = { { .moments.count = paired, .reason = 0 },
				      { .moments.count = paired / 2, .reason = 1 } };
	const struct vm vm = { .measures = { MEASURE_BIT(MEASURE_PRESENT_NS) | MEASURE_BIT(MEASURE_VCPU_NS),
					     (u128[]){ 1000, 1000 * vcpus } } };
	struct unpaired_tally tally = { 0 };

	unpaired_add(&tally, &(struct summary){ .unpaired = unpaired,
						.reasons = reasons,
						.reason_count = 2,
						.cells = cells,
						.cell_count = 2,
						.vms = &vm,
						.vm_count = 1 });
	return tally;
}

static bool is_high(uint64_t paired, uint64_t unpaired, unsigned vcpus)
{
	struct unpaired_tally tally = tally_of(paired, unpaired, vcpus);

	return unpaired_is_high(&tally);
}

static void a_high_share_takes_more_than_a_few_unpaired_exits(void **state)
{
	struct unpaired_tally half = tally_of(200, 200, 1);

	assert_near(unpaired_share(&half), 0.5, 1e-9);
	assert_true(is_high(200, 200, 1));
	assert_true(is_high(0, 200, 1));
	assert_true(is_high(9800, 200, 1));
	assert_false(is_high(99800, 200, 1));
	assert_false(is_high(3, 7, 1));
	assert_false(is_high(1000, 256, 128));
	assert_true(is_high(1000, 300, 128));
	assert_false(is_high(0, 0, 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_fast_path_of_vmx_passes_nothing_to_the_next_exit),
		cmocka_unit_test(the_fast_path_of_svm_keeps_the_access_before_its_exit),
		cmocka_unit_test(what_an_unseen_exit_leaves_is_dropped),
		cmocka_unit_test(the_first_access_after_an_exit_names_it),
		cmocka_unit_test(only_the_first_entry_may_lack_an_exit),
		cmocka_unit_test(a_high_share_takes_more_than_a_few_unpaired_exits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
