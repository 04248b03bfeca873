/* episodes.c: keeps each VM's losses, as coarse as they came, and picks those worth a closer look. */
#include "common/explain/episodes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/explain/explanation.h"

/* Among many VMs some always have a bad minute, so an episode must have this much excess. */
#define LEAST_EXCESS_NS (15.0 * NS_PER_S)
/* All of a window is read again if that takes no more summaries than an hour of 1,000 hosts has. */
#define MOST_REREAD_SUMMARIES 64000
/* Otherwise this many periods of hosts are, with a scan for each. */
#define MOST_SUSPECTS 32
/* Enough for an hour of 1,000 hosts with 20 VMs each, in 60 MB. Beyond it, minutes merge by the hour. */
#define MOST_LOSSES 1500000

struct episodes {
	struct explanation *of; /* its stays have the losses, and its arena all else */
	uint64_t since_ns, until_ns;
	const char *expected_host; /* or NULL */
	size_t loss_count;
};

struct episodes *explanation_follow(struct explanation *explanation, uint64_t since_ns, uint64_t until_ns)
{
	explanation->following = ARENA_NEW(&explanation->arena, struct episodes, 1);
	*explanation->following = (struct episodes){ explanation, since_ns, until_ns };
	return explanation->following;
}

/* Doubling, as VECTOR_PUSH does, would waste much of what a server allows its queries. */
static void make_room(struct explained_stay *stay)
{
	size_t more = MAX(8, stay->losses.capacity / 4);

	if (stay->losses.count < stay->losses.capacity)
		return;
	stay->losses.capacity += more;
	stay->losses.items =
		xreallocarray(stay->losses.items, stay->losses.capacity, sizeof(struct lost_time));
	thread_growth_bytes += (int64_t)(more * sizeof(struct lost_time));
}

void episodes_add_loss(struct episodes *self, uint32_t number, const struct summary *summary,
		       const struct working_time *time)
{
	struct explained_stay *stay = &self->of->stays.items[number];
	struct lost_time loss = lost_time_of(time, summary->start_ns, summary->length_ns);
	struct lost_time *last = stay->losses.count ? END_OF(&stay->losses) - 1 : NULL;
	bool merges_by_hour = !self->of->is_settled && self->loss_count > MOST_LOSSES;

	loss.stay = number;
	if (loss.basis == OVERHEAD_UNMEASURED)
		return;
	if (last && (merges_by_hour ? last->minute / 60 == loss.minute / 60 : last->minute == loss.minute)) {
		lost_time_merge(last, &loss);
		return;
	}
	make_room(stay);
	*VECTOR_PUSH(&stay->losses) = loss;
	self->loss_count++;
}

struct strings episodes_settle(struct episodes *self)
{
	struct strings hosts = { 0 };

	explanation_settle(self->of);
	for (uint32_t i = 0; i < keymap_count(&self->of->hosts); i++)
		strings_add(&hosts, keymap_key(&self->of->hosts, i), &self->of->arena);
	return hosts;
}

int episodes_add(void *context, const struct summary *summary, struct error *err)
{
	struct episodes *self = context;
	struct explanation *of = self->of;

	if (!selection_has_host(of->source.selection, summary->host_group, summary->host, &summary->labels) ||
	    (self->expected_host && strcmp(self->expected_host, summary->host)))
		return 0;
	working_times_of(summary, VECTOR_RESERVE(&of->times, summary->vm_count));
	for (size_t i = 0; i < summary->vm_count; i++) {
		uint32_t number;

		if (!selection_has_vm(of->source.selection, &summary->vms[i]))
			continue;
		number = vm_stays_find(of->identities, summary, &summary->vms[i], 0);
		if (number < of->stays.count)
			episodes_add_loss(self, number, summary, &of->times.items[i]);
	}
	return 0;
}

static bool is_in_window(const struct episodes *self, const struct lost_time *loss)
{
	return loss->minute >= self->since_ns / NS_PER_MINUTE;
}

/* A host whose quanta are off the grid of minutes has rollups that last a little into the next period. */
static bool outlasts(const struct lost_time *loss, uint64_t period_ns)
{
	uint64_t slack_ns = period_ns > NS_PER_MINUTE ? NS_PER_MINUTE : 0;

	return lost_time_until_ns(loss) >
	       time_floor(lost_time_since_ns(loss), period_ns) + period_ns + slack_ns;
}

/* One day or hour of one host. */
struct suspect {
	struct suspect_key {
		uint64_t start_ns, host;
	} key;
	const char *host;
	double excess_ns; /* the most that one of its VMs lost beyond its usual */
};

struct suspects {
	uint64_t period_ns, step_ns;
	struct keymap numbers;
	VECTOR(struct suspect) list;
	size_t loss_count;
};

static struct suspect_key key_of(const struct suspects *suspects, const struct explained_stay *stay,
				 const struct lost_time *loss)
{
	return (struct suspect_key){ time_floor(lost_time_since_ns(loss), suspects->period_ns),
				     stay->host_number };
}

/* Whether a scan of the period in which the loss starts brings all of it. */
static bool can_be_reread(const struct episodes *self, const struct suspects *suspects,
			  const struct lost_time *loss)
{
	return is_in_window(self, loss) && !outlasts(loss, suspects->period_ns);
}

static void add_suspects(const struct episodes *self, struct suspects *suspects,
			 const struct explained_stay *stay)
{
	double usual_percent = -1;

	for (const struct lost_time *loss = stay->losses.items; loss < END_OF(&stay->losses); loss++) {
		struct suspect_key key;
		struct suspect *suspect;
		uint32_t number;

		if (!outlasts(loss, suspects->step_ns) || !can_be_reread(self, suspects, loss))
			continue;
		/* All that a VM without a usual has lost counts. */
		if (usual_percent < 0)
			usual_percent = fmax(
				trouble_usual_percent(stay->losses.items, stay->losses.count, loss->basis),
				0);
		key = key_of(suspects, stay, loss);
		number = keymap_add(&suspects->numbers, &key, sizeof(key));
		if (number == suspects->list.count)
			*VECTOR_PUSH(&suspects->list) = (struct suspect){ key, stay->host };
		suspect = &suspects->list.items[number];
		suspect->excess_ns = MAX(suspect->excess_ns, loss->overhead_ns + loss->stopped_ns -
								     usual_percent / 100 * loss->working_ns);
		suspects->loss_count++;
	}
}

static int most_suspect_first(const void *left, const void *right)
{
	const struct suspect *a = left, *b = right;
	int order = COMPARE(b->excess_ns, a->excess_ns) ?: COMPARE(b->key.start_ns, a->key.start_ns);

	return order ?: strcmp(a->host, b->host);
}

static void keep_most_suspect(struct suspects *suspects)
{
	size_t kept = 0;

	qsort(suspects->list.items, suspects->list.count, sizeof(struct suspect), most_suspect_first);
	keymap_reset(&suspects->numbers);
	while (kept < MIN(suspects->list.count, MOST_SUSPECTS) &&
	       suspects->list.items[kept].excess_ns >= LEAST_EXCESS_NS)
		keymap_add(&suspects->numbers, &suspects->list.items[kept++].key, sizeof(struct suspect_key));
	suspects->list.count = kept;
}

static struct reread reread_of(const struct episodes *self, const struct suspects *suspects,
			       const struct suspect *suspect)
{
	return (struct reread){ MAX(suspect->key.start_ns, self->since_ns),
				MIN(suspect->key.start_ns + suspects->period_ns, self->until_ns),
				suspect->host };
}

/* Forgets what the suspects' own scans will bring or, if `all` is not NULL, what one scan of that will. */
static void forget_losses(struct episodes *self, const struct suspects *suspects, const struct reread *all)
{
	for (struct explained_stay *stay = self->of->stays.items; stay < END_OF(&self->of->stays); stay++) {
		size_t kept = 0;

		for (const struct lost_time *loss = stay->losses.items; loss < END_OF(&stay->losses);
		     loss++) {
			const struct suspect_key key = key_of(suspects, stay, loss);
			bool is_reread =
				all ? key.start_ns + suspects->period_ns > all->since_ns &&
						key.start_ns < all->until_ns
				    : keymap_find(&suspects->numbers, &key, sizeof(key)) != KEYMAP_NONE;

			if (!is_reread || !can_be_reread(self, suspects, loss))
				stay->losses.items[kept++] = *loss;
		}
		self->loss_count -= stay->losses.count - kept;
		stay->losses.count = kept;
	}
}

/* Where whole days are left, one scan would read those too. */
static bool can_afford_all(const struct episodes *self, const struct suspects *suspects)
{
	uint64_t steps = suspects->period_ns / suspects->step_ns;

	return suspects->list.count * steps <= MOST_REREAD_SUMMARIES &&
	       self->loss_count + suspects->loss_count * (steps - 1) <= MOST_LOSSES &&
	       episodes_longest_slice_ns(self) <= suspects->period_ns + NS_PER_MINUTE;
}

const struct reread *episodes_to_reread(struct episodes *self, uint64_t period_ns, uint64_t step_ns,
					size_t *count)
{
	struct reread *rereads = ARENA_NEW(&self->of->arena, struct reread, MOST_SUSPECTS);
	struct suspects suspects = { period_ns, step_ns };
	struct reread all = { UINT64_MAX, 0 };

	*count = 0;
	for (const struct explained_stay *stay = self->of->stays.items; stay < END_OF(&self->of->stays);
	     stay++)
		add_suspects(self, &suspects, stay);
	for (const struct suspect *suspect = suspects.list.items; suspect < END_OF(&suspects.list);
	     suspect++) {
		struct reread one = reread_of(self, &suspects, suspect);

		all = (struct reread){ MIN(all.since_ns, one.since_ns), MAX(all.until_ns, one.until_ns) };
	}
	if (suspects.list.count && can_afford_all(self, &suspects)) {
		rereads[(*count)++] = all;
		forget_losses(self, &suspects, &all);
	} else if (suspects.list.count) {
		keep_most_suspect(&suspects);
		for (; *count < suspects.list.count; ++*count)
			rereads[*count] = reread_of(self, &suspects, &suspects.list.items[*count]);
		forget_losses(self, &suspects, NULL);
	}
	keymap_release(&suspects.numbers);
	free(suspects.list.items);
	return rereads;
}

void episodes_expect(struct episodes *self, const char *host)
{
	self->expected_host = host;
}

uint64_t episodes_longest_slice_ns(const struct episodes *self)
{
	uint32_t minutes = 0;

	for (const struct explained_stay *stay = self->of->stays.items; stay < END_OF(&self->of->stays);
	     stay++)
		for (const struct lost_time *loss = stay->losses.items; loss < END_OF(&stay->losses); loss++)
			if (loss->minutes > minutes && is_in_window(self, loss))
				minutes = loss->minutes;
	return minutes * NS_PER_MINUTE;
}

static const char *host_of(const struct episodes *self, const struct lost_time *loss)
{
	return self->of->stays.items[loss->stay].host;
}

/* Of two hosts in one slice, the one on which the VM lost more comes first. */
static int by_time(const void *left, const void *right, void *self)
{
	const struct lost_time *a = left, *b = right;
	int order = COMPARE(a->minute, b->minute) ?: COMPARE(b->overhead_ns, a->overhead_ns);

	return order ?: strcmp(host_of(self, a), host_of(self, b));
}

/* Merges the losses that start in one minute: its quanta, and both hosts of a migration. */
static void put_in_order(struct episodes *self, struct explained_stay *stay)
{
	struct lost_time *losses = stay->losses.items;
	size_t kept = 0;

	qsort_r(losses, stay->losses.count, sizeof(*losses), by_time, self);
	for (size_t i = 0; i < stay->losses.count; i++)
		if (kept && losses[kept - 1].minute == losses[i].minute)
			lost_time_merge(&losses[kept - 1], &losses[i]);
		else
			losses[kept++] = losses[i];
	stay->losses.count = kept;
}

static void give_losses_to_first_stays(struct explanation *of)
{
	for (struct explained_stay *stay = of->stays.items; stay < END_OF(&of->stays); stay++) {
		struct explained_stay *first = &of->stays.items[stay->first];

		for (; first != stay && stay->losses.count; stay->losses.count--)
			*VECTOR_PUSH(&first->losses) = END_OF(&stay->losses)[-1];
	}
}

static int worst_first(const void *left, const void *right)
{
	const struct episode *a = left, *b = right;
	int order = COMPARE(b->story.excess_ns, a->story.excess_ns) ?: strcmp(a->story.host, b->story.host);

	return order ?: strcmp(a->vm.name, b->vm.name) ?: strcmp(a->vm.id, b->vm.id);
}

struct episode *episodes_finish(struct episodes *self, size_t *count)
{
	struct episode *found = ARENA_NEW(&self->of->arena, struct episode, self->of->vm_count);

	*count = 0;
	give_losses_to_first_stays(self->of);
	for (struct explained_stay *stay = self->of->stays.items; stay < END_OF(&self->of->stays); stay++) {
		struct episode episode = { 0 };
		const struct lost_time *onset;

		if (!stay->losses.count ||
		    trouble_most_excess_ns(stay->losses.items, stay->losses.count) < LEAST_EXCESS_NS)
			continue;
		put_in_order(self, stay);
		onset = stay->losses.items +
			trouble_find(stay->losses.items, stay->losses.count, self->since_ns, &episode.story);
		if (episode.story.excess_ns < LEAST_EXCESS_NS)
			continue;
		episode.vm = self->of->stays.items[onset->stay].vm;
		if (vm_stays_restarted(self->of->identities, onset->stay))
			episode.vm.pid = 0;
		episode.story.host = host_of(self, onset);
		episode.needs_host = vm_stays_reach(self->of->identities, onset->stay) != VM_REACH_FLEET ||
				     !vm_can_be_followed(&episode.vm);
		found[(*count)++] = episode;
	}
	qsort(found, *count, sizeof(*found), worst_first);
	return found;
}
