/* payload.c: alerts as Alertmanager and webhooks take them. */
#include "aggregator/alerts/notifiers/payload.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "aggregator/alerts/print.h"
#include "common/base/text.h"
#include "common/model/label_names.h"

/* Nothing here may change while a place fires, or differ between aggregators. "s*" leaves out a NULL. */
static json_t *labels_of(const struct alert *alert, const struct place *place, struct arena *arena)
{
	json_t *name = json_sprintf("Kvmstat%c%s", toupper((unsigned char)*alert->kind),
				    alert->kind + !!*alert->kind);
	json_t *labels =
		json_pack("{so* ss ss ss* ss* ss* ss* ss* ss* ss* ss* ss*}", "alertname", name, "incident",
			  alert->id, "kind", alert->kind, "rule", alert->rule, "severity", alert->severity,
			  "event", alert->event, "host_group", place->host_group, "host", place->host, "vm",
			  place->vm, "vm_id", place->vm_id, "ev_name", alert->ev_name, "limit", alert->limit);

	for (const struct label *label = place->labels.items; label < END_OF(&place->labels); label++)
		json_object_set_new(labels, label_name_of_host(label->key, arena), json_string(label->value));
	for (const struct label *label = place->vm_labels.items; label < END_OF(&place->vm_labels); label++)
		json_object_set_new(labels, label_name_of_vm(label->key, arena), json_string(label->value));
	return labels;
}

static const char *link_to(const struct alert *alert, const char *page_url, struct arena *arena)
{
	if (!page_url)
		return NULL;
	/* Unlike the text of a stored alert, this comes from an option, and need not be UTF-8. */
	page_url = text_to_utf8(arena, page_url, strlen(page_url), SIZE_MAX);
	return alert->query ? arena_printf(arena, "%s?%s", page_url, alert->query) : page_url;
}

char *payload_alertmanager(const struct alert *alert, size_t first, size_t count, uint64_t lapses_ns,
			   const char *page_url)
{
	struct arena arena = { 0 };
	const char *link = link_to(alert, page_url, &arena);
	const char *ratio = alert->ratio.type ? arena_printf(&arena, "%.2f", alert->ratio.real) : NULL;
	json_t *entries = json_array();
	json_t *annotations = json_pack("{ss ss* ss* ss* ss ss* ss* ss* ss*}", "summary", alert->summary,
					"description", alert->description, "command", alert->command, "url",
					link, "id", alert->id, "ratio", ratio, "outcome", alert->outcome,
					"cause", alert->cause, "culprit", alert->culprit);
	char *text;

	for (size_t i = first; i < MIN(first + count, alert->places.count); i++) {
		const struct place *place = &alert->places.items[i];
		uint64_t start_ns = place->since_ns ?: alert->start_ns;
		uint64_t end_ns = MAX(start_ns, place->until_ns ?: alert->end_ns ?: lapses_ns);

		json_array_append_new(entries,
				      json_pack("{so sO ss ss ss*}", "labels",
						labels_of(alert, place, &arena), "annotations", annotations,
						"startsAt", time_rfc3339(start_ns).text, "endsAt",
						time_rfc3339(end_ns).text, "generatorURL", link));
	}
	text = json_dumps(entries, JSON_COMPACT | JSON_EMBED);
	json_decref(annotations);
	json_decref(entries);
	arena_release(&arena);
	return text;
}

char *payload_webhook(const struct alert *alert, const char *page_url)
{
	struct arena arena = { 0 };
	size_t size_bytes;
	char *text;
	FILE *out = open_memstream(&text, &size_bytes);

	fprintf(out, "{\"version\":1,\"status\":\"%s\",\"url\":", alert->end_ns ? "resolved" : "firing");
	if (page_url)
		text_put_json(out, link_to(alert, page_url, &arena));
	else
		fputs("null", out);
	fputs(",\"alert\":", out);
	alert_print_json(out, alert);
	fputs("}\n", out);
	fclose(out);
	arena_release(&arena);
	return text;
}
