/* summarize.c: pairs the events of a recording, and cuts the samples into quanta. */
#include "agent/recording/problems.h"
#include "agent/recording/reader.h"

/* September 2001. No clock that starts at boot gets this far. */
#define FIRST_WALL_TIME_NS (UINT64_C(1000000000) * NS_PER_S)

/*
 * Quanta without events come one by one while they have VMs, up to this many VMs in all. A damaged timestamp
 * can leave a gap of years.
 */
#define MAX_QUIET_VMS 1000000
/* A file that describes more events than this describes all of its kernel's, recorded or not. */
#define MAX_CHOSEN_EVENTS 256

struct reading {
	struct recording *rec;
	const struct recording_plan *plan;
	summary_visitor *visit;
	void *context;
	uint64_t since_ns, until_ns;

	struct reason_names names;
	struct slow_watch watch;
	struct pairer *pairer;
	struct window *win;
	/* WAITING is before `since_ns`, and ENDED from `until_ns` on. */
	enum { WAITING, MEASURING, ENDED } stage;
	uint64_t from_ns; /* when the window began to measure */
	uint64_t next_ns; /* an event from this time on belongs to another window */
	size_t last_vm_count, quiet_vm_count;
	bool is_at_end;
	bool is_long_quiet; /* the window spans several quanta */
	struct pass_facts found;
};

/* A pipe gives its formats only after the window is made. */
static const char *lookup_name(const struct reason_names *names, enum event_kind event, enum isa isa,
			       uint64_t code)
{
	const struct reason_names *kernels =
		trace_formats_names(CONTAINER_OF(names, struct reading, names)->rec->formats);

	return kernels->lookup(kernels, event, isa, code);
}

static void pass_on_slow(struct slow_watch *watch, const struct slow_exit *slow)
{
	struct reading *reading = CONTAINER_OF(watch, struct reading, watch);

	if (reading->stage == MEASURING) {
		progress_end(&reading->rec->progress);
		reading->plan->slow->found(reading->plan->slow, slow);
	}
}

/* The time from the start of its quantum to `time_ns`. */
static uint64_t into_quantum_ns(const struct reading *reading, uint64_t time_ns)
{
	return reading->plan->quantum_ns ? (time_ns + reading->plan->shift_ns) % reading->plan->quantum_ns
					 : 0;
}

static void start_window(struct reading *reading, uint64_t from_ns)
{
	uint64_t quantum_ns = reading->plan->quantum_ns;

	reading->stage = MEASURING;
	reading->from_ns = from_ns;
	if (!quantum_ns || __builtin_add_overflow(from_ns, quantum_ns - into_quantum_ns(reading, from_ns),
						  &reading->next_ns))
		reading->next_ns = UINT64_MAX;
	reading->next_ns = MIN(reading->next_ns, reading->until_ns);
}

static void tell_view(struct reading *reading)
{
	const struct recording *rec = reading->rec;
	unsigned seen = reading->found.event_types;
	struct pairer_view view;

	if (!rec->formats)
		return;
	view = trace_formats_view(rec->formats);
	if (trace_formats_event_count(rec->formats) > MAX_CHOSEN_EVENTS) {
		view.has_mmio &= !!(seen & 1u << TRACE_MMIO);
		view.has_trips &= !!(seen & (1u << TRACE_USERSPACE_EXIT | 1u << TRACE_FPU_LOAD));
		view.has_trip_ends &= !!(seen & 1u << TRACE_FPU_LOAD);
	}
	view.has_thread_ends = !rec->is_in_pieces && (rec->format == RECORDING_PERF_DATA ||
						      seen & (1u << TRACE_THREAD_END | 1u << TRACE_SWITCH));
	pairer_set_view(reading->pairer, &view);
}

static void pair_events(struct reading *reading, const struct event *events, size_t count)
{
	tell_view(reading);
	pairer_feed(reading->pairer, reading->win, events, count);
}

static struct summary *close_window(struct reading *reading, uint64_t to_ns)
{
	uint64_t length_ns = MAX(to_ns - reading->from_ns, 1);
	struct summary *summary;

	pairer_reach(reading->pairer, reading->win, to_ns);
	if (reading->is_at_end)
		pairer_finish(reading->pairer, reading->win);
	summary =
		window_close(reading->win, reading->from_ns + reading->plan->shift_ns, length_ns, length_ns);
	if (reading->is_long_quiet)
		summary->vm_count = summary->wait_count = 0;
	reading->is_long_quiet = false;
	reading->last_vm_count = summary->vm_count;
	for (size_t i = 0; i < summary->reason_count; i++) {
		const struct reason *reason = &summary->reasons[i];

		reading->found.sampled_kinds |= 1u << reason->event;
		reading->found.has_unknown_exits |=
			reason->event == EVENT_VMEXIT && !reason->isa && reason->code != CODE_STOPPED;
		if (reason->isa && !labels_get(&reading->rec->labels, "isa"))
			labels_set(&reading->rec->labels, "isa", isa_names[reason->isa],
				   &reading->rec->arena);
	}
	return summary;
}

static int send_window(struct reading *reading, uint64_t to_ns, struct error *err)
{
	struct summary *summary = close_window(reading, to_ns);

	summary->host = reading->rec->host;
	summary->labels = reading->rec->labels;
	summary->events &= trace_formats_kinds(reading->rec->formats) | 1u << EVENT_WAKEUP;
	/* Where only trips to user space were recorded, it is no loss that entries have no exit. */
	if (!(reading->found.event_types & 1u << TRACE_EXIT))
		summary->unpaired = 0;
	return reading->visit(reading->context, summary, err);
}

/* The window has no event. Makes it last until the quantum of `time_ns`, unless it can show VMs. */
static void pass_quiet_quanta(struct reading *reading, uint64_t time_ns)
{
	uint64_t end_ns = time_ns - into_quantum_ns(reading, time_ns);
	uint64_t quanta =
		reading->plan->quantum_ns ? (end_ns - reading->from_ns) / reading->plan->quantum_ns : 0;

	if (reading->last_vm_count &&
	    quanta <= (MAX_QUIET_VMS - reading->quiet_vm_count) / reading->last_vm_count) {
		reading->quiet_vm_count += quanta ? reading->last_vm_count : 0;
	} else if (end_ns > reading->next_ns) {
		reading->next_ns = end_ns;
		reading->is_long_quiet = true;
	}
}

/* Events that only add detail belong to a quantum too, but make none outside the recording's span. */
static bool turns_window(const struct reading *reading, const struct event *event)
{
	const struct recording *rec = reading->rec;

	return (event->type < TRACE_THREAD_END || event->type >= TRACE_SWITCH) && reading->found.first_ns &&
	       (!rec->has_overview || event->time_ns <= rec->overview.last_ns);
}

/* Moves on to the window that holds `time_ns`. */
static int turn_window(struct reading *reading, uint64_t time_ns, struct error *err)
{
	uint64_t target_ns = MIN(time_ns, reading->until_ns);
	int ret = 0;

	if (reading->stage == WAITING) {
		bool is_first = time_ns == reading->found.first_ns;

		/* Losses in front of the first event are the recording's own. */
		if (!is_first)
			close_window(reading, reading->since_ns);
		start_window(reading, is_first ? time_ns : reading->since_ns);
		if (reading->from_ns >= reading->until_ns) {
			reading->found.span_is_empty = true;
			reading->stage = ENDED;
		}
	}
	while (ret == 0 && reading->stage == MEASURING && time_ns >= reading->next_ns) {
		uint64_t to_ns = reading->next_ns;

		ret = send_window(reading, to_ns, err);
		start_window(reading, to_ns);
		if (to_ns == reading->until_ns)
			reading->stage = ENDED;
		else if (target_ns >= reading->next_ns)
			pass_quiet_quanta(reading, target_ns);
	}
	return ret;
}

static int take_events(struct reading *reading, const struct event *events, int count, struct error *err)
{
	struct pass_facts *found = &reading->found;
	const unsigned span_types = reading->rec->span_types;
	int fed = 0;

	for (int i = 0; i < count; i++) {
		found->event_types |= 1u << events[i].type;
		if (span_types & 1u << events[i].type) {
			found->first_ns = found->first_ns ?: events[i].time_ns;
			found->last_ns = MAX(found->last_ns, events[i].time_ns);
		} else if (!turns_window(reading, &events[i])) {
			doubts_see(&reading->rec->doubts, &events[i]);
			continue;
		}
		if (events[i].time_ns >= reading->next_ns) {
			int ret;

			pair_events(reading, events + fed, i - fed);
			fed = i;
			ret = turn_window(reading, events[i].time_ns, err);
			if (ret < 0 || reading->stage == ENDED)
				return ret;
		}
	}
	pair_events(reading, events + fed, count - fed);
	return 0;
}

/* Sends all windows but the last, which it leaves open. */
static int make_pass(struct reading *reading, struct error *err)
{
	struct recording *rec = reading->rec;
	const struct recording_plan *plan = reading->plan;
	struct window_config config = { plan->events,
					plan->per_vcpu,
					true,
					recorded_threads_directory(&rec->threads, &plan->config.vm_names),
					&reading->names,
					RECORDING_MAX_ACCESS_KEYS };
	struct event events[SOURCE_BATCH];
	struct source *source = NULL;
	int ret = recording_start_pass(&source, rec, err);

	pairer_free(reading->pairer);
	window_free(reading->win);
	reading->pairer = pairer_new(plan->slow ? &reading->watch : NULL);
	pairer_set_judge(reading->pairer, &rec->doubts.judge);
	reading->win = window_new(&config);
	reading->found = (struct pass_facts){ 0 };
	reading->stage = WAITING;
	reading->quiet_vm_count = 0;
	reading->next_ns = reading->since_ns;
	while (source && ret == 0 && reading->stage != ENDED) {
		int count = source_read(source, events, SOURCE_BATCH, err);

		if (count == 0)
			break;
		ret = count < 0 ? error_wrap(err, count, "%s: ", rec->path)
				: take_events(reading, events, count, err);
	}
	progress_end(&rec->progress);
	source_free(source);
	return ret;
}

static bool needs_overview(struct instant instant)
{
	return instant.kind == INSTANT_AGO ||
	       (instant.kind == INSTANT_AT && instant.ns >= FIRST_WALL_TIME_NS);
}

static int resolve(const struct recording *rec, struct instant instant, uint64_t *time_ns, struct error *err)
{
	const struct recording_overview *overview = &rec->overview;

	if (instant.kind == INSTANT_AGO)
		*time_ns = overview->last_ns + 1 - MIN(instant.ns, overview->last_ns);
	else if (instant.kind == INSTANT_AT &&
		 (instant.ns < FIRST_WALL_TIME_NS || overview->first_ns >= FIRST_WALL_TIME_NS))
		*time_ns = instant.ns;
	else if (instant.kind == INSTANT_AT && overview->has_wall_clock)
		*time_ns = MAX((int64_t)(instant.ns - overview->wall_shift_ns), 0);
	else if (instant.kind == INSTANT_AT)
		return error_set(err, -EUSAGE,
				 "%s has no wall clock; give --since and --until as a time before its end, "
				 "such as 2s, or on its own clock, from @%.6f to @%.6f",
				 rec->path, (double)overview->first_ns / NS_PER_S,
				 (double)overview->last_ns / NS_PER_S);
	return 0;
}

/* Sets the reading's window. A time of day is on the recording's day, whenever that was, and not on today. */
static int resolve_window(struct reading *reading, struct error *err)
{
	const struct recording_overview *overview = &reading->rec->overview;
	struct instant since = reading->plan->since, until = reading->plan->until;
	bool is_on_wall_clock = overview->first_ns >= FIRST_WALL_TIME_NS;
	uint64_t shift_ns = is_on_wall_clock ? 0 : overview->wall_shift_ns;
	uint64_t middle_ns = overview->first_ns / 2 + overview->last_ns / 2 + shift_ns;
	bool has_day = is_on_wall_clock || overview->has_wall_clock;
	int ret;

	if (has_day)
		since = instant_near(since, middle_ns);
	ret = resolve(reading->rec, since, &reading->since_ns, err);
	if (ret < 0)
		return ret;
	if (since.kind == INSTANT_AGO || (since.kind && since.ns < FIRST_WALL_TIME_NS))
		since = (struct instant){ INSTANT_AT, reading->since_ns + shift_ns };
	if (has_day && since.kind && until.repeats == REPEATS_DAILY)
		until = instant_as_until(until, since, 0);
	else if (has_day)
		until = instant_near(until, middle_ns);
	return resolve(reading->rec, until, &reading->until_ns, err);
}

/* What has been handed out cannot be taken back when the file tells of a gap late. */
static bool hands_out_early(const struct recording_plan *plan)
{
	return plan->quantum_ns || plan->slow || plan->until.kind;
}

static void choose_events(struct recording *rec, const struct recording_plan *plan)
{
	/* A slow exit is named with its access. */
	unsigned wanted = plan->slow ? EVENTS_ALL : plan->events;

	rec->wanted_kinds = wanted | (plan->skips_parts ? 0 : 1u << EVENT_WAKEUP);
	rec->kinds = tracepoint_kinds_for(wanted, !plan->skips_classes) | 1u << EVENT_WAKEUP;
	rec->span_types = 1u << TRACE_EXIT | 1u << TRACE_ENTRY;
	for (enum event_kind kind = EVENT_IOPORT; kind <= EVENT_MSR; kind++)
		rec->span_types |= (wanted >> kind & 1) << (TRACE_IOPORT + kind - EVENT_IOPORT);
	if (wanted & 1u << EVENT_USERSPACE)
		rec->span_types |= 1u << TRACE_USERSPACE_EXIT | 1u << TRACE_FPU_LOAD;
}

static int prepare(struct reading *reading, struct error *err)
{
	const struct recording_plan *plan = reading->plan;
	struct recording *rec = reading->rec;
	struct recording_overview overview;
	int ret = 0;

	rec->doubts.keeps_long_exits = plan->config.keep_long_exits;
	choose_events(rec, plan);
	if (needs_overview(plan->since) || needs_overview(plan->until) ||
	    (hands_out_early(plan) && input_can_seek(&rec->input)))
		ret = recording_get_overview(rec, &overview, err);
	if (ret == 0)
		ret = resolve_window(reading, err);
	if (ret == 0 && reading->since_ns > reading->until_ns)
		ret = error_set(err, -EUSAGE, "--since must be before --until");
	return ret;
}

/* Starts again if it learns of a gap that a sample may have spanned, and nothing is handed out yet. */
static int make_passes(struct reading *reading, struct error *err)
{
	struct recording *rec = reading->rec;
	bool can_repeat = input_can_seek(&rec->input) && !hands_out_early(reading->plan);
	int ret = make_pass(reading, err);

	if (ret == 0 && can_repeat && rec->has_learnt_late && !rec->has_overview) {
		doubts_forget_gaps(&rec->doubts);
		ret = make_pass(reading, err);
	}
	if (ret == 0 && can_repeat && rec->doubts.found.gap_came_late)
		ret = make_pass(reading, err);
	return ret;
}

int recording_summarize(struct recording *rec, const struct recording_plan *plan, summary_visitor *visit,
			void *context, struct error *err)
{
	struct reading reading = {
		.rec = rec,
		.plan = plan,
		.visit = visit,
		.context = context,
		.until_ns = UINT64_MAX,
		.names = { lookup_name },
		.watch = { plan->slow ? plan->slow->threshold_ns : 0, pass_on_slow },
	};
	int ret = prepare(&reading, err);

	if (ret == 0)
		ret = make_passes(&reading, err);
	if (ret == 0 && reading.stage == MEASURING) {
		reading.is_at_end = true;
		ret = send_window(&reading, MAX(reading.found.last_ns, reading.from_ns), err);
	}
	if (reading.pairer && pairer_lacks_switches(reading.pairer))
		recording_note(
			rec, "The recording has switches, but lacks wake-ups or the switches of other tasks, "
			     "so its exits are not split into parts. Record sched:sched_switch and "
			     "sched:sched_waking on all CPUs, with no filter.");
	reading.found.span_is_empty |= reading.stage == WAITING && reading.found.first_ns;
	reading.found.last_ns = MAX(reading.found.last_ns, rec->overview.last_ns);
	reading.found.gaps_came_late = rec->has_learnt_late && !input_can_seek(&rec->input);
	if (ret == 0)
		ret = recording_report_problems(rec, plan->events, &reading.found, err);
	pairer_free(reading.pairer);
	window_free(reading.win);
	return ret;
}
