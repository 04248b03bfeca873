/* tracker_json.c: a tracker's findings as JSON, to outlast a restart and to be shared among aggregators. */
#include "aggregator/alerts/findings/tracker_json.h"

#include <jansson.h>
#include <stdlib.h>

/* One list of the members, by name and field, serves for writing and for reading. */
/* clang-format off */
#define TEXTS(TEXT)                                                                                     \
	TEXT(host_group, scope.host_group) TEXT(host, scope.host) TEXT(vm, scope.vm)                    \
	TEXT(vm_id, scope.vm_id) TEXT(ev_name, scope.ev_name) TEXT(change, change)
#define INTEGERS(INTEGER)                                                                               \
	INTEGER(pid, scope.pid) INTEGER(shared, shared) INTEGER(accepted, accepted)                     \
	INTEGER(dipped, dipped) INTEGER(onset_ns, onset_ns) INTEGER(fired_ns, fired_ns)                 \
	INTEGER(judged_ns, judged_ns) INTEGER(bad_steps, bad_steps) INTEGER(calm_steps, calm_steps)     \
	INTEGER(left_steps, left_steps) INTEGER(clear_steps, clear_steps)                               \
	INTEGER(trouble, scope.trouble) INTEGER(mild, mild)
#define REALS(REAL)                                                                                     \
	REAL(value) REAL(actual_ns) REAL(expected_ns) REAL(exits) REAL(seconds) REAL(runq_ns)          \
	REAL(watched_ns) REAL(unpaired) REAL(whole_ns) REAL(vms)
/* clang-format on */

/* jansson sets nothing for a NULL value. */
#define PUT_TEXT(name, field) json_object_set_new(object, #name, json_string(finding->field));
#define PUT_INTEGER(name, field) json_object_set_new(object, #name, json_integer(finding->field));
#define PUT_REAL(name) json_object_set_new(object, #name, json_real(finding->figures.name));
#define GET_TEXT(name, field) finding.field = json_string_value(json_object_get(object, #name));
#define GET_INTEGER(name, field) finding.field = json_integer_value(json_object_get(object, #name));
#define GET_REAL(name) finding.figures.name = json_number_value(json_object_get(object, #name));

static json_t *findings_to_json(const struct findings *findings, const struct alerts *firing)
{
	json_t *array = json_array();

	for (size_t i = 0; i < findings->count; i++) {
		const struct finding *finding = &findings->items[i];
		json_t *object = json_object();

		TEXTS(PUT_TEXT)
		INTEGERS(PUT_INTEGER)
		REALS(PUT_REAL)
		if (firing && finding->alert != NO_ALERT)
			json_object_set_new(object, "alert", json_string(firing->items[finding->alert].id));
		json_array_append_new(array, object);
	}
	return array;
}

char *tracker_save(const struct tracker *tracker)
{
	json_t *document = json_pack("{sI so so}", "judged_until_ns", (json_int_t)tracker->judged_until_ns,
				     "findings", findings_to_json(&tracker->findings, &tracker->firing),
				     "cleared", findings_to_json(&tracker->cleared, NULL));
	char *text = json_dumps(document, JSON_COMPACT);

	json_decref(document);
	return text;
}

/* The findings borrow their text from `array`. */
static void findings_from_json(const json_t *array, const struct alerts *firing, struct findings *findings)
{
	findings->count = 0;
	for (size_t i = 0; i < json_array_size(array); i++) {
		const json_t *object = json_array_get(array, i);
		const struct alert *alert =
			alerts_find(firing, json_string_value(json_object_get(object, "alert")) ?: "");
		struct finding finding = { .alert = alert ? alert - firing->items : NO_ALERT };

		TEXTS(GET_TEXT)
		INTEGERS(GET_INTEGER)
		REALS(GET_REAL)
		if (finding.scope.host_group && finding.scope.trouble <= TROUBLE_OVERHEAD)
			*VECTOR_PUSH(findings) = finding;
	}
}

int tracker_load(struct tracker *tracker, const char *json, const struct alerts *firing, struct error *err)
{
	json_t *document = json_loads(json, 0, NULL), *findings, *cleared;
	json_int_t judged_until_ns;

	if (json_unpack(document, "{sI so so}", "judged_until_ns", &judged_until_ns, "findings", &findings,
			"cleared", &cleared) < 0) {
		json_decref(document);
		return error_set(err, -EBADMSG, "the stored findings of %s are damaged", tracker->name);
	}
	tracker->judged_until_ns = judged_until_ns;
	tracker->firing = *firing;
	tracker->ended = (struct alerts){ 0 };
	findings_from_json(findings, firing, &tracker->findings);
	findings_from_json(cleared, firing, &tracker->cleared);
	tracker_compact(tracker);
	json_decref(document);
	return 0;
}
