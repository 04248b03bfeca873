/* test_trace.c: the format files of kernels that no recording has, and the merge as a live engine uses it. */
#include "tests/unit/unit.h"

#include <stdio.h>

#include "agent/trace/decode.h"
#include "agent/trace/merge.h"

#define COMMON                                                                          \
	"format:\n\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n" \
	"\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
#define FIELD(name, offset) "\tfield:unsigned int " name ";\toffset:" #offset ";\tsize:4;\tsigned:0;\n"
#define PAGE_HEADER \
	"\tfield: local_t commit;\toffset:8;\tsize:8;\n\tfield: char data;\toffset:16;\tsize:4080;\n"
#define ENTRY_ID 5

static struct trace_formats *formats_of(const char *text)
{
	struct trace_formats *formats = trace_formats_new(HOST_IS_BIG_ENDIAN);
	struct error err;

	assert_int_equal(trace_formats_add(formats, "kvm", text, strlen(text), &err), 0);
	assert_int_equal(trace_formats_add_page_header(formats, PAGE_HEADER, strlen(PAGE_HEADER), &err), 0);
	return formats;
}

static const char *name_of(const struct trace_formats *formats, enum isa isa, uint64_t code)
{
	const struct reason_names *names = trace_formats_names(formats);

	return names->lookup(names, EVENT_VMEXIT, isa, code) ?: "(none)";
}

static void x86_keys_are_c_expressions_and_fields_may_move_or_lack(void **state)
{
	struct trace_formats *formats = formats_of(
		"name: kvm_exit\nID: 9\n" COMMON "\tfield:unsigned int isa;\toffset:8;\tsize:4;\tsigned:0;\n"
		"\tfield:char insn[15];\toffset:16;\tsize:15;\n"
		"\tfield:unsigned int exit_reason;\toffset:12;\tsize:4;\tsigned:0;\n"
		"\nprint fmt: \"%s\", (REC->isa == 1) ? "
		"__print_symbolic(REC->exit_reason, { 12, \"HLT\" }, { AN_ENUM, \"X\" }, "
		"{ 84, \"MSR_READ_IMM\" }) : "
		"__print_symbolic_u64(REC->exit_reason, { 0x040 + 14, \"PF excp\" }, "
		"{ 0x80000001ull, \"mmio\" }, { -1ull, \"invalid\" }), "
		"__print_flags(REC->exit_reason, \" \", { 7, \"FLAG\" })\n");
	const struct {
		uint16_t id, flags;
		uint32_t tid, isa, reason;
	} record = { 9, 0, 77, ISA_VMX, 1u << 31 | 84 };
	struct event event = { 0 };

	assert_string_equal(name_of(formats, ISA_VMX, 84), "MSR_READ_IMM");
	assert_string_equal(name_of(formats, ISA_SVM, 0x4e), "PF excp");
	assert_string_equal(name_of(formats, ISA_SVM, 0x80000001), "mmio");
	assert_string_equal(name_of(formats, ISA_SVM, 0xffffffff), "invalid");
	assert_string_equal(name_of(formats, ISA_SVM, 7), "(none)");
	assert_string_equal(name_of(formats, ISA_VMX, 0), "(none)");
	assert_int_equal(trace_decode(trace_formats_layout(formats), false, (const uint8_t *)&record,
				      sizeof(record), &event),
			 DECODED_EVENT);
	assert_true(event.code == (1u << 31 | 84) && event.tid == 77 && event.vcpu == VCPU_NONE);
	assert_int_equal(trace_decode(trace_formats_layout(formats), false, (const uint8_t *)&record,
				      sizeof(record) - 1, &event),
			 DECODED_DAMAGE);
	trace_formats_free(formats);
}

static void arm64_exceptions_and_trap_classes_do_not_mix(void **state)
{
	struct trace_formats *formats = formats_of(
		"name: kvm_exit\nID: 9\n" COMMON "\tfield:unsigned int ret;\toffset:8;\tsize:4;\tsigned:0;\n"
		"\tfield:unsigned int esr_ec;\toffset:12;\tsize:4;\tsigned:0;\n"
		"\nprint fmt: \"%s\", "
		"__print_symbolic(REC->ret, {0, \"IRQ\" }, {1, \"SERROR\" }, {2, \"TRAP\" }), "
		"__print_symbolic(REC->esr_ec, { (((0x00UL))), \"UNKNOWN\" }, "
		"{ ((((0x01UL)))), \"WFx\" })\n");

	assert_int_equal(trace_formats_isa(formats), ISA_ARM64);
	assert_string_equal(name_of(formats, ISA_ARM64, CODE_ARM64(1, 0)), "SERROR");
	assert_string_equal(name_of(formats, ISA_ARM64, CODE_ARM64(CODE_ARM64_TRAP, 0)), "UNKNOWN");
	assert_string_equal(name_of(formats, ISA_ARM64, CODE_ARM64(CODE_ARM64_TRAP, 1)), "WFx");
	trace_formats_free(formats);
}

static void another_architecture_is_refused(void **state)
{
	const char text[] = "name: kvm_exit\nID: 9\n" COMMON FIELD("scause", 8) "\nprint fmt: \"\"\n";
	struct trace_formats *formats = trace_formats_new(false);
	struct error err;

	assert_int_equal(trace_formats_add(formats, "kvm", text, strlen(text), &err), -ENOTSUP);
	assert_contains(err.message, "x86 and arm64");
	trace_formats_free(formats);
}

/* A CPU that has logged an entry every `step_ns` up to `*now_ns`, and hands each out on a page of its own. */
struct ticking_cpu {
	struct page_supply supply;
	const uint64_t *now_ns;
	uint64_t step_ns, next_ns, missed;
	struct {
		uint64_t time_ns, commit;
		uint32_t header;
		uint16_t id, flags;
		uint32_t tid, vcpu;
		uint64_t missed;
	} page;
};

static int next_page(struct page_supply *supply, const void **page, struct error *err)
{
	struct ticking_cpu *cpu = CONTAINER_OF(supply, struct ticking_cpu, supply);

	if (cpu->next_ns > *cpu->now_ns)
		return 0;
	cpu->next_ns += cpu->missed * cpu->step_ns;
	cpu->page =
		(__typeof__(cpu->page)){ cpu->next_ns, 16 | (cpu->missed ? 3u << 30 : 0),
					 HOST_IS_BIG_ENDIAN ? 3 << 27 : 3, ENTRY_ID, .missed = cpu->missed };
	cpu->next_ns += cpu->step_ns;
	cpu->missed = 0;
	*page = &cpu->page;
	return sizeof(cpu->page);
}

static void a_watermark_keeps_the_order_while_cpus_run_dry_join_and_overflow(void **state)
{
	struct trace_formats *formats =
		formats_of("name: kvm_entry\nID: 5\n" COMMON FIELD("vcpu_id", 8) "\nprint fmt: \"\"\n");
	struct page_merge *merge = page_merge_new(formats);
	uint64_t now_ns = 0, last_ns = 0, seed = 1, seen = 0, expected = 0;
	struct ticking_cpu cpus[9];
	size_t cpu_count = 0;

	for (int round = 0; round < 900; round++) {
		struct event events[7];
		struct error err;
		int count;

		if (round % 100 == 0) {
			cpus[cpu_count] =
				(struct ticking_cpu){ { next_page }, &now_ns, 1u << cpu_count, now_ns };
			expected += (90000 - now_ns - 1) / cpus[cpu_count].step_ns + 1;
			page_merge_add(merge, &cpus[cpu_count++].supply);
		}
		if (round < 850)
			cpus[random_below(&seed, cpu_count)].missed = random_below(&seed, 3);
		now_ns += 100;
		while ((count = page_merge_read(merge, now_ns, events, ARRAY_SIZE(events), &err)) > 0) {
			for (int i = 0; i < count; last_ns = events[i++].time_ns) {
				assert_in_range(events[i].time_ns, last_ns, now_ns - 1);
				assert_true(events[i].type == TRACE_ENTRY ||
					    events[i].lost_until_ns > events[i].time_ns);
				seen += events[i].type == TRACE_LOST ? events[i].lost_count : 1;
			}
		}
		assert_int_equal(count, 0);
	}
	assert_int_equal(seen, expected);
	page_merge_free(merge);
	trace_formats_free(formats);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(x86_keys_are_c_expressions_and_fields_may_move_or_lack),
		cmocka_unit_test(arm64_exceptions_and_trap_classes_do_not_mix),
		cmocka_unit_test(another_architecture_is_refused),
		cmocka_unit_test(a_watermark_keeps_the_order_while_cpus_run_dry_join_and_overflow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
