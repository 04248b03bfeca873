/*
 * sched_fields.c: reads a switch or a wake-up in either of its two spellings:
 *
 *	prev_comm=sh prev_pid=7 prev_prio=120 prev_state=S ==> next_comm=CPU 0/KVM next_pid=9 next_prio=120
 *	sh:7 [120] S ==> CPU 0/KVM:9 [120]
 *
 * A task's name may look like any of that. It has at most 15 bytes, so the last match that can still follow a
 * name is the true one.
 */
#include "agent/recording/text/sched_fields.h"

#include "agent/recording/text/scan.h"

#define NAME_BYTES (TASK_NAME_BYTES - 1)

struct task {
	const char *name;
	size_t name_bytes;
	uint64_t tid;
};

/* Reads `name`, `before_id`, a number and `after_id`, and moves past them. */
static bool scan_task(const char **at, const char *before_id, const char *after_id, struct task *task)
{
	const char *name = *at;

	for (size_t length = strnlen(name, NAME_BYTES) + 1; length--;) {
		const char *next = name + length;

		if (*next == *before_id && scan_text(&next, before_id + (*before_id == ' ')) &&
		    scan_number(&next, 10, &task->tid) && *next == ' ' && scan_text(&next, after_id)) {
			task->name = name;
			task->name_bytes = length;
			*at = next;
			return true;
		}
	}
	return false;
}

/* Letters, or raw the kernel's number. The plugin of the tools has "W" and "x" for newer states. */
static unsigned read_state(const char *at)
{
	static const char letters[] = "SDTtXZ";
	const char *letter;
	uint64_t state;

	if (scan_number(&at, 10, &state))
		return decode_task_state(state);
	at = scan_spaces(at);
	if (*at == 'R')
		return 0;
	letter = *at ? strchr(letters, *at) : NULL;
	return decode_task_state(letter ? 1u << (letter - letters) : 1);
}

static bool read_switch(struct keymap *task_names, const char *at, struct event *event)
{
	bool is_long = scan_text(&at, "prev_comm=");
	struct task prev, next;
	const char *state;

	at = is_long ? at : scan_spaces(at);
	if (!(is_long ? scan_task(&at, " prev_pid=", "prev_prio=", &prev) : scan_task(&at, ":", "[", &prev)))
		return false;
	state = at = strchr(at, ' ');
	if (!at || (is_long && !scan_text(&state, "prev_state=")))
		return false;
	at = strstr(at, is_long ? "next_comm=" : "==> ");
	if (!at)
		return false;
	at += strlen(is_long ? "next_comm=" : "==> ");
	if (!(is_long ? scan_task(&at, " next_pid=", "next_prio=", &next) : scan_task(&at, ":", "[", &next)))
		return false;
	event->type = TRACE_SWITCH;
	event->tid = prev.tid;
	event->other_tid = next.tid;
	event->task_name = decode_task_name(task_names, prev.name, prev.name_bytes);
	event->off = read_state(state);
	return true;
}

static bool read_wake(const char *at, struct event *event)
{
	bool is_long = scan_text(&at, "comm=");
	struct task task;

	at = is_long ? at : scan_spaces(at);
	if (!(is_long ? scan_task(&at, " pid=", "prio=", &task) : scan_task(&at, ":", "[", &task)))
		return false;
	event->other_tid = task.tid;
	return true;
}

enum decoded text_read_sched_fields(struct keymap *task_names, enum record_type type, const char *fields,
				    struct event *event)
{
	if (type == RECORD_SWITCH)
		return read_switch(task_names, fields, event) ? DECODED_EVENT : DECODED_DAMAGE;
	if (type != RECORD_HALT_END) {
		event->type = type == RECORD_WAKING ? TRACE_WAKING : TRACE_WAKEUP;
		return read_wake(fields, event) ? DECODED_EVENT : DECODED_DAMAGE;
	}
	/* "wait time 1234 ns, polling valid"; it is "poll time" if the vCPU did not sleep. */
	event->type = TRACE_HALT_END;
	return scan_text(&fields, "wait") || strstr(fields, "waited=1") ? DECODED_EVENT : DECODED_NOTHING;
}
