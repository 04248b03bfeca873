/* explain.c: reads an explanation from the store, with the story of one VM or the episodes of many. */
#include "aggregator/queries/explain.h"

#include <string.h>

#include "aggregator/http_client/curl.h"
#include "aggregator/queries/alerts.h"
#include "aggregator/queries/explain_time.h"
#include "aggregator/queries/explain_vms.h"
#include "aggregator/store/range.h"
#include "common/base/patterns.h"
#include "common/model/subset.h"

#define SCROLLED_FINDINGS 200

struct alert_choice {
	const char *id;
	bool is_worse;
	struct strings pairs; /* HOST=GLOBS */
};

static int option_pair(void *field, const char *text, struct arena *arena, struct error *err)
{
	const char *equals = strchrnul(text, '=');

	if (equals == text || !*equals)
		return error_set(err, -EUSAGE, "'%.200s' is not HOST=VMS, such as hv01=web-7 or 'hv02=*'",
				 text);
	return patterns_check(equals + 1, err) < 0 ? -EUSAGE : option_each(field, text, arena, err);
}

const struct option_group explain_alert_options = {
	"Alert",
	(const struct option_def[]){
		{ "alert", "ID", option_text, offsetof(struct alert_choice, id),
		  "the hosts and VMs that this alert found slow, over its time; a selection narrows them" },
		{ "worse", NULL, option_flag, offsetof(struct alert_choice, is_worse),
		  "the VMs are known to be slow, as with --alert: list even a little time that no cause "
		  "explains" },
		{ "on", "HOST=VMS", option_pair, offsetof(struct alert_choice, pairs),
		  "only these VMs of this host; repeatable. A backtest names the places of an alert so" },
		{ 0 },
	},
	sizeof(struct alert_choice),
};

struct explain_request {
	struct selection selection;
	const struct places *places; /* an alert's; or NULL */
	bool is_worse;
	const struct explain_config *config;
	struct output output;
	const char *store_options;
	struct strings pairs;
};

/* What gets the summaries of the window. */
struct window_reader {
	const struct strings *pairs;
	struct explanation *explanation;
	struct episodes *episodes; /* or NULL */
	struct arena arena;
};

/* What --on selects of a summary. */
static struct summary paired_part(const struct strings *pairs, const struct summary *summary,
				  struct arena *arena)
{
	bool *keep = ARENA_NEW(arena, bool, summary->vm_count);
	size_t length = strlen(summary->host);
	struct selection its = { 0 };

	for (const char **pair = pairs->items; pair < END_OF(pairs); pair++)
		if (!strncmp(*pair, summary->host, length) && (*pair)[length] == '=')
			strings_add(&its.vms, *pair + length + 1, arena);
	for (size_t i = 0; i < summary->vm_count && its.vms.count; i++)
		keep[i] = selection_has_vm(&its, &summary->vms[i]);
	return summary_subset(summary, keep, NULL, arena);
}

static int add_to_reader(void *context, const struct summary *summary, struct error *err)
{
	struct window_reader *reader = context;
	struct summary part;

	if (reader->pairs->count) {
		arena_reset(&reader->arena);
		part = paired_part(reader->pairs, summary, &reader->arena);
		summary = &part;
	}
	return explanation_add(reader->explanation, summary, err);
}

static int read_window(struct store *store, const struct explain_request *request,
		       const struct named_vms *named, struct range window, struct window_reader *reader,
		       struct arena *arena, struct error *err)
{
	const struct selection *selection = &request->selection;
	struct selection narrowed = *selection;
	int ret;

	if (request->places)
		return places_scan(request->places, store, selection, &explain_needs, window.since_ns,
				   window.until_ns, add_to_reader, reader, err);
	vm_history_narrow(&named->history, &narrowed, arena);
	ret = store_scan(store, &narrowed, &explain_needs, window.since_ns, window.until_ns, add_to_reader,
			 reader, err);
	if (ret < 0 || !reader->episodes)
		return ret;
	ret = explain_follow_episodes(store, selection, window, reader->episodes, arena, err);
	return ret < 0 ? ret
		       : explain_tell_episodes(store, selection, window, reader->episodes,
					       reader->explanation, arena, err);
}

/* The notes of `report` are printed too, so damage that it has told of is not told again. */
static void note_damage(const struct store *store, const struct report *report,
			struct explanation *explanation, struct arena *arena)
{
	const char *note = store_damage_note(store, &report_query(report)->selection, arena);

	if (note && !strings_contain(report_notes(report), note))
		explanation_note(explanation, "%s", note);
}

/* `report` has settled the window, which may be wider than the one that was asked for. */
static int explain(const struct endpoint_call *call, const struct explain_request *request,
		   const struct named_vms *named, struct report *report, struct arena *arena,
		   struct error *err)
{
	const struct selection *selection = &request->selection;
	struct explain_source source = {
		selection, .is_worse = request->is_worse, .is_one_name = named->is_one_name,
		.command = arena_printf(arena, "kvmstat-agg report%s", request->store_options ?: "")
	};
	struct range window = { report_coverage(report)->since_ns, report_coverage(report)->until_ns };
	/* The history is of the window as it was asked for, in which no quantum need start. */
	bool is_one_vm = named->is_one_name && named->history.count <= 1 && window.until_ns;
	struct window_reader reader = { &request->pairs };
	const struct explain_story *told = NULL;
	struct story *story = NULL;
	int ret = window.until_ns ? 0
				  : selection_window(selection, call->now_ns, &window.since_ns,
						     &window.until_ns, err);

	if (ret >= 0 && is_one_vm)
		ret = explain_find_story(call->store, selection, window, &story, &told, arena, err);
	if (told && told->until_ns)
		window = range_intersect(window, (struct range){ told->since_ns, told->until_ns });
	source.command_end = arena_printf(arena, " --since %s --until %s", time_rfc3339(window.since_ns).text,
					  time_rfc3339(window.until_ns).text);
	reader.explanation = explanation_new(&source);
	if (told)
		explanation_set_longest_slice(reader.explanation, told->longest_slice_ns);
	else if (!request->is_worse) /* Trouble that is known has its time already. */
		reader.episodes = explanation_follow(reader.explanation, window.since_ns, window.until_ns);
	if (ret >= 0)
		ret = read_window(call->store, request, named, window, &reader, arena, err);
	named_vms_tell(named, reader.explanation, arena);
	note_damage(call->store, report, reader.explanation, arena);
	explanation_finish(reader.explanation, told);
	if (ret >= 0)
		ret = name_blamed_neighbours(call->store, reader.explanation, window, arena, err);
	if (ret >= 0)
		explanation_print(call->out, reader.explanation, report, request->config, &request->output);
	explanation_free(reader.explanation);
	arena_release(&reader.arena);
	story_free(story);
	return ret;
}

static struct strings hosts_of_pairs(const struct strings *pairs, struct arena *arena)
{
	struct strings hosts = { 0 };

	for (const char **pair = pairs->items; pair < END_OF(pairs); pair++)
		strings_add(&hosts,
			    selection_literal(arena_strndup(arena, *pair, strcspn(*pair, "=")), arena),
			    arena);
	return hosts;
}

static int answer_request(const struct endpoint_call *call, const struct explain_request *asked,
			  struct error *err)
{
	struct explain_request request = *asked;
	struct named_vms named = { 0 };
	struct report *report = NULL;
	struct arena arena = { 0 };
	struct query query;
	int ret = store_begin_read(call->store, err);

	if (ret < 0)
		return ret;
	if (asked->pairs.count && !selection_narrows(&asked->selection, SELECT_HOSTS))
		request.selection.hosts = hosts_of_pairs(&asked->pairs, &arena);
	ret = named_vms_find(&named, call->store, &request.selection, call->now_ns, &arena, err);
	query = explain_coverage_query(&request.selection);
	if (ret >= 0)
		ret = store_report(call->store, &query, call->now_ns, call->max_rows, &report, err);
	if (ret >= 0)
		ret = explain(call, &request, &named, report, &arena, err);
	store_end_read(call->store);
	report_free(report);
	arena_release(&arena);
	return ret;
}

/* What the alert's rule selects is in its link, which 0.1.0 stored too. The rest of that is passed over. */
static struct options *read_link(const struct alert *alert, struct arena *arena)
{
	static const struct option_group *const groups[] = { &selection_options, NULL };
	struct options *options = options_new(groups);
	struct error ignored;

	for (char *rest = arena_strdup(arena, alert->query), *value; (value = strsep(&rest, "&"));) {
		const char *name = strsep(&value, "=");

		options_set(options, name, net_unescape(value ?: "", arena), &ignored);
	}
	return options;
}

static int answer_for_alert(const struct endpoint_call *call, const struct alert *alert,
			    struct explain_request request, struct arena *arena, struct error *err)
{
	struct selection selection;
	struct options *link;
	int ret;

	if (!alert->event)
		return error_set(
			err, -ENODATA,
			"alert %s is of the kind '%s', which is not about slow VMs, so there is nothing "
			"to explain; `kvmstat-agg alerts %s` tells it in full",
			alert->id, alert->kind, alert->id);
	link = read_link(alert, arena);
	selection = places_selection(&alert->places, options_values(link, &selection_options), arena);
	selection.since = (struct instant){ INSTANT_AT, alert->onset_ns };
	selection.until = (struct instant){ INSTANT_AT, alert->last_bad_ns ?: alert->end_ns ?: call->now_ns };
	request.selection = selection_override(&selection, &request.selection, arena);
	request.places = &alert->places;
	ret = answer_request(call, &request, err);
	options_free(link);
	return ret;
}

static int answer(const struct endpoint_call *call, struct error *err)
{
	const struct alert_choice *choice = options_values(call->options, &explain_alert_options);
	struct explain_request request = {
		*(struct selection *)options_values(call->options, &explain_selection_options),
		.is_worse = choice->is_worse || choice->id,
		.config = options_values(call->options, &explain_options),
		.output = *(struct output *)options_values(call->options, &output_options),
		.store_options = endpoint_call_store_options(call),
		.pairs = choice->pairs,
	};
	const struct alert *alert = NULL;
	struct arena arena = { 0 };
	int ret;

	request.output.aside = call->aside;
	if (!choice->id)
		return answer_request(call, &request, err);
	ret = alerts_look_up(call->store, choice->id, &arena, &alert, err);
	if (ret >= 0)
		ret = answer_for_alert(call, alert, request, &arena, err);
	arena_release(&arena);
	return ret;
}

static int ask_server(struct remote *remote, const struct explain_request *asked, FILE *out,
		      struct error *err)
{
	const struct selection *selection = &asked->selection;
	struct arena arena = { 0 };
	const char *request = remote_with(explain_endpoint.name, "format", "table", &arena);
	size_t count;
	const struct setting *settings = selection_settings(selection, SELECT_ALL_PARTS, &count, &arena);
	int ret;

	request = remote_with(request, "limit", arena_printf(&arena, "%d", SCROLLED_FINDINGS), &arena);
	request =
		remote_with(request, "width", arena_printf(&arena, "%d", (int)asked->config->width), &arena);
	request = remote_with(request, "store-options", asked->store_options, &arena);
	for (size_t i = 0; i < count; i++)
		request = remote_with(request, settings[i].def->name, settings[i].text, &arena);
	ret = remote_get(remote, remote_with_window(request, selection->since, selection->until, &arena), out,
			 err);
	arena_release(&arena);
	return ret;
}

int explain_selection(struct reporter *reporter, const struct selection *selection, const char *store_words,
		      unsigned width, FILE *out, struct error *err)
{
	const struct endpoint_call call = { reporter->store, .now_ns = clock_ns(CLOCK_REALTIME), .out = out };
	const struct explain_request request = {
		*selection, .config = &(struct explain_config){ SCROLLED_FINDINGS, width },
		.store_options = store_words, .output.format = FORMAT_TABLE
	};

	return reporter->remote ? ask_server(reporter->remote, &request, out, err)
				: answer_request(&call, &request, err);
}

const struct api_endpoint explain_endpoint = { "explain",
					       { &explain_selection_options, &explain_alert_options,
						 &explain_options, &output_options,
						 &endpoint_client_options },
					       NULL,
					       answer };
