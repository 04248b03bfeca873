/* report.c: the API's report, printed or packed. */
#include "aggregator/queries/report.h"

#include <stdlib.h>

#include "aggregator/queries/protocol.h"
#include "aggregator/queries/slow_exits.h"

static int make_report(const struct endpoint_call *call, bool wants_hints, struct query *query,
		       struct report **report, struct error *err)
{
	*query = query_from_options(call->options);
	query->wants_hints = wants_hints;
	return store_report(call->store, query, call->now_ns, call->max_rows, report, err);
}

static int print_report(const struct endpoint_call *call, struct error *err)
{
	struct output output = *(struct output *)options_values(call->options, &output_options);
	uint64_t slower_than_ns = *(uint64_t *)options_values(call->options, &slow_exits_options);
	struct report *report;
	struct query query;
	int ret;

	if (slower_than_ns)
		return slow_exits_answer(call, slower_than_ns, err);
	ret = make_report(call, output_wants_hints(&output), &query, &report, err);
	if (ret < 0)
		return ret;
	output.aside = call->aside;
	report_print(call->out, report, &output);
	report_free(report);
	return 0;
}

static int pack_report(const struct endpoint_call *call, struct error *err)
{
	struct report *report;
	struct query query;
	size_t size_bytes;
	uint8_t *data;
	/* How the client will print it is not known here. */
	int ret = make_report(call, true, &query, &report, err);

	if (ret < 0)
		return ret;
	report_pack(report, &data, &size_bytes);
	fwrite(data, 1, size_bytes, call->out);
	free(data);
	report_free(report);
	return 0;
}

const struct api_endpoint report_endpoint = {
	.name = "report",
	.groups = { &slow_exits_options, &selection_options, &report_shape_options, &output_options },
	.answer = print_report,
};

const struct api_endpoint packed_report_endpoint = {
	.name = API_PACKED_REPORT,
	.groups = { &selection_options, &report_shape_options },
	.answer = pack_report,
	.content_type = "application/x-protobuf",
};
