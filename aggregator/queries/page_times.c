/* page_times.c: the endpoint that reads the times of the web page's URL. */
#include "aggregator/queries/page_times.h"

#include <inttypes.h>

#include "common/base/times.h"

struct page_times {
	struct instant since, until, at;
};

#define FIELD(name) offsetof(struct page_times, name)
static const struct option_def defs[] = {
	{ "since", "TIME", option_instant, FIELD(since), "the start of a window" },
	{ "until", "TIME", option_instant, FIELD(until), "its end" },
	{ "at", "TIME", option_instant, FIELD(at), "a time within it" },
	{ 0 },
};
static const struct option_group page_times_options = { "Times", defs, sizeof(struct page_times) };

static void put_time(FILE *out, const char *before, struct instant given, struct instant resolved)
{
	fputs(before, out);
	if (resolved.kind == INSTANT_UNSET)
		fputs("null", out);
	else if (resolved.kind == INSTANT_AGO)
		fprintf(out, "{\"ago_ns\": %" PRIu64 "}", resolved.ns);
	else
		fprintf(out, "{\"time\": \"%s\", \"has_zone\": %s}", time_rfc3339(resolved.ns).text,
			given.time.has_zone ? "true" : "false");
}

static int print_times(const struct endpoint_call *call, struct error *err)
{
	const struct page_times *times = options_values(call->options, &page_times_options);

	put_time(call->out, "{\"since\": ", times->since, instant_as_since(times->since, call->now_ns));
	put_time(call->out, ", \"until\": ", times->until,
		 instant_as_until(times->until, times->since, call->now_ns));
	put_time(call->out, ", \"at\": ", times->at, instant_as_until(times->at, times->since, call->now_ns));
	fputs("}\n", call->out);
	return 0;
}

const struct api_endpoint times_endpoint = { "times", { &page_times_options }, NULL, print_times };
