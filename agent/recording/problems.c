/* problems.c: says what was wrong with a recording that has been read, and how to make a better one. */
#include "agent/recording/problems.h"

#include "common/base/text.h"

#define MAX_LISTED_EVENTS 12
#define USERSPACE_EXIT "kvm:kvm_userspace_exit"
#define TYPE(name) (1u << TRACE_##name)

static const char *list_events(struct recording *rec, unsigned types)
{
	static const char *const names[] = {
		[TRACE_EXIT] = "kvm:kvm_exit",
		[TRACE_ENTRY] = "kvm:kvm_entry",
		[TRACE_IOPORT] = "kvm:kvm_pio",
		[TRACE_MMIO] = "kvm:kvm_mmio",
		[TRACE_MSR] = "kvm:kvm_msr",
		[TRACE_USERSPACE_EXIT] = USERSPACE_EXIT,
		[TRACE_FPU_LOAD] = "kvm:kvm_fpu",
		[TRACE_SWITCH] = "sched:sched_switch",
		[TRACE_WAKING] = "sched:sched_waking",
		[TRACE_WAKEUP] = "sched:sched_wakeup",
		[TRACE_HALT_END] = "kvm:kvm_vcpu_wakeup",
	};
	size_t others = keymap_count(&rec->other_events);
	struct strings list = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (types & 1u << i && names[i])
			strings_add(&list, names[i], &rec->arena);
	}
	for (size_t i = 0; i < MIN(others, MAX_LISTED_EVENTS); i++) {
		if (!strings_contain(&list, keymap_key(&rec->other_events, i)))
			strings_add(&list, keymap_key(&rec->other_events, i), &rec->arena);
	}
	if (others > MAX_LISTED_EVENTS)
		strings_add(&list, arena_printf(&rec->arena, "and %zu more", others - MAX_LISTED_EVENTS),
			    &rec->arena);
	if (!list.count && types & TYPE(THREAD_END))
		return "only the ends of threads";
	return list.count ? text_join(&rec->arena, &list, ", ") : "no events at all";
}

static bool is_by_perf(const struct recording *rec)
{
	return !strcmp(labels_get(&rec->labels, "engine"), "perf");
}

static const char *record_command(struct recording *rec, unsigned kinds, bool is_arm64)
{
	static const char *x86_only[] = { "kvm_pio", "kvm_msr", "kvm_fpu", "kvm_fast_mmio" };
	const char *command = is_by_perf(rec) ? "perf record -a" : "trace-cmd record -C mono";

	/* Exits get their classes, stops and parts from all the other events. */
	if (kinds & (1u << EVENT_VMEXIT | 1u << EVENT_WAKEUP))
		kinds = EVENTS_ALL;
	for (const struct tracepoint *point = tracepoints; point < tracepoints + tracepoint_count; point++) {
		/* perf notes the ends of threads by itself. */
		if (point->kinds & kinds && !point->is_spare &&
		    (tracepoint_record_type(point) != RECORD_PROCESS_EXIT || !is_by_perf(rec)) &&
		    !(is_arm64 &&
		      strings_contain(&(struct strings){ x86_only, ARRAY_SIZE(x86_only) }, point->name)))
			command =
				arena_printf(&rec->arena, "%s -e %s:%s", command, point->system, point->name);
	}
	return command;
}

static int explain_no_samples(struct recording *rec, unsigned kinds, const struct pass_facts *found,
			      struct error *err)
{
	enum event_kind kind = __builtin_ctz(kinds);
	bool is_arm64 = rec->formats && trace_formats_isa(rec->formats) == ISA_ARM64;
	unsigned described = rec->formats ? trace_formats_kinds(rec->formats) : 0;
	bool has_exits = described & 1u << EVENT_VMEXIT && found->event_types & TYPE(ENTRY);
	bool has_userspace =
		described & 1u << EVENT_USERSPACE && kind != EVENT_USERSPACE &&
		(found->event_types & TYPE(USERSPACE_EXIT) ||
		 keymap_find(&rec->other_events, USERSPACE_EXIT, strlen(USERSPACE_EXIT)) != KEYMAP_NONE);

	if (doubts_left_any_out(&rec->doubts))
		return error_set(
			err, -ENODATA,
			"%s: has only long samples that it cannot vouch for; --keep-long-exits keeps them",
			rec->path);
	if (found->event_types & TYPE(LOST) && has_exits && kind == EVENT_VMEXIT &&
	    found->event_types & TYPE(EXIT))
		return error_set(err, -ENODATA,
				 "%s: lost so many events that no %s sample is left; record with a larger "
				 "buffer: %s %s sleep 10",
				 rec->path, event_names[kind], record_command(rec, kinds, is_arm64),
				 is_by_perf(rec) ? "-m 64M" : "-b 65536");
	if (has_exits && kind == EVENT_VMEXIT && found->event_types & TYPE(EXIT))
		return error_set(
			err, -ENODATA,
			"%s: has exits and entries, but no exit that an entry of the same thread follows; "
			"record for longer, on all CPUs and with no filter on kvm_entry",
			rec->path);
	if (has_exits && is_arm64 && (kind == EVENT_IOPORT || kind == EVENT_MSR)) {
		recording_note(rec, "The recording is of arm64, which has no %s exits.", event_names[kind]);
		return 0;
	}
	if (has_exits && kind == EVENT_WAKEUP && found->event_types & TYPE(SWITCH)) {
		recording_note(rec, "The recording has switches, but no halt that slept and was woken.");
		return 0;
	}
	if (has_exits && kind != EVENT_VMEXIT && described & kinds) {
		recording_note(rec,
			       "The recording has exits, but no %s sample. If its events were not recorded, "
			       "use: %s sleep 10",
			       event_names[kind], record_command(rec, kinds, is_arm64));
		return 0;
	}
	return error_set(err, -ENODATA,
			 "%s: has no %s samples. It holds %s%s. While a VM runs, record with: %s sleep 10",
			 rec->path, event_names[kind], list_events(rec, found->event_types),
			 has_userspace ? "; try --event userspace" : "",
			 record_command(rec, kinds, is_arm64));
}

int recording_report_problems(struct recording *rec, unsigned kinds, const struct pass_facts *found,
			      struct error *err)
{
	const char *unused = recorded_threads_unused_name(&rec->threads);

	if (found->gaps_came_late)
		recording_note(rec, "The pipe told of some losses too late, or gave events too late, so a "
				    "sample may span them. Read from a file, none can.");
	if (found->event_types & TYPE(EXIT) || found->sampled_kinds || doubts_left_any_out(&rec->doubts))
		doubts_explain(&rec->doubts, &rec->notes, &rec->arena);
	if (found->has_unknown_exits)
		recording_note(
			rec,
			"Some exits are of an instruction set or have a name that kvmstat does not know. "
			"They are shown as recorded, in class other, so halts among them count as latency.");
	if (unused && found->sampled_kinds)
		recording_note(rec,
			       "--vm-name %s names nothing that has samples; --group-by vm lists what does.",
			       unused);
	if (rec->damage.message[0])
		return error_set(err, -EBADMSG, "%s: %s; %s", rec->path, rec->damage.message,
				 found->sampled_kinds ? "the results are of what could be read"
						      : "no sample could be read");
	if (found->span_is_empty)
		return error_set(
			err, -ENODATA,
			"%s: its events are from @%.6f to @%.6f, which --since and --until leave out",
			rec->path, (double)found->first_ns / NS_PER_S, (double)found->last_ns / NS_PER_S);
	return found->sampled_kinds ? 0 : explain_no_samples(rec, kinds, found, err);
}
