/* cause.c: explains an alert's worst hosts over its last bad steps, and before its onset, and compares. */
#include "aggregator/alerts/checks/cause.h"

#include "common/base/log.h"
#include "common/explain/explain.h"

#define SAMPLED_FINDINGS 10
#define SAMPLED_STEPS 5
#define REFRESH_STEPS 10
/* In each step of a check. The other alerts wait for a later step. */
#define MAX_FIRST_SEARCHES 20
#define MAX_REFRESHES 5
/* A cause has grown if at least this share of its time is new. */
#define GROWN_SHARE 0.2

struct explained_span {
	struct explanation *explanation;
	double measured_ns; /* summed over the hosts */
};

static int add_to_span(void *context, const struct summary *summary, struct error *err)
{
	struct explained_span *span = context;

	span->measured_ns += summary->measured_ns;
	return explanation_add(span->explanation, summary, err);
}

/* The time that the cause and culprit of `like` took, for each unit of time that was measured. */
static double rate_of(const struct explained_span *span, const struct explain_finding *like)
{
	size_t count;
	const struct explain_finding *findings = explanation_findings(span->explanation, &count);
	double time_ns = 0;

	for (size_t i = 0; i < count; i++)
		if (same_text(findings[i].cause, like->cause) &&
		    same_text(findings[i].culprit, like->culprit))
			time_ns += findings[i].time_ns;
	return time_ns / MAX(span->measured_ns, 1);
}

/* What grew most; failing that, and if `may_be_old`, what is largest. NULL if that has no known cause. */
static const struct explain_finding *choose_cause(const struct explained_span *before,
						  const struct explained_span *now, bool may_be_old)
{
	size_t count;
	const struct explain_finding *findings = explanation_findings(now->explanation, &count);
	const struct explain_finding *chosen = may_be_old && count ? findings : NULL;
	double most = 0;

	for (size_t i = 0; i < count; i++) {
		double rate = rate_of(now, &findings[i]), growth = rate - rate_of(before, &findings[i]);

		if (growth >= GROWN_SHARE * rate && growth > most) {
			most = growth;
			chosen = &findings[i];
		}
	}
	return chosen && strcmp(chosen->cause, "unexplained") ? chosen : NULL;
}

static int search(const struct check *check, struct alert *alert, const struct places *sample,
		  struct arena *arena, struct error *err)
{
	const struct selection selection = places_selection(sample, &check->rule->selection, arena);
	const struct explain_source source = { &selection, .is_worse = true, .command = "",
					       .command_end = "" };
	struct explained_span before = { explanation_new(&source) }, now = { explanation_new(&source) };
	uint64_t length_ns = SAMPLED_STEPS * check->rule->step_ns, until_ns = alert->last_bad_ns;
	/* The step before the onset may be partly bad. */
	uint64_t calm_ns = alert->onset_ns - MIN(alert->onset_ns, check->rule->step_ns);
	const struct explain_finding *chosen;
	int ret = places_scan(sample, check->store, &selection, &explain_needs,
			      MAX(alert->onset_ns, until_ns - MIN(until_ns, length_ns)), until_ns,
			      add_to_span, &now, err);

	if (ret >= 0)
		ret = places_scan(sample, check->store, &selection, &explain_needs,
				  calm_ns - MIN(calm_ns, length_ns), calm_ns, add_to_span, &before, err);
	if (ret >= 0) {
		explanation_finish(before.explanation, NULL);
		explanation_finish(now.explanation, NULL);
		/* A limit on whole VMs may have been passed all along. All else is about a change. */
		chosen = choose_cause(&before, &now, alert->limit && !alert->ev_name);
		alert->cause = chosen ? chosen->cause : NULL;
		alert->culprit = chosen ? arena_strdup(arena, chosen->culprit) : NULL;
		alert->cause_text = chosen ? arena_strdup(arena, chosen->what) : NULL;
		alert->explained_ns = until_ns;
	}
	explanation_free(before.explanation);
	explanation_free(now.explanation);
	return ret;
}

static bool take_turn(struct check *check, const struct alert *alert)
{
	if (!alert->explained_ns)
		return check->first_searches++ < MAX_FIRST_SEARCHES;
	return alert->explained_ns + REFRESH_STEPS * check->rule->step_ns <= alert->last_bad_ns &&
	       check->refreshes++ < MAX_REFRESHES;
}

/* A limit on a whole group names no host, so its worst hosts by the limit's column stand for it. */
static int sample_group(const struct check *check, const struct alert *alert, struct places *sample,
			struct arena *arena, struct error *err)
{
	const char *order =
		arena_printf(arena, "%s:%s", alert->column, strchr(alert->limit, '<') ? "asc" : "desc");
	struct query query = { check->rule->selection,
			       { strings_of("host", arena), strings_of(order, arena),
				 .limit = SAMPLED_FINDINGS } };
	struct report *report = NULL;
	const struct row *rows = NULL;
	size_t count = 0;
	int ret;

	query.selection.host_groups = strings_of(selection_literal(alert->host_group, arena), arena);
	if (alert->ev_name)
		query.selection.ev_names = strings_of(selection_literal(alert->ev_name, arena), arena);
	query.selection.since = (struct instant){ INSTANT_AT, alert->last_bad_ns - check->rule->step_ns };
	query.selection.until = (struct instant){ INSTANT_AT, alert->last_bad_ns };
	ret = store_report(check->store, &query, alert->last_bad_ns, 0, &report, err);
	if (ret >= 0)
		rows = report_rows(report, &count);
	for (size_t i = 0; i < count; i++)
		places_add(sample, &(struct place){ alert->host_group, rows[i].scope->host }, arena);
	report_free(report);
	return ret;
}

void alert_find_cause(struct check *check, struct alert *alert, struct finding *const *findings, size_t count,
		      struct arena *arena)
{
	struct places sample = { 0 };
	struct error err;
	int ret = 0;

	alert->last_bad_ns = check->tracker.judged_until_ns;
	if (!check->store || !take_turn(check, alert))
		return;
	for (size_t i = 0; i < MIN(count, SAMPLED_FINDINGS) && findings[i]->scope.host; i++) {
		const struct scope *scope = &findings[i]->scope;

		places_add(&sample,
			   &(struct place){ scope->host_group, scope->host, scope->vm, scope->vm_id }, arena);
	}
	if (!sample.count && alert->limit && alert->host_group)
		ret = sample_group(check, alert, &sample, arena, &err);
	if (ret < 0 || (sample.count && search(check, alert, &sample, arena, &err) < 0))
		log_warning("the cause of alert %s is not known: %s", alert->id, err.message);
}
