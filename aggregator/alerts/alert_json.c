/* alert_json.c: alerts as they are stored. */
#include "aggregator/alerts/alert_json.h"

#include <jansson.h>
#include <string.h>

#include "common/base/text.h"

/* jansson refuses stray bytes, and a rule's severity or globs may have come from a file in Latin-1. */
static json_t *encode_text(const char *text, struct arena *arena)
{
	return text ? json_string(text_to_utf8(arena, text, strlen(text), SIZE_MAX)) : NULL;
}

/* jansson sets no member for a NULL value, which is also what it makes of a number that is not finite. */
#define PUT(name, value) json_object_set_new(object, name, value);
#define PUT_TEXT(member, header) PUT(#member, encode_text(alert->member, &arena))
#define PUT_TIME(name, member, header) \
	PUT(name, alert->member ? json_string(time_rfc3339(alert->member).text) : NULL)
#define PUT_COUNT(member) PUT(#member, json_integer(alert->member))
#define PUT_REAL(name, member, header, unit) PUT(name, json_real(alert->member))

char *alerts_encode(const struct alerts *list)
{
	json_t *array = json_array(), *document = json_pack("{so}", "alerts", array);
	struct arena arena = { 0 };
	char *text;

	for (const struct alert *alert = list->items; alert < END_OF(list); alert++) {
		json_t *object = json_object();

		ALERT_FIELDS(PUT_TEXT, PUT_TIME, PUT_COUNT, PUT_REAL)
		json_array_append_new(array, object);
	}
	text = json_dumps(document, JSON_COMPACT);
	json_decref(document);
	arena_release(&arena);
	return text;
}

#define TEXT_OF(name) json_string_value(json_object_get(object, name))
#define NUMBER_OF(name) json_number_value(json_object_get(object, name))
#define GET_TEXT(member, header) alert->member = arena_strdup(arena, TEXT_OF(#member));
#define GET_TIME(name, member, header)                                                   \
	if (TEXT_OF(name) && time_parse_rfc3339(TEXT_OF(name), &alert->member, err) < 0) \
		return error_wrap(err, -EBADMSG, "an alert's " name ": ");
#define GET_COUNT(member) alert->member = MIN(MAX(NUMBER_OF(#member), 0), UINT32_MAX);
#define GET_REAL(name, member, header, unit) alert->member = NUMBER_OF(name);

static int decode_alert(const json_t *object, struct arena *arena, struct alert *alert, struct error *err)
{
	ALERT_FIELDS(GET_TEXT, GET_TIME, GET_COUNT, GET_REAL)
	if (!alert->id || !alert->kind || !alert->summary || !alert->start_ns)
		return error_set(err, -EBADMSG, "an alert lacks its id, kind, start or summary");
	return 0;
}

int alerts_decode(const char *json, size_t size_bytes, struct arena *arena, struct alerts *list,
		  struct error *err)
{
	json_t *document = json_loadb(json, size_bytes, JSON_DECODE_INT_AS_REAL, NULL);
	const json_t *array = json_object_get(document, "alerts");
	int ret = json_is_array(array) ? 0 : error_set(err, -EBADMSG, "not a list of alerts");

	for (size_t i = 0; ret == 0 && i < json_array_size(array); i++) {
		struct alert alert = { 0 };

		ret = decode_alert(json_array_get(array, i), arena, &alert, err);
		if (ret == 0)
			alerts_add(list, &alert, arena);
	}
	json_decref(document);
	return ret;
}
