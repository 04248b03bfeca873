/* payload.c: alerts as Alertmanager and webhooks take them. */
#include "aggregator/alerts/notifiers/payload.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "aggregator/alerts/print.h"
#include "common/base/text.h"

/* Nothing here may change while an alert fires, or differ between aggregators. "s*" leaves out a NULL. */
static json_t *labels_of(const struct alert *alert)
{
	json_t *name = json_sprintf("Kvmstat%c%s", toupper((unsigned char)*alert->kind),
				    alert->kind + !!*alert->kind);

	return json_pack("{so* ss ss* ss* ss* ss* ss* ss* ss* ss* ss*}", "alertname", name, "kind",
			 alert->kind, "rule", alert->rule, "severity", alert->severity, "event", alert->event,
			 "host_group", alert->host_group, "host", alert->host, "vm", alert->vm, "vm_id",
			 alert->vm_id, "ev_name", alert->ev_name, "limit", alert->limit);
}

static const char *link_to(const struct alert *alert, const char *page_url, struct arena *arena)
{
	if (!page_url)
		return NULL;
	/* Unlike the text of a stored alert, this comes from an option, and need not be UTF-8. */
	page_url = text_to_utf8(arena, page_url, strlen(page_url), SIZE_MAX);
	return alert->query ? arena_printf(arena, "%s?%s", page_url, alert->query) : page_url;
}

/* Takes `object`, and writes its members with no braces around them. */
static char *members_of(json_t *object)
{
	char *text = json_dumps(object, JSON_COMPACT | JSON_EMBED);

	json_decref(object);
	return text;
}

char *payload_labels(const struct alert *alert)
{
	return members_of(labels_of(alert));
}

char *payload_alertmanager(const struct alert *alert, const char *page_url)
{
	struct arena arena = { 0 };
	const char *link = link_to(alert, page_url, &arena);
	json_t *entry = json_pack("{so s{ss ss* ss* ss* ss ss* ss* ss* ss*} ss ss*}", "labels",
				  labels_of(alert), "annotations", "summary", alert->summary, "description",
				  alert->description, "command", alert->command, "url", link, "id", alert->id,
				  "ratio", alert->ratio ? arena_printf(&arena, "%.2f", alert->ratio) : NULL,
				  "outcome", alert->outcome, "cause", alert->cause, "culprit", alert->culprit,
				  "startsAt", time_rfc3339(alert->start_ns).text, "generatorURL", link);

	arena_release(&arena);
	return members_of(entry);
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
