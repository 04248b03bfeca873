/* lossy.c: the check for hosts whose reports miss exits. */
#include "aggregator/alerts/checks/lossy.h"

#include <stdlib.h>

#include "aggregator/alerts/checks/describe.h"

struct loss {
	const char *host_group;
	double lost_events, exits[EVENT_KIND_COUNT];
};

struct lossy_check {
	struct check check;
	struct keymap hosts;
	VECTOR(struct loss) losses;
	struct arena arena;
};

static int add_losses(struct check *check, const struct summary *summary, struct error *err)
{
	struct lossy_check *self = (struct lossy_check *)check;
	struct loss *loss;
	uint32_t number;

	if (!check_has_host(check, summary->host_group, summary->host, &summary->labels))
		return 0;
	number = keymap_add_text(&self->hosts, summary->host);
	if (number == self->losses.count)
		*VECTOR_PUSH(&self->losses) =
			(struct loss){ arena_strdup(&self->arena, summary->host_group) };
	loss = &self->losses.items[number];
	loss->lost_events += summary->lost_events;
	for (size_t i = 0; i < summary->cell_count; i++)
		loss->exits[summary->reasons[summary->cells[i].reason].event] +=
			summary->cells[i].moments.count;
	return 0;
}

/* Kinds of event overlap, so the one with the most exits stands for all. An exit is two events. */
static double share_lost(const struct loss *loss)
{
	double exits = 0;

	for (size_t event = 0; event < EVENT_KIND_COUNT; event++)
		exits = MAX(exits, loss->exits[event]);
	return loss->lost_events ? loss->lost_events / (loss->lost_events + 2 * exits) : 0;
}

static void judge_losses(struct check *check, const struct step *step)
{
	struct lossy_check *self = (struct lossy_check *)check;

	for (uint32_t i = 0; i < self->losses.count; i++) {
		struct scope scope = { self->losses.items[i].host_group, keymap_key(&self->hosts, i) };
		double share = share_lost(&self->losses.items[i]);
		struct finding *finding;

		if (share > check->rule->lossy) {
			finding = tracker_raise(&check->tracker, &scope, step->start_ns);
			finding->state = FINDING_BAD;
			finding_note(finding, &(struct figures){ .value = share });
		} else if ((finding = tracker_find(&check->tracker, &scope))) {
			finding->state = share > check->rule->lossy / 2 ? FINDING_UNSURE : FINDING_CALM;
		}
	}
	self->losses.count = 0;
	keymap_reset(&self->hosts);
	arena_reset(&self->arena);
}

static const char *show_share(const struct check *check, double share, struct arena *arena)
{
	return arena_printf(arena, "%.2f%%", 100 * share);
}

static void describe_losses(struct check *check, struct alert *alert, struct finding **findings, size_t count,
			    struct arena *arena)
{
	alert->value = 100 * findings[0]->figures.value;
	alert->summary = arena_printf(arena, "%s %s losing events", alert_place(alert, arena),
				      alert->hosts == 1 ? "is" : "are");
	alert->description = arena_printf(
		arena, "Lost: %s. Reports count too few exits there; run `kvmstat-agent check` on the host.",
		findings_list(&(struct alert){ 0 }, findings, count, show_share, check, arena));
}

static void release_losses(struct check *check)
{
	struct lossy_check *self = (struct lossy_check *)check;

	keymap_release(&self->hosts);
	free(self->losses.items);
	arena_release(&self->arena);
}

struct check *lossy_check_new(const struct rule *rule, size_t index)
{
	static const struct check_ops ops = { add_losses, judge_losses, describe_losses, release_losses };
	struct lossy_check *self;

	if (index || !rule->lossy)
		return NULL;
	self = xcalloc(1, sizeof(*self));
	self->check = (struct check){ &ops, "hosts", .needs.all_events = true };
	return &self->check;
}
