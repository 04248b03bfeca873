/* payload.c: alerts as Alertmanager and webhooks take them. */
#include "aggregator/alerts/notifiers/payload.h"

#include <ctype.h>

#include "aggregator/alerts/print.h"
#include "common/base/text.h"

struct member {
	const char *name, *text;
};

/* Leaves out the members that have no text. */
static void put_object(FILE *out, const struct member *members, size_t count)
{
	const char *before = "";

	fputc('{', out);
	for (size_t i = 0; i < count; i++) {
		if (!members[i].text)
			continue;
		fprintf(out, "%s\"%s\":", before, members[i].name);
		text_put_json(out, members[i].text);
		before = ",";
	}
	fputc('}', out);
}

/* Nothing here may change while an alert fires, or differ between aggregators. */
static void put_labels(FILE *out, const struct alert *alert)
{
	char name[32];
	const struct member labels[] = {
		{ "alertname", name },	   { "kind", alert->kind },
		{ "rule", alert->rule },   { "severity", alert->severity },
		{ "event", alert->event }, { "host_group", alert->host_group },
		{ "host", alert->host },   { "vm", alert->vm },
		{ "vm_id", alert->vm_id }, { "ev_name", alert->ev_name },
		{ "limit", alert->limit },
	};

	snprintf(name, sizeof(name), "Kvmstat%c%s", toupper((unsigned char)*alert->kind),
		 alert->kind + !!*alert->kind);
	put_object(out, labels, ARRAY_SIZE(labels));
}

static const char *link_to(const struct alert *alert, const char *page_url, struct arena *arena)
{
	return page_url && alert->query ? arena_printf(arena, "%s?%s", page_url, alert->query) : page_url;
}

static void put_entry(FILE *out, const struct alert *alert, const char *page_url, struct arena *arena)
{
	const char *link = link_to(alert, page_url, arena);
	const struct member annotations[] = {
		{ "summary", alert->summary },
		{ "description", alert->description },
		{ "command", alert->command },
		{ "url", link },
		{ "id", alert->id },
		{ "ratio", alert->ratio ? arena_printf(arena, "%.2f", alert->ratio) : NULL },
		{ "outcome", alert->outcome },
	};

	fputs("\"labels\":", out);
	put_labels(out, alert);
	fputs(",\"annotations\":", out);
	put_object(out, annotations, ARRAY_SIZE(annotations));
	fprintf(out, ",\"startsAt\":\"%s\"", time_rfc3339(alert->start_ns).text);
	if (link) {
		fputs(",\"generatorURL\":", out);
		text_put_json(out, link);
	}
}

static void put_event(FILE *out, const struct alert *alert, const char *page_url, struct arena *arena)
{
	fprintf(out, "{\"version\":1,\"status\":\"%s\",\"url\":", alert->end_ns ? "resolved" : "firing");
	if (page_url)
		text_put_json(out, link_to(alert, page_url, arena));
	else
		fputs("null", out);
	fputs(",\"alert\":", out);
	alert_print_json(out, alert);
	fputs("}\n", out);
}

static void put_only_labels(FILE *out, const struct alert *alert, const char *page_url, struct arena *arena)
{
	put_labels(out, alert);
}

static char *render(void (*put)(FILE *, const struct alert *, const char *, struct arena *),
		    const struct alert *alert, const char *page_url)
{
	struct arena arena = { 0 };
	size_t size_bytes;
	char *text;
	FILE *out = open_memstream(&text, &size_bytes);

	put(out, alert, page_url, &arena);
	fclose(out);
	arena_release(&arena);
	return text;
}

char *payload_labels(const struct alert *alert)
{
	return render(put_only_labels, alert, NULL);
}

char *payload_alertmanager(const struct alert *alert, const char *page_url)
{
	return render(put_entry, alert, page_url);
}

char *payload_webhook(const struct alert *alert, const char *page_url)
{
	return render(put_event, alert, page_url);
}
