/* alert_json.c: reads alerts from JSON. */
#include "aggregator/alerts/alert_json.h"

#include <jansson.h>

#define TEXT_OF(name) json_string_value(json_object_get(object, name))
#define NUMBER_OF(name) json_number_value(json_object_get(object, name))
#define GET_TEXT(member, header) item->member = arena_strdup(arena, TEXT_OF(#member));
#define GET_TIME(name, member, header)                                                  \
	if (TEXT_OF(name) && time_parse_rfc3339(TEXT_OF(name), &item->member, err) < 0) \
		return error_wrap(err, -EBADMSG, "an alert's " name ": ");
#define GET_COUNT(member) item->member = MIN(MAX(NUMBER_OF(#member), 0), UINT32_MAX);
#define GET_REAL(name, member, header, unit)                                                       \
	item->member = json_is_number(json_object_get(object, name)) ? value_real(NUMBER_OF(name)) \
								     : value_absent();
#define GET_LABELS(member, header) item->member = decode_labels(json_object_get(object, #member), arena);

static struct labels decode_labels(json_t *object, struct arena *arena)
{
	struct label *items = ARENA_NEW(arena, struct label, json_object_size(object)), *label = items;

	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
		*label++ = (struct label){ arena_strdup(arena, json_object_iter_key(at)),
					   arena_strdup(arena, json_string_value(json_object_iter_value(at))
								       ?: "") };
	return (struct labels){ items, label - items };
}

static int decode_place(const json_t *object, struct arena *arena, struct place *item, struct error *err)
{
	*item = (struct place){ 0 };
	PLACE_FIELDS(GET_TEXT, GET_TIME, GET_LABELS)
	return 0;
}

static int decode_alert(const json_t *object, struct arena *arena, struct alert *item, struct error *err)
{
	const json_t *places = json_object_get(object, "places");
	int ret = 0;

	ALERT_FIELDS(GET_TEXT, GET_TIME, GET_COUNT, GET_REAL)
	if (!item->id || !item->kind || !item->summary || !item->start_ns)
		return error_set(err, -EBADMSG, "an alert lacks its id, kind, start or summary");
	for (size_t i = 0; ret == 0 && i < json_array_size(places); i++)
		ret = decode_place(json_array_get(places, i), arena, ARENA_PUSH(arena, &item->places), err);
	/* An alert of 0.1.0 has none, and is about its whole scope. */
	if (!item->places.count)
		*ARENA_PUSH(arena, &item->places) =
			(struct place){ item->host_group, item->host, item->vm, item->vm_id, item->start_ns };
	return ret;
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
