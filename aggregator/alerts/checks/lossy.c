/* lossy.c: the check for hosts whose reports miss exits, through lost events or unpaired exits. */
#include "aggregator/alerts/checks/lossy.h"

#include <stdlib.h>

#include "aggregator/alerts/checks/describe.h"
#include "common/base/text.h"
#include "common/model/unpaired.h"

struct loss {
	const char *host_group;
	double lost_events;
	struct unpaired_tally exits;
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
	unpaired_add(&loss->exits, summary);
	return 0;
}

static void judge_host(struct check *check, const struct scope *scope, const struct loss *loss,
		       const struct step *step)
{
	double lost = unpaired_lost_share(&loss->exits, loss->lost_events);
	double unpaired = unpaired_share(&loss->exits);
	/* A rule that tolerates more lost events than this tolerates as many unpaired exits. */
	double most_lost = check->rule->lossy, most_unpaired = MAX(most_lost, UNPAIRED_HIGH_SHARE);
	struct finding *finding;

	if (lost > most_lost || unpaired > most_unpaired) {
		finding = tracker_raise(&check->tracker, scope, step->start_ns);
		finding->state = FINDING_BAD;
		/* Lost events leave exits unpaired, so where there are both, they are the cause to name. */
		finding_note(finding, lost > most_lost
					      ? &(struct figures){ .value = lost }
					      : &(struct figures){ .value = unpaired,
								   .unpaired = loss->exits.unpaired });
	} else if ((finding = tracker_find(&check->tracker, scope))) {
		finding->state =
			lost > most_lost / 2 || unpaired > most_unpaired / 2 ? FINDING_UNSURE : FINDING_CALM;
	}
}

static void judge_losses(struct check *check, const struct step *step)
{
	struct lossy_check *self = (struct lossy_check *)check;

	for (uint32_t i = 0; i < self->losses.count; i++)
		judge_host(check,
			   &(struct scope){ self->losses.items[i].host_group, keymap_key(&self->hosts, i) },
			   &self->losses.items[i], step);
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
	static const char *const causes[][2] = {
		{ "Lost", "Reports count too few exits there; run `kvmstat-agent check` on the host." },
		{ "Unpaired", UNPAIRED_ADVICE },
	};
	struct finding **of_cause = ARENA_NEW(arena, struct finding *, count);
	struct strings sentences = { 0 };

	for (size_t cause = 0; cause < ARRAY_SIZE(causes); cause++) {
		size_t found = 0;

		for (size_t i = 0; i < count; i++)
			if ((findings[i]->figures.unpaired > 0) == cause)
				of_cause[found++] = findings[i];
		if (found)
			strings_add(&sentences,
				    arena_printf(arena, "%s: %s. %s", causes[cause][0],
						 findings_list(&(struct alert){ 0 }, of_cause, found,
							       show_share, check, arena),
						 causes[cause][1]),
				    arena);
	}
	alert->value = value_real(100 * findings[0]->figures.value);
	alert->summary = arena_printf(arena, "%s %s losing events", alert_place(alert, arena),
				      alert->hosts == 1 ? "is" : "are");
	alert->description = text_join(arena, &sentences, " ");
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
