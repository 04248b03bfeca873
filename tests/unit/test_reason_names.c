/* test_reason_names.c: the built-in names of reasons, against the kernel's headers and in both directions. */
#include "tests/unit/unit.h"

#ifdef __x86_64__
#include <asm/kvm.h>
#include <asm/svm.h>
#include <asm/vmx.h>
#endif

#include "common/model/reason_names.h"

static struct arena arena;

static const char *name_of(enum event_kind event, enum isa isa, uint64_t code)
{
	return reason_name(&(struct reason){ code, NULL, event, isa }, NULL, &arena);
}

static void assert_parses(const char *name, enum isa isa, uint32_t code)
{
	struct reason reason;

	assert_true(reason_parse_x86_name(name, &reason));
	assert_int_equal(reason.isa, isa);
	assert_int_equal(reason.code, code);
}

static void reasons_have_names_without_tracefs(void **state)
{
	assert_string_equal(name_of(EVENT_USERSPACE, ISA_NONE, 10), "KVM_EXIT_INTR");
	assert_string_equal(name_of(EVENT_VMEXIT, ISA_ARM64, 0), "IRQ");
	assert_string_equal(name_of(EVENT_VMEXIT, ISA_ARM64, 0x201), "WFx");
	assert_string_equal(name_of(EVENT_VMEXIT, ISA_SVM, 0x3ff), "1023");
	assert_string_equal(name_of(EVENT_VMEXIT, ISA_NONE, 10), "10");
	assert_string_equal(name_of(EVENT_IOPORT, ISA_NONE, CODE_ACCESS(0x70, 1)), "0x70:POUT");
}

#ifdef __x86_64__
static void they_agree_with_the_headers_of_linux(void **state)
{
	static const struct {
		int64_t code;
		const char *name;
	} vmx[] = { VMX_EXIT_REASONS }, svm[] = { SVM_EXIT_REASONS };

	for (size_t i = 0; i < ARRAY_SIZE(vmx); i++) {
		assert_string_equal(name_of(EVENT_VMEXIT, ISA_VMX, vmx[i].code), vmx[i].name);
		assert_parses(vmx[i].name, ISA_VMX, vmx[i].code);
	}
	for (size_t i = 0; i < ARRAY_SIZE(svm); i++) {
		/* These are requests of an encrypted guest, which kvm_exit never shows. */
		if (!strncmp(svm[i].name, "vmgexit_", strlen("vmgexit_")))
			continue;
		assert_string_equal(name_of(EVENT_VMEXIT, ISA_SVM, (uint32_t)svm[i].code), svm[i].name);
		assert_parses(svm[i].name, ISA_SVM, svm[i].code);
	}
}
#endif

static void old_names_and_the_plugins_are_understood(void **state)
{
	struct reason reason;

	assert_parses("PENDING_INTERRUPT", ISA_VMX, 7);
	assert_parses("EXIT_IOIO", ISA_SVM, 0x7b);
	assert_parses("EXIT_EXCP_PF", ISA_SVM, 0x4e);
	assert_parses("EXIT_HLT", ISA_SVM, 0x78);
	assert_parses("EXIT_TR_WRITE", ISA_SVM, 0x6d);
	assert_parses("HLT", ISA_VMX, 12);
	assert_parses("hlt", ISA_SVM, 0x78);
	assert_false(reason_parse_x86_name("HLT please", &reason));
	assert_false(reason_parse_x86_name("", &reason));
}

static void every_flag_shows_in_the_name_and_leaves_the_class(void **state)
{
	for (int bit = 16; bit < 32; bit++) {
		struct reason halt = { 1u << bit | 12, NULL, EVENT_VMEXIT, ISA_VMX }, basic;

		halt.name = reason_name(&halt, NULL, &arena);
		assert_parses(halt.name, ISA_VMX, halt.code);
		assert_true(reason_is_idle(&halt));
		basic = reason_without_flags(&halt, &arena);
		assert_int_equal(basic.code, 12);
		assert_string_equal(basic.name, "HLT");
	}
	assert_string_equal(name_of(EVENT_VMEXIT, ISA_VMX, 0x84010021),
			    "INVALID_STATE FAILED_VMENTRY BUS_LOCK_DETECTED 0x10000");
	assert_int_equal(reason_basic_name_length(&(struct reason){ 0x4e, "PF excp", EVENT_VMEXIT, ISA_SVM }),
			 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reasons_have_names_without_tracefs),
#ifdef __x86_64__
		cmocka_unit_test(they_agree_with_the_headers_of_linux),
#endif
		cmocka_unit_test(old_names_and_the_plugins_are_understood),
		cmocka_unit_test(every_flag_shows_in_the_name_and_leaves_the_class),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	arena_release(&arena);
	return failed;
}
