/* excerpts.c: keeps the events of a text, and gives them back in order of time, with the gaps among them. */
#include "agent/recording/text/excerpts.h"

#include <stdlib.h>
#include <unistd.h>

#include "agent/recording/input.h"
#include "agent/recording/scratch.h"

#define MAX_IN_MEMORY (1 << 18)
#define MAX_GAPS (1 << 18)
#define READ_BYTES (16 << 10)
/* trace_pipe and perf may print the events of different threads slightly out of order. */
#define MAX_DISORDER_NS 1000000

struct kept_event {
	struct event event;
	uint32_t piece; /* changes at each cut */
	uint32_t thread : 24, instance : 8;
};

struct excerpt {
	uint64_t first, count; /* of the kept events; `count` falls as they are read */
	struct input in;
	struct kept_event next;
};

struct thread_place {
	uint64_t time_ns; /* of its last event */
	uint32_t piece;	  /* from 1 */
	uint32_t excerpt;
};

struct text_excerpts {
	VECTOR(struct kept_event) kept; /* the newest; the others are in the file */
	int fd;
	uint64_t in_file;
	VECTOR(struct kept_event) gaps;
	size_t gaps_given;
	VECTOR(struct excerpt) excerpts;
	VECTOR(struct thread_place) threads;
	uint32_t piece;
	bool is_at_cut;
	uint64_t latest_ns; /* in the last excerpt */
	uint64_t instances;
	struct text_excerpts_counts counts;
};

struct text_excerpts *text_excerpts_new(void)
{
	struct text_excerpts *excerpts = xcalloc(1, sizeof(*excerpts));

	excerpts->fd = -1;
	excerpts->piece = 1;
	return excerpts;
}

void text_excerpts_free(struct text_excerpts *excerpts)
{
	if (!excerpts)
		return;
	for (size_t i = 0; i < excerpts->excerpts.count; i++)
		input_release(&excerpts->excerpts.items[i].in);
	if (excerpts->fd >= 0)
		close(excerpts->fd);
	free(excerpts->kept.items);
	free(excerpts->gaps.items);
	free(excerpts->excerpts.items);
	free(excerpts->threads.items);
	free(excerpts);
}

static int move_to_file(struct text_excerpts *excerpts, struct error *err)
{
	size_t count = excerpts->kept.count;

	if (excerpts->fd < 0)
		excerpts->fd = scratch_open(err);
	if (excerpts->fd < 0)
		return excerpts->fd;
	excerpts->kept.count = 0;
	excerpts->in_file += count;
	return scratch_write(excerpts->fd, excerpts->kept.items, count * sizeof(struct kept_event),
			     (excerpts->in_file - count) * sizeof(struct kept_event), err);
}

static bool starts_excerpt(const struct text_excerpts *excerpts, const struct thread_place *thread,
			   uint64_t time_ns)
{
	if (!excerpts->excerpts.count)
		return true;
	if (excerpts->is_at_cut)
		return time_ns < excerpts->latest_ns;
	return time_ns + MAX_DISORDER_NS < excerpts->latest_ns ||
	       (thread->excerpt == excerpts->excerpts.count && time_ns < thread->time_ns);
}

int text_excerpts_add(struct text_excerpts *excerpts, const struct event *event, uint32_t thread,
		      unsigned instance, struct error *err)
{
	while (excerpts->threads.count <= thread)
		*VECTOR_PUSH(&excerpts->threads) = (struct thread_place){ 0 };
	if (starts_excerpt(excerpts, &excerpts->threads.items[thread], event->time_ns)) {
		if (excerpts->excerpts.count == TEXT_MAX_EXCERPTS)
			return error_set(err, -EFBIG,
					 "time has gone back %d times; give the lines in the order in which "
					 "they were printed, and not from `perf script --deltatime`",
					 TEXT_MAX_EXCERPTS);
		text_excerpts_cut(excerpts);
		*VECTOR_PUSH(&excerpts->excerpts) =
			(struct excerpt){ excerpts->in_file + excerpts->kept.count };
		excerpts->latest_ns = 0;
	}
	excerpts->counts.cuts += excerpts->is_at_cut;
	excerpts->piece += excerpts->is_at_cut;
	excerpts->is_at_cut = false;
	excerpts->latest_ns = MAX(excerpts->latest_ns, event->time_ns);
	excerpts->excerpts.items[excerpts->excerpts.count - 1].count++;
	excerpts->threads.items[thread] =
		(struct thread_place){ event->time_ns, 0, excerpts->excerpts.count };
	*VECTOR_PUSH(&excerpts->kept) = (struct kept_event){ *event, excerpts->piece, thread, instance };
	return excerpts->kept.count == MAX_IN_MEMORY ? move_to_file(excerpts, err) : 0;
}

bool text_excerpts_add_gap(struct text_excerpts *excerpts, struct event gap, unsigned instance)
{
	for (size_t i = excerpts->gaps.count; i >= MAX_GAPS; i--) {
		struct kept_event *last = &excerpts->gaps.items[i - 1];

		if (last->instance == instance) {
			last->event.time_ns = MIN(last->event.time_ns, gap.time_ns);
			last->event.lost_until_ns = MAX(last->event.lost_until_ns, gap.lost_until_ns);
			last->event.lost_count += gap.lost_count;
			return false;
		}
	}
	*VECTOR_PUSH(&excerpts->gaps) = (struct kept_event){ gap, .instance = instance };
	return true;
}

void text_excerpts_cut(struct text_excerpts *excerpts)
{
	excerpts->is_at_cut = excerpts->excerpts.count;
}

const struct text_excerpts_counts *text_excerpts_counts(const struct text_excerpts *excerpts)
{
	return &excerpts->counts;
}

static int earliest_gap_first(const void *a, const void *b)
{
	return COMPARE(((const struct kept_event *)a)->event.time_ns,
		       ((const struct kept_event *)b)->event.time_ns);
}

static int longest_excerpt_first(const void *a, const void *b)
{
	const struct excerpt *one = a, *other = b;

	return COMPARE(other->count, one->count) ?: COMPARE(one->first, other->first);
}

static int load_next(struct excerpt *excerpt, struct error *err)
{
	const void *next = input_take(&excerpt->in, sizeof(excerpt->next));

	if (!next)
		return input_explain(&excerpt->in, "a temporary file", err);
	memcpy(&excerpt->next, next, sizeof(excerpt->next));
	return 0;
}

int text_excerpts_finish(struct text_excerpts *excerpts, uint64_t instances, struct error *err)
{
	int ret = excerpts->in_file ? move_to_file(excerpts, err) : 0;

	excerpts->instances = instances;
	if (excerpts->gaps.count)
		qsort(excerpts->gaps.items, excerpts->gaps.count, sizeof(struct kept_event),
		      earliest_gap_first);
	if (excerpts->excerpts.count)
		qsort(excerpts->excerpts.items, excerpts->excerpts.count, sizeof(struct excerpt),
		      longest_excerpt_first);
	for (size_t i = 0; ret == 0 && i < excerpts->excerpts.count; i++) {
		struct excerpt *excerpt = &excerpts->excerpts.items[i];

		if (excerpts->in_file) {
			excerpt->in = input_from_fd(excerpts->fd, READ_BYTES);
			input_seek(&excerpt->in, excerpt->first * sizeof(struct kept_event));
		} else {
			excerpt->in = input_from_memory(excerpts->kept.items + excerpt->first,
							excerpt->count * sizeof(struct kept_event), false);
		}
		ret = load_next(excerpt, err);
	}
	return ret;
}

/* Of those with the same time it takes the longest, so the others are the ones that repeat it. */
static struct excerpt *earliest_excerpt(struct text_excerpts *excerpts, uint64_t *others_ns)
{
	struct excerpt *earliest = NULL;

	*others_ns = UINT64_MAX;
	for (size_t i = 0; i < excerpts->excerpts.count; i++) {
		struct excerpt *excerpt = &excerpts->excerpts.items[i];

		if (!excerpt->count)
			continue;
		if (earliest)
			*others_ns = MIN(*others_ns,
					 MAX(earliest->next.event.time_ns, excerpt->next.event.time_ns));
		if (!earliest || excerpt->next.event.time_ns < earliest->next.event.time_ns)
			earliest = excerpt;
	}
	return earliest;
}

/* Returns the number of events that `kept` becomes, from 0 to 2. */
static size_t give(struct text_excerpts *excerpts, const struct kept_event *kept, uint32_t excerpt,
		   struct event *out)
{
	struct thread_place *thread;
	size_t count = 0;

	if (!(excerpts->instances >> kept->instance & 1)) {
		excerpts->counts.unwanted++;
		return 0;
	}
	if (kept->event.type != TRACE_LOST) {
		thread = &excerpts->threads.items[kept->thread];
		if (thread->piece && thread->excerpt != excerpt && thread->time_ns == kept->event.time_ns) {
			excerpts->counts.repeated++;
			return 0;
		}
		if (thread->piece && thread->piece != kept->piece && kept->event.type < TRACE_SWITCH) {
			out[count] = kept->event;
			out[count++].type = TRACE_THREAD_END;
			excerpts->counts.thread_ends++;
		}
		*thread = (struct thread_place){ kept->event.time_ns, kept->piece, excerpt };
	}
	out[count++] = kept->event;
	return count;
}

int text_excerpts_read(struct text_excerpts *excerpts, struct event *events, size_t capacity,
		       struct error *err)
{
	struct excerpt *excerpt = NULL;
	uint64_t others_ns = 0;
	size_t count = 0;

	while (count + 2 <= capacity) {
		if (!excerpt || !excerpt->count || excerpt->next.event.time_ns >= others_ns)
			excerpt = earliest_excerpt(excerpts, &others_ns);
		if (excerpts->gaps_given < excerpts->gaps.count &&
		    (!excerpt || excerpts->gaps.items[excerpts->gaps_given].event.time_ns <
					 excerpt->next.event.time_ns)) {
			count += give(excerpts, &excerpts->gaps.items[excerpts->gaps_given++], 0,
				      events + count);
			continue;
		}
		if (!excerpt)
			break;
		count += give(excerpts, &excerpt->next, excerpt - excerpts->excerpts.items, events + count);
		if (--excerpt->count && load_next(excerpt, err) < 0)
			return -EIO;
	}
	return (int)count;
}
