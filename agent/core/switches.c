/* switches.c: the holders of each CPU, and the absences of each thread. */
#include "agent/core/switches.h"

#include <stdlib.h>
#include <string.h>

/* Above any host's. A switch on a later CPU has no holders. */
#define MAX_CPUS 8192

struct cpu_holders {
	struct holders holders;
	uint32_t tid; /* of the latest, whose process and name a trace tells only as it leaves */
};

void absences_clear(struct absences *absences)
{
	absences->holders.count = 0;
	absences->chief = (struct chief_holder){ 0 };
	absences->asleep_in_kvm_ns = absences->asleep_in_vmm_ns = absences->returned_ns = 0;
}

void absences_free(struct absences *absences)
{
	if (absences)
		free(absences->holders.items);
	free(absences);
}

void switches_release(struct switches *switches)
{
	for (size_t i = 0; i < switches->cpus.count; i++)
		free(switches->cpus.items[i]);
	free(switches->cpus.items);
}

static struct cpu_holders *find_cpu(struct switches *switches, const struct event *event)
{
	struct cpu_holders **cpu;

	if (event->cpu >= MAX_CPUS)
		return NULL;
	while (switches->cpus.count <= event->cpu)
		*VECTOR_PUSH(&switches->cpus) = NULL;
	cpu = &switches->cpus.items[event->cpu];
	if (!*cpu) {
		*cpu = xcalloc(1, sizeof(**cpu));
		(*cpu)->tid = event->tid;
	}
	return *cpu;
}

void switches_note_leaving(struct switches *switches, const struct event *event)
{
	struct cpu_holders *cpu = find_cpu(switches, event);
	struct holder *holder;

	switches->has_switches = true;
	/* If another task came than now leaves, switches are missing, and the holder stays unknown. */
	if (!cpu || cpu->tid != event->tid || !event->tid)
		return;
	holder = &cpu->holders.ring[cpu->holders.head % HOLDER_COUNT];
	holder->pid = event->pid ?: event->tid;
	if (event->task_name < keymap_count(switches->task_names))
		memcpy(holder->name.text, keymap_key(switches->task_names, event->task_name),
		       MIN(keymap_key_bytes(switches->task_names, event->task_name), HOLDER_NAME_BYTES - 1));
}

void switches_note_coming(struct switches *switches, const struct event *event)
{
	struct cpu_holders *cpu = find_cpu(switches, event);

	if (!cpu)
		return;
	*holders_add(&cpu->holders) = (struct holder){ .since_ns = event->time_ns };
	cpu->tid = event->other_tid;
}

static void add_held(struct absences *absences, const struct holder *holder, uint64_t time_ns)
{
	static const struct holder unknown;

	for (size_t i = 0; i < absences->holders.count; i++) {
		struct held *held = &absences->holders.items[i];

		if (held->pid == holder->pid && !memcmp(&held->name, &holder->name, sizeof(held->name))) {
			held->time_ns += time_ns;
			return;
		}
	}
	if (absences->holders.count >= ABSENCES_MAX_HOLDERS && holder->pid)
		add_held(absences, &unknown, time_ns);
	else
		*VECTOR_PUSH(&absences->holders) = (struct held){ time_ns, holder->pid, holder->name };
}

static void blame_holders(const struct cpu_holders *cpu, uint64_t now_ns, uint64_t waited_ns,
			  struct absences *absences)
{
	struct blame blame;

	if (!cpu) {
		add_held(absences, &(struct holder){ 0 }, waited_ns);
		return;
	}
	blame_begin(&blame, &cpu->holders, now_ns, waited_ns, waited_ns);
	for (int steps = 0; blame.left_ns && steps < HOLDER_COUNT; steps++) {
		unsigned long long share_ns;
		const struct holder *holder = blame_next(&blame, &cpu->holders, &share_ns);

		add_held(absences, holder, share_ns);
		chief_holder_vote(&absences->chief, holder, share_ns);
	}
}

static void end_absence(const struct cpu_holders *cpu, uint64_t now_ns, struct split *split,
			const struct pairing *pairing, struct absences *absences)
{
	struct absence absence;

	absences->returned_ns = split->sleep == SLEEP_PLAIN ? now_ns : 0;
	if (absences->returned_ns)
		absences->while_away = *split;
	/* A trace does not show throttling, so that counts as waiting. */
	split_switch_in(split, pairing, now_ns, 0, &absence);
	if (absence.waiting_ns)
		blame_holders(cpu, now_ns, absence.waiting_ns, absences);
	if (absence.sleep == SLEEP_PLAIN)
		*(pairing->userspace_ns ? &absences->asleep_in_vmm_ns : &absences->asleep_in_kvm_ns) +=
			absence.asleep_ns;
}

void switches_return(struct switches *switches, const struct event *event, struct split *split,
		     const struct pairing *pairing, struct absences *absences)
{
	switches->returns_seen++;
	end_absence(find_cpu(switches, event), event->time_ns, split, pairing, absences);
}

void switches_return_unseen(struct switches *switches, uint64_t now_ns, struct split *split,
			    const struct pairing *pairing, struct absences *absences)
{
	switches->returns_missed++;
	end_absence(NULL, now_ns, split, pairing, absences);
}

void absences_learn_of_halt(struct absences *absences, struct split *split, const struct pairing *pairing)
{
	struct absence absence;

	if (!absences->returned_ns)
		return;
	*split = absences->while_away;
	split->sleep = SLEEP_IDLE;
	split_switch_in(split, pairing, absences->returned_ns, 0, &absence);
	absences->returned_ns = 0;
}
