/* test_classes.c: classes of exits, which must mean the same on every vendor. */
#include "tests/unit/unit.h"

#include "common/model/exit_class.h"
#include "common/model/reason.h"
#include "common/model/reason_names.h"

#define ARM64_ABORT CODE_ARM64(CODE_ARM64_TRAP, 0x24)

static struct reason exit_named(const char *name)
{
	struct reason reason = { .event = EVENT_VMEXIT };

	assert_true(reason_parse_x86_name(name, &reason));
	return reason;
}

static void assert_class(enum reason_class class, const char *name)
{
	assert_string_equal(class_names[class], name);
}

static void an_access_has_one_class_as_a_sample_and_in_any_exit(void **state)
{
	static const char *const exits[][3] = {
		[EVENT_IOPORT] = { "IO_INSTRUCTION", "io", "vmgexit" },
		[EVENT_MMIO] = { "EPT_MISCONFIG", "EPT_VIOLATION", "npf" },
		[EVENT_MSR] = { "MSR_READ", "MSR_WRITE", "msr" },
	};
	static const char *const cases[][3] = {
		{ "ioport 0x608:PIN", "clock", "ACPI PM timer" },
		{ "ioport 0xb008:PIN", "clock", "ACPI PM timer" },
		{ "ioport 0x604:POUT", "io", "ACPI PM" },
		{ "ioport 0x70:POUT", "clock", "RTC/CMOS index" },
		{ "ioport 0x71:PIN", "clock", "RTC/CMOS data" },
		{ "ioport 0x40:POUT", "timer", "PIT timer" },
		{ "ioport 0x3f8:POUT", "io", "serial COM1" },
		{ "ioport other", "io", "all past the cap on keys" },
		{ "mmio 0xfed000f0:R", "clock", "HPET" },
		{ "mmio 0xfed00108:W", "timer", "HPET" },
		{ "mmio 0xfed40000:R", "io", "TPM" },
		{ "mmio 0xfee00300:W", "ipi", "APIC ICR (IPI)" },
		{ "mmio 0xfee00380:W", "timer", "APIC timer count" },
		{ "mmio 0xfee000b0:W", "interrupt", "APIC EOI" },
		{ "mmio other", "io", "all past the cap on keys" },
		{ "msr 0x830:W", "ipi", "x2APIC ICR (IPI)" },
		{ "msr 0x838:W", "timer", "x2APIC timer count" },
		{ "msr 0x80b:W", "interrupt", "x2APIC EOI" },
		{ "msr 0x6e0:W", "timer", "TSC deadline timer" },
		{ "msr 0x40000020:R", "clock", "Hyper-V reference time" },
		{ "msr 0x40000071:W", "ipi", "Hyper-V ICR (IPI)" },
		{ "msr 0x400000b1:W", "timer", "Hyper-V timer" },
		{ "msr 0x48:W", "msr", "speculation control" },
		{ "msr other", "msr", "all past the cap on keys" },
	};
	struct arena arena = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct reason access;

		assert_true(reason_parse_device(cases[i][0], &access));
		assert_string_equal(reason_device_name(access.event, access.code, &arena), cases[i][0]);
		assert_class(reason_class(&access), cases[i][1]);
		assert_string_equal(reason_description(&access), cases[i][2]);
		for (size_t j = 0; j < ARRAY_SIZE(exits[0]); j++) {
			struct reason exit = exit_named(exits[access.event][j]);

			assert_class(class_of_access(exit.isa, exit.code, access.event, access.code),
				     cases[i][1]);
		}
	}
	arena_release(&arena);
}

static void only_the_name_of_a_device_is_parsed_as_one(void **state)
{
	static const char *const names[] = {
		"", "msr", "msr ", "0x608:PIN", "msr 0x608:PIN", "vmexit 0x1:R"
	};
	struct reason access;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_false(reason_parse_device(names[i], &access));
}

static void arm64_has_none_of_the_devices_of_x86(void **state)
{
	assert_class(class_of_access(ISA_ARM64, ARM64_ABORT, EVENT_MMIO, CODE_ACCESS(0xfed000f0, 0)), "io");
	assert_class(class_without_mmio(ISA_ARM64, ARM64_ABORT), "memory");
}

static void a_class_is_a_fallback_until_its_source_states_one(void **state)
{
	static const char *const cases[][2] = { { "npf", "memory" },	    { "EPT_VIOLATION", "memory" },
						{ "EPT_MISCONFIG", "io" },  { "io", "io" },
						{ "IO_INSTRUCTION", "io" }, { "msr", "msr" },
						{ "MSR_WRITE", "msr" },	    { "APIC_ACCESS", "interrupt" } };
	struct reason reason;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		reason = exit_named(cases[i][0]);
		assert_class(reason_class(&reason), cases[i][1]);
		assert_true(reason_class_is_fallback(&reason));
		reason.stated_class = reason_class(&reason);
		assert_false(reason_class_is_fallback(&reason));
	}
	reason = exit_named("cpuid");
	assert_false(reason_class_is_fallback(&reason));
}

static void the_instructions_of_a_hypervisor_are_nested(void **state)
{
	static const char *const names[] = {
		"VMLAUNCH", "VMRESUME", "VMREAD", "VMPTRLD", "INVEPT", "INVVPID",
		"vmrun",    "vmload",	"vmsave", "stgi",    "clgi",   "invlpga"
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct reason reason = exit_named(names[i]);

		assert_class(reason_class(&reason), "nested");
	}
}

static void assert_idle_and_work(struct reason reason, bool is_idle, bool is_work)
{
	assert_int_equal(reason_is_idle(&reason), is_idle);
	assert_int_equal(reason_is_work(&reason), is_work);
}

static void spinning_is_work_but_no_latency(void **state)
{
	assert_idle_and_work(exit_named("PAUSE_INSTRUCTION"), true, true);
	assert_idle_and_work(exit_named("pause"), true, true);
	assert_idle_and_work(exit_named("HLT"), true, false);
	assert_idle_and_work(exit_named("idle-halt"), true, false);
	assert_idle_and_work(exit_named("CPUID"), false, true);
	assert_idle_and_work((struct reason){ .code = CODE_STOPPED }, true, false);
	assert_idle_and_work((struct reason){ .event = EVENT_WAKEUP }, false, true);
}

static void what_a_source_saw_decides_whether_a_halt_is_idle(void **state)
{
	struct reason for_a_page = exit_named("hlt"), xen_poll = exit_named("VMCALL");

	for_a_page.stated_class = CLASS_MEMORY;
	assert_idle_and_work(for_a_page, false, true);
	xen_poll.stated_class = CLASS_IDLE;
	assert_idle_and_work(xen_poll, true, false);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_access_has_one_class_as_a_sample_and_in_any_exit),
		cmocka_unit_test(only_the_name_of_a_device_is_parsed_as_one),
		cmocka_unit_test(arm64_has_none_of_the_devices_of_x86),
		cmocka_unit_test(a_class_is_a_fallback_until_its_source_states_one),
		cmocka_unit_test(the_instructions_of_a_hypervisor_are_nested),
		cmocka_unit_test(spinning_is_work_but_no_latency),
		cmocka_unit_test(what_a_source_saw_decides_whether_a_halt_is_idle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
