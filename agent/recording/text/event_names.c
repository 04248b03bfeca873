/* event_names.c: which of the events that a text names are wanted. */
#include "agent/recording/text/event_names.h"

#include <stdio.h>
#include <stdlib.h>

/* More than any kernel has. Past it, only names like KVM's are looked at. */
#define MAX_OTHER_EVENTS 4096
#define MAX_EVENT_NAME_BYTES 64

void text_event_names_release(struct text_event_names *names)
{
	keymap_release(&names->spellings);
	free(names->types.items);
}

/* `spelling` is "kvm_exit", or from perf "kvm:kvm_exit", which may have modifiers behind a third colon. */
static int classify_name(struct text_event_names *names, char *spelling, enum record_type *type,
			 struct error *err)
{
	struct recording *rec = names->rec;
	char *rest = spelling, *first = strsep(&rest, ":"), *name = rest ? strsep(&rest, ":") : first;
	const struct tracepoint *point = tracepoint_find(name == first ? NULL : first, name);

	names->have_systems |= name != first;
	*type = point && point->kinds & rec->kinds ? tracepoint_record_type(point) : RECORD_UNKNOWN;
	if (point)
		trace_formats_add_printed(rec->formats, tracepoint_record_type(point));
	if (!*type && *name)
		keymap_add_text(&rec->other_events,
				point		? arena_printf(&rec->arena, "%s:%s", point->system, name)
				: name != first ? arena_printf(&rec->arena, "%s:%s", first, name)
						: name);
	return trace_formats_check_event(name, err);
}

int text_event_names_find(struct text_event_names *names, struct text_span name, enum record_type *type,
			  struct error *err)
{
	uint32_t index = keymap_find(&names->spellings, name.at, name.length);
	char spelling[MAX_EVENT_NAME_BYTES + 1];
	int ret;

	*type = index == KEYMAP_NONE ? RECORD_UNKNOWN : names->types.items[index];
	if (index != KEYMAP_NONE || name.length > MAX_EVENT_NAME_BYTES)
		return 0;
	snprintf(spelling, sizeof(spelling), "%.*s", (int)name.length, name.at);
	if (names->types.count >= MAX_OTHER_EVENTS && !strstr(spelling, "kvm_"))
		return 0;
	if (names->types.count >= 2 * MAX_OTHER_EVENTS)
		return error_set(err, -EFBIG, "there are more names of events than any kernel has");
	ret = classify_name(names, spelling, type, err);
	keymap_add(&names->spellings, name.at, name.length);
	*VECTOR_PUSH(&names->types) = *type;
	return ret;
}

bool text_is_paired_event(struct text_span name)
{
	char spelling[MAX_EVENT_NAME_BYTES + 1];

	snprintf(spelling, sizeof(spelling), "%.*s", (int)name.length, name.at);
	return tracepoint_find("kvm", strncmp(spelling, "kvm:", strlen("kvm:")) ? spelling
										: spelling + strlen("kvm:"));
}
