/* episodes.c: keeps a story for each VM. */
#include "common/explain/episodes.h"

#include <stdlib.h>

#include "common/explain/story.h"
#include "common/model/vm_identity.h"

/* Among many VMs some always have a bad minute, so an episode must cost this much beyond what is no trouble.
 */
#define LEAST_EXCESS_NS (15 * NS_PER_S)

struct followed_vm {
	struct story *story;
	struct vm vm; /* with its latest labels */
	uint64_t latest_ns;
};

struct episodes {
	const struct selection *selection;
	uint64_t since_ns, until_ns, slice_ns;
	struct keymap identities, hosts, numbers;
	VECTOR(struct followed_vm) vms;
	VECTOR(struct working_time) times;
	struct arena arena;
};

struct episodes *episodes_new(const struct selection *selection, uint64_t since_ns, uint64_t until_ns,
			      uint64_t slice_ns)
{
	struct episodes *self = xcalloc(1, sizeof(*self));

	*self = (struct episodes){ selection, since_ns, until_ns, slice_ns };
	return self;
}

void episodes_free(struct episodes *self)
{
	if (!self)
		return;
	for (size_t i = 0; i < self->vms.count; i++)
		story_free(self->vms.items[i].story);
	keymap_release(&self->identities);
	keymap_release(&self->hosts);
	keymap_release(&self->numbers);
	arena_release(&self->arena);
	free(self->vms.items);
	free(self->times.items);
	free(self);
}

/* A VM that is known to be the same on any host has one story. Any other has one for each host. */
static struct followed_vm *find_vm(struct episodes *self, const struct summary *summary, const struct vm *vm)
{
	const uint32_t key[] = { vm_number(&self->identities, vm),
				 vm_id_is_unique(vm->id) ? KEYMAP_NONE
							 : keymap_add_text(&self->hosts, summary->host) };
	uint32_t number = keymap_add(&self->numbers, key, sizeof(key));
	struct followed_vm *known;

	if (number == self->vms.count)
		*VECTOR_PUSH(&self->vms) = (struct followed_vm){ story_new(self->selection, self->since_ns,
									   self->until_ns, self->slice_ns),
								 vm_of_number(&self->identities, key[0]) };
	known = &self->vms.items[number];
	if (vm->labels.count && (COMPARE(summary->start_ns, known->latest_ns)
					 ?: labels_compare(&vm->labels, &known->vm.labels)) > 0) {
		known->latest_ns = summary->start_ns;
		if (!labels_equal(&vm->labels, &known->vm.labels))
			known->vm.labels = labels_copy(&vm->labels, &self->arena);
	}
	return known;
}

int episodes_add(void *context, const struct summary *summary, struct error *err)
{
	struct episodes *self = context;

	if (!selection_has_host(self->selection, summary->host_group, summary->host, &summary->labels))
		return 0;
	working_times_of(summary, VECTOR_RESERVE(&self->times, summary->vm_count));
	for (size_t i = 0; i < summary->vm_count; i++)
		if (selection_has_vm(self->selection, &summary->vms[i]))
			story_add_vm(find_vm(self, summary, &summary->vms[i])->story, summary,
				     &summary->vms[i], &self->times.items[i]);
	return 0;
}

void episodes_finish(struct episodes *self, uint64_t window_ns, struct explanation *explanation)
{
	for (const struct followed_vm *known = self->vms.items; known < END_OF(&self->vms); known++) {
		const struct explain_story *told = story_finish(known->story, window_ns);

		if (told && told->excess_ns >= LEAST_EXCESS_NS)
			explanation_add_episode(explanation, &known->vm, told);
	}
}
