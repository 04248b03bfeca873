/* test_selection.c: what lists, negations and labels select, also after a selection is written out. */
#include "tests/unit/unit.h"

#include "common/base/text.h"
#include "common/report/selection.h"

#define UUID "6f1c0e2a-9b7d-4c3e-8a55-0d2f4b6c8e1a"

static int set_up(void **state)
{
	*state = options_new((const struct option_group *[]){ &selection_options, NULL });
	return 0;
}

static int tear_down(void **state)
{
	options_free(*state);
	return 0;
}

/* Replaces the fixture's selection with one of this option. */
static const struct selection *with(void **state, const char *option, const char *text)
{
	struct error err;

	tear_down(state);
	set_up(state);
	assert_ok(options_set(*state, option, text, &err));
	return options_values(*state, &selection_options);
}

static void lists_and_negations_choose_hosts(void **state)
{
	static const char *const hosts[] = { "a", "b", "a,b", "hv1", "hv2", "hv3", "!a", "x[1]", "d\\e" };
	static const char *const cases[][2] = {
		{ "a", "a" },
		{ "a,b", "a b a,b" },
		{ "a , hv1,,", "a hv1" },
		{ "a\\,b", "a,b" },
		{ "hv[1,3]", "hv1 hv3" },
		{ "hv[!1],b", "b hv2 hv3" },
		{ "hv*,!hv2", "hv1 hv3" },
		{ "!hv*,!*a*", "b x[1] d\\e" },
		{ "\\!a", "!a" },
		{ "x[1],d\\e", "x[1] d\\e" },
		{ "a,!a", "" },
		{ "A", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct selection *selection = with(state, "host", cases[i][0]);
		struct strings chosen = { 0 };

		for (size_t j = 0; j < ARRAY_SIZE(hosts); j++)
			if (selection_has_host_name(selection, hosts[j]))
				strings_add(&chosen, hosts[j], options_arena(*state));
		assert_string_equal(text_join(options_arena(*state), &chosen, " "), cases[i][1]);
	}
}

static void a_missing_label_matches_only_the_empty_value(void **state)
{
	struct label web[] = { { "rack", "b1" }, { "tier", "web" } }, db[] = { { "tier", "db" } };
	const struct labels hosts[] = { { web, 2 }, { db, 1 }, { 0 } };
	static const char *const cases[][2] = {
		{ "tier=*", "yyn" },
		{ "tier=", "nny" },
		{ "tier!=", "yyn" },
		{ "tier!=*", "nny" },
		{ "tier!=db", "yny" },
		{ "!tier=db", "yny" },
		{ "tier=*,!db", "ynn" },
		{ "tier=web,db", "yyn" },
		{ "tier!=web,db", "nny" },
		{ "tier=*,rack=b1", "ynn" },
		{ "tier=*, rack!=b1", "nyn" },
		{ "tier = db", "nyn" },
		{ "rack=,tier=web,db", "nyn" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct selection *selection = with(state, "label", cases[i][0]);
		char chosen[4] = "";

		for (size_t j = 0; j < ARRAY_SIZE(hosts); j++)
			chosen[j] = selection_has_host(selection, "prod", "hv1", &hosts[j]) ? 'y' : 'n';
		if (strcmp(chosen, cases[i][1]))
			fail_msg("%s selects %s", cases[i][0], chosen);
	}
}

static void a_vm_is_found_by_its_name_its_id_or_both(void **state)
{
	const struct vm web = { "web", UUID }, named_by_uuid = { UUID, "" };
	static const char *const found[] = { "web",   UUID,	     "6F1C0E2A-9B7D-4C3E-8A55-0D2F4B6C8E1A",
					     "6F1C*", ("web@" UUID), "!db" };
	static const char *const missed[] = {
		"WEB", ("db@" UUID), "web@1", "!web", "web,!6F1C*", "web?*,x@y"
	};

	for (size_t i = 0; i < ARRAY_SIZE(found); i++)
		assert_true(selection_has_vm(with(state, "vm", found[i]), &web));
	for (size_t i = 0; i < ARRAY_SIZE(missed); i++)
		assert_false(selection_has_vm(with(state, "vm", missed[i]), &web));
	assert_true(selection_has_vm(with(state, "vm", found[2]), &named_by_uuid));
}

static void a_proxmox_vm_is_found_by_its_number(void **state)
{
	const struct vm web = { "web", UUID, .labels = { &(struct label){ VM_LABEL_PROXMOX_ID, "100" }, 1 } };

	assert_true(selection_has_vm(with(state, "vm", "100"), &web));
	assert_false(selection_has_vm(with(state, "vm", "101"), &web));
	assert_false(selection_has_vm(with(state, "vm", "web,!100"), &web));
}

static void a_reason_is_found_with_its_flags_or_without(void **state)
{
	const struct reason flagged = { .isa = ISA_VMX,
					.code = 48 | 1 << 26,
					.name = "EPT_VIOLATION BUS_LOCK_DETECTED" };

	assert_true(selection_has_reason(with(state, "ev-name", "ept_violation"), &flagged));
	assert_true(selection_has_reason(with(state, "ev-name", flagged.name), &flagged));
	assert_false(selection_has_reason(with(state, "ev-name", "!EPT_VIOLATION"), &flagged));
	assert_false(selection_has_reason(with(state, "ev-name", "EPT_VIOLATION,!*BUS_LOCK*"), &flagged));
}

static void vcpus_take_ranges_and_negations(void **state)
{
	const struct selection *selection = with(state, "vcpu", "0,2-5,!3");

	for (int vcpu = -1; vcpu < 8; vcpu++)
		assert_int_equal(selection_has_vcpu(selection, vcpu),
				 vcpu == 0 || vcpu == 2 || vcpu == 4 || vcpu == 5);
	assert_false(selection_has_vcpu(with(state, "vcpu", "!0"), VCPU_NONE));
}

static void only_a_pattern_that_asks_for_something_names_it(void **state)
{
	assert_true(selection_narrows(with(state, "ev-name", "!HLT"), SELECT_VMS | SELECT_REASONS));
	assert_false(selection_names(with(state, "ev-name", "!HLT"), SELECT_REASONS));
	assert_false(selection_names(with(state, "label", "tier!=db"), SELECT_LABELS));
	assert_true(selection_names_one(with(state, "host", "a\\,\\*"), SELECT_HOSTS));
	assert_false(selection_names_one(with(state, "host", "a,b"), SELECT_HOSTS));
	assert_false(selection_names_one(with(state, "host", "a*"), SELECT_HOSTS));
}

static void what_is_empty_or_ambiguous_is_refused(void **state)
{
	static const char *const cases[][3] = {
		{ "host", "!a,b", "could leave out 'b' too" },
		{ "host", ",", "empty" },
		{ "vm", "a,!", "needs the name" },
		{ "vcpu", "!0,1", "could leave out" },
		{ "vcpu", "3-1", "range" },
		{ "label", "tier", "'tier=*' selects" },
		{ "label", "!=a", "not KEY=VALUE" },
		{ "label", "tier!=!a", "twice" },
		{ "label", "!tier!=a", "twice" },
	};
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(options_set(*state, cases[i][0], cases[i][1], &err), -EUSAGE);
		assert_contains(err.message, cases[i][2]);
	}
}

static const char *random_name(uint64_t *seed, struct arena *arena)
{
	static const char alphabet[] = "ab,!*?[]\\ -='";
	char *name = arena_zero(arena, 5);

	for (size_t i = 1 + random_below(seed, 4); i--;)
		name[i] = alphabet[random_below(seed, sizeof(alphabet) - 1)];
	return name;
}

/* As top's drill-down, a link or an alert's command does: by way of the options. */
static void a_literal_selects_its_name_and_no_other(void **state)
{
	struct arena arena = { 0 };
	uint64_t seed = 1;

	for (int round = 0; round < 5000; round++, arena_reset(&arena)) {
		const char *name = random_name(&seed, &arena), *literal = selection_literal(name, &arena);
		bool by_label = round % 2;
		struct selection made = { 0 };
		const struct selection *read;
		const struct setting *settings;
		size_t count;

		*(by_label ? &made.labels : &made.hosts) =
			strings_of(arena_printf(&arena, "%s%s", by_label ? "k=" : "", literal), &arena);
		settings = selection_settings(&made, SELECT_ALL_PARTS, &count, &arena);
		assert_int_equal(count, 1);
		read = with(state, settings->def->name, settings->text);
		assert_true(selection_same_machines(read, &made));
		for (int i = 0; i < 100; i++) {
			const char *other = i == 0 ? name : i == 1 ? literal : random_name(&seed, &arena);
			const struct labels labels = { &(struct label){ "k", other }, 1 };

			if (selection_has_host(read, "prod", other, &labels) != !strcmp(other, name))
				fail_msg("'%s' is wrong about '%s'", literal, other);
		}
	}
	arena_release(&arena);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(lists_and_negations_choose_hosts),
		TEST(a_missing_label_matches_only_the_empty_value),
		TEST(a_vm_is_found_by_its_name_its_id_or_both),
		TEST(a_proxmox_vm_is_found_by_its_number),
		TEST(a_reason_is_found_with_its_flags_or_without),
		TEST(vcpus_take_ranges_and_negations),
		TEST(only_a_pattern_that_asks_for_something_names_it),
		TEST(what_is_empty_or_ambiguous_is_refused),
		TEST(a_literal_selects_its_name_and_no_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
