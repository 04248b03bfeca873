/* api.c: turns parameters into options, and puts them to a endpoint. */
#include "aggregator/http/api.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/queries/endpoint.h"
#include "aggregator/queries/overview.h"
#include "aggregator/queries/protocol.h"

static int make_report(const struct endpoint_call *request, struct query *query, struct report **report,
		       struct error *err)
{
	*query = query_from_options(request->options);
	return store_report(request->store, query, request->now_ns, request->max_rows, report, err);
}

static int print_report(const struct endpoint_call *request, struct error *err)
{
	struct output output = *(struct output *)options_values(request->options, &output_options);
	struct report *report;
	struct query query;
	int ret = make_report(request, &query, &report, err);

	if (ret < 0)
		return ret;
	output.aside = request->aside;
	report_print(request->out, report, &output);
	report_free(report);
	return 0;
}

static int pack_report(const struct endpoint_call *request, struct error *err)
{
	struct report *report;
	struct query query;
	size_t size_bytes;
	uint8_t *data;
	int ret = make_report(request, &query, &report, err);

	if (ret < 0)
		return ret;
	report_pack(report, &data, &size_bytes);
	fwrite(data, 1, size_bytes, request->out);
	free(data);
	report_free(report);
	return 0;
}

static const struct endpoint report_endpoint = {
	.name = "report",
	.groups = { &selection_options, &report_shape_options, &output_options },
	.answer = print_report,
};

static const struct endpoint packed_endpoint = {
	.name = API_PACKED_REPORT,
	.groups = { &selection_options, &report_shape_options },
	.answer = pack_report,
};

static const struct endpoint *const endpoints[] = {
	&report_endpoint, &diff_endpoint,     &hosts_endpoint,	 &alerts_endpoint,
	&packed_endpoint, &overview_endpoint, &columns_endpoint,
};

static const struct endpoint *find_endpoint(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(endpoints); i++)
		if (strcmp(endpoints[i]->name, name) == 0)
			return endpoints[i];
	return NULL;
}

static bool takes_format(const struct endpoint *endpoint)
{
	for (const struct option_group *const *group = endpoint->groups; *group; group++)
		if (*group == &output_options)
			return true;
	return false;
}

static int read_parameters(const struct endpoint *endpoint, const struct api_request *request,
			   struct options *options, struct options **divided, struct error *err)
{
	int ret = 0;

	if (request->parameter_count && !endpoint->groups[0])
		return error_set(err, -EUSAGE, "%s takes no parameters", endpoint->name);
	for (size_t i = 0; i < request->parameter_count && ret >= 0; i++) {
		const struct parameter *parameter = &request->parameters[i];

		if (endpoint->divider && !*divided && strcmp(parameter->name, endpoint->divider) == 0)
			*divided = options_new(endpoint->groups);
		else
			ret = options_set(*divided ?: options, parameter->name, parameter->value, err);
	}
	if (ret >= 0 && takes_format(endpoint) && !options_given(options, "format"))
		ret = options_set(options, "format", "json", err);
	options_finish(options);
	return ret;
}

static const char *content_type(const struct endpoint *endpoint, const struct endpoint_call *request)
{
	static const char *const types[] = {
		[FORMAT_TABLE] = TYPE_TEXT,
		[FORMAT_JSON] = TYPE_JSON,
		[FORMAT_CSV] = "text/csv; charset=utf-8",
	};
	const struct options *options = request->divided && options_given(request->divided, "format")
						? request->divided
						: request->options;

	if (takes_format(endpoint))
		return types[((const struct output *)options_values(options, &output_options))->format];
	return endpoint == &packed_endpoint ? "application/x-protobuf" : TYPE_JSON;
}

int api_answer(const struct api_request *request, struct reply *reply, struct error *err)
{
	const struct endpoint *endpoint = find_endpoint(request->name);
	struct endpoint_call call = { .max_rows = request->max_rows, .out = reply->out };
	struct options *options, *divided = NULL;
	int ret;

	if (!endpoint)
		return error_set(err, -ENOSYS,
				 "no such call; " API_PREFIX " has report, diff, hosts and alerts");
	options = options_new(endpoint->groups);
	ret = read_parameters(endpoint, request, options, &divided, err);
	if (ret < 0)
		goto out;
	ret = readers_take(request->readers, request->deadline_ns, &call.store, err);
	if (ret < 0)
		goto out;
	call.options = options;
	call.divided = divided;
	call.now_ns = clock_ns(CLOCK_REALTIME);
	call.aside = reply->aside;
	reply->type = content_type(endpoint, &call);
	ret = endpoint->answer(&call, err);
	readers_return(request->readers, call.store);
	reply->exit_status = ret;
out:
	options_free(divided);
	options_free(options);
	return ret;
}
