/* test_vcpu_numbers.c: from KVM's id of a vCPU to the number that its VMM uses. */
#include "tests/unit/unit.h"

#include <stdio.h>

#include "agent/proc/vcpu_numbering.h"

#define NO_PROCESS 0

/* The words of `text` are separated by spaces. */
static struct vcpu_numbering numbering_of(const char *text)
{
	struct arena arena = { 0 };
	char *words = arena_strdup(&arena, text), *end = words + strlen(words);
	struct vcpu_numbering numbering;

	for (char *at = words; at < end; at++)
		*at = *at == ' ' ? '\0' : *at;
	vcpu_numbering_init(&numbering, NO_PROCESS, &(struct command_line){ words, end, &arena });
	arena_release(&arena);
	return numbering;
}

static int32_t number(const char *command_line, int32_t id, uint32_t index_plus_one)
{
	struct vcpu_numbering numbering = numbering_of(command_line);
	int32_t found = vcpu_numbering_find(&numbering, &(struct thread_id){ 1, 1, id, index_plus_one });

	vcpu_numbering_release(&numbering);
	return found;
}

static unsigned bits_for(unsigned count)
{
	return count > 1 ? 32 - __builtin_clz(count - 1) : 0;
}

static void every_topology_gives_its_vcpus_in_order(void **state)
{
	uint64_t seed = 1;

	for (int round = 0; round < 200; round++) {
		unsigned threads = 1 + random_below(&seed, 3), cores = 1 + random_below(&seed, 14);
		unsigned dies = 1 + random_below(&seed, 3), sockets = 1 + random_below(&seed, 3);
		unsigned count = threads * cores * dies * sockets;
		char line[100];

		snprintf(line, sizeof(line), "qemu -smp %u,sockets=%u,dies=%u,cores=%u,threads=%u", count,
			 sockets, dies, cores, threads);
		for (unsigned i = 0; i < count; i++) {
			unsigned id = i / threads / cores / dies;

			id = id << bits_for(dies) | i / threads / cores % dies;
			id = id << bits_for(cores) | i / threads % cores;
			id = id << bits_for(threads) | i % threads;
			assert_int_equal(number(line, id, 0), i);
		}
	}
}

static void omitted_counts_are_worked_out_as_qemu_does(void **state)
{
	assert_int_equal(number("qemu -smp 6", 5, 0), 5);
	assert_int_equal(number("qemu -smp 6,sockets=2", 4, 0), 3);
	assert_int_equal(number("qemu -smp cpus=6,cores=3", 6, 0), 5);
	assert_int_equal(number("qemu -smp sockets=2 -smp cores=3", 4, 0), 3);
	assert_int_equal(number("qemu -smp 1,sockets=2,maxcpus=6", 5, 2), 4);
	assert_int_equal(number("qemu -smp 12,sockets=2,cores=3", 8, 0), 6);
	assert_int_equal(number("qemu -smp 12,threads=3", 14, 0), 11);
}

static void an_id_outside_the_topology_has_no_number(void **state)
{
	assert_int_equal(number("qemu -smp 6,sockets=2", 3, 0), VCPU_NONE);
	assert_int_equal(number("qemu -smp 6,sockets=2", VCPU_NONE, 0), VCPU_NONE);
	assert_int_equal(number("qemu -smp x,sockets=99999999999,cores=-1", 2, 0), 2);
}

static void the_order_of_creation_counts_only_for_qemu(void **state)
{
	assert_int_equal(number("/usr/bin/qemu-system-x86_64 -readconfig c", 4, 4), 3);
	assert_int_equal(number("/usr/bin/qemu-system-x86_64 -readconfig c", 4, 0), 4);
	assert_int_equal(number("my-vmm", 0, 2), 0);
}

static void a_vm_keeps_to_one_source(void **state)
{
	struct vcpu_numbering numbering = numbering_of("qemu");

	assert_int_equal(vcpu_numbering_find(&numbering, &(struct thread_id){ 1, 1, 5, 5 }), 4);
	assert_int_equal(vcpu_numbering_find(&numbering, &(struct thread_id){ 2, 1, 4, 0 }), VCPU_NONE);
	vcpu_numbering_release(&numbering);
}

/* Thread 5 is called "CPU 4/KVM", and the others have no name. */
static void identify(struct vm_directory *directory, const struct thread_id *thread, struct vm *vm,
		     int32_t *vcpu)
{
	vm->pid = thread->pid;
	if (thread->tid == 5)
		*vcpu = 4;
}

static void an_id_gives_way_to_a_name_of_the_same_number(void **state)
{
	struct window *win =
		window_new(&(struct window_config){ .directory = &(struct vm_directory){ identify } });
	const struct thread_id named = { 5, 1, 5 }, unnamed = { 4, 1, 4 };

	for (int order = 0; order < 3; order++) {
		struct window_thread *early = order == 0 ? window_add_thread(win, &unnamed) : NULL;
		struct window_thread *winner =
			window_add_thread(win, order == 2 ? &(struct thread_id){ 5, 1, VCPU_NONE } : &named);
		struct window_thread *loser = early ?: window_add_thread(win, &unnamed);

		window_learn_vcpu(win, winner, &named);
		assert_int_equal(winner->vcpu, 4);
		assert_int_equal(loser->vcpu, VCPU_NONE);
		assert_int_equal(window_add_thread(win, &(struct thread_id){ 9, 2, 4 })->vcpu, 4);
		window_close(win, 0, 1, 1);
	}
	window_free(win);
}

static void a_vcpu_may_move_from_thread_to_thread(void **state)
{
	struct window *win =
		window_new(&(struct window_config){ .directory = &(struct vm_directory){ identify } });
	const struct window_thread *first = window_add_thread(win, &(struct thread_id){ 1, 1, 0 });

	assert_int_equal(window_add_thread(win, &(struct thread_id){ 2, 1, 0 })->vcpu, 0);
	assert_int_equal(first->vcpu, 0);
	window_free(win);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_topology_gives_its_vcpus_in_order),
		cmocka_unit_test(omitted_counts_are_worked_out_as_qemu_does),
		cmocka_unit_test(an_id_outside_the_topology_has_no_number),
		cmocka_unit_test(the_order_of_creation_counts_only_for_qemu),
		cmocka_unit_test(a_vm_keeps_to_one_source),
		cmocka_unit_test(an_id_gives_way_to_a_name_of_the_same_number),
		cmocka_unit_test(a_vcpu_may_move_from_thread_to_thread),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
