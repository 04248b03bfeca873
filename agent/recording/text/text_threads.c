/* text_threads.c: the threads that have KVM events in a text. */
#include "agent/recording/text/text_threads.h"

#include <stdio.h>
#include <stdlib.h>

#define NAME_BYTES 16

struct text_thread {
	uint32_t tid, pid;
	uint64_t name_end; /* the last bytes of its name, to see when that changes */
	bool is_in_guest;
	int32_t vcpu;
	uint64_t stretch;
};

void text_threads_release(struct text_threads *threads)
{
	keymap_release(&threads->tids);
	free(threads->threads.items);
}

/* Where the name starts cannot be told, so its last word and its last two are both tried. */
static void note_name(struct recording *rec, const struct text_thread *thread, struct text_span leading)
{
	const char *end = leading.at + leading.length, *start = end;

	for (int words = 0; words < 2 && start > leading.at; words++) {
		char name[NAME_BYTES + sizeof("KVM")];
		char *slash;

		for (start--; start > leading.at && !strchr(" >:", start[-1]);)
			start--;
		snprintf(name, NAME_BYTES, "%.*s", (int)(end - start), start);
		/* The latency formats keep 8 bytes, as in "CPU 0/KV". */
		if (end - start == 8 && (slash = strchr(name, '/')) && !strncmp(slash, "/KVM", strlen(slash)))
			memcpy(slash, "/KVM", sizeof("/KVM"));
		recorded_threads_name(&rec->threads, thread->pid, thread->tid, name, sizeof(name));
	}
}

int text_threads_find(struct text_threads *threads, const struct text_origin *origin, struct error *err)
{
	uint32_t *recent = &threads->recent[origin->tid % ARRAY_SIZE(threads->recent)];
	struct text_span leading = origin->leading;
	struct text_thread *thread;
	uint64_t name_end = 0;

	if (*recent >= threads->threads.count || threads->threads.items[*recent].tid != origin->tid) {
		*recent = keymap_add(&threads->tids, &origin->tid, sizeof(origin->tid));
		if (*recent == TEXT_MAX_THREADS)
			return error_set(err, -EFBIG, "more than %d threads have KVM events; split the text",
					 TEXT_MAX_THREADS);
		if (*recent == threads->threads.count)
			*VECTOR_PUSH(&threads->threads) = (struct text_thread){ origin->tid };
	}
	thread = &threads->threads.items[*recent];
	if (leading.length >= sizeof(name_end))
		name_end = load64(leading.at + leading.length - sizeof(name_end), false);
	else
		memcpy(&name_end, leading.at, leading.length);
	if (name_end != thread->name_end || (origin->pid && origin->pid != thread->pid)) {
		thread->name_end = name_end;
		thread->pid = origin->pid ?: thread->pid;
		note_name(threads->rec, thread, leading);
	}
	return (int)*recent;
}

int text_threads_follow(struct text_threads *threads, int index, struct event *event, bool may_be_several,
			uint64_t stretch, struct error *err)
{
	struct text_thread *thread = &threads->threads.items[index];

	event->tid = thread->tid;
	event->pid = thread->pid;
	if (!may_be_several || event->type > TRACE_ENTRY)
		return 0;
	if (event->type == TRACE_ENTRY && thread->is_in_guest && thread->stretch == stretch &&
	    (event->vcpu != thread->vcpu || !thread->tid))
		return error_set(
			err, -EBADMSG,
			"two vCPUs run at once, and the lines do not say which thread is which; keep "
			"the column of thread ids, as `perf script -F +tid` prints it");
	thread->is_in_guest = event->type == TRACE_ENTRY;
	thread->vcpu = event->vcpu;
	thread->stretch = stretch;
	return 0;
}
