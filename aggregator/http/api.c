/* api.c: turns parameters into options, and calls the endpoint that the path names. */
#include "aggregator/http/api.h"

#include <string.h>

#include "aggregator/queries/alerts.h"
#include "aggregator/queries/diff.h"
#include "aggregator/queries/explain.h"
#include "aggregator/queries/heat/heat.h"
#include "aggregator/queries/hosts.h"
#include "aggregator/queries/labels.h"
#include "aggregator/queries/overview.h"
#include "aggregator/queries/page_times.h"
#include "aggregator/queries/protocol.h"
#include "aggregator/queries/report.h"
#include "aggregator/queries/sides.h"
#include "aggregator/queries/vms.h"

static const struct api_endpoint *const endpoints[] = {
	&report_endpoint,	 &diff_endpoint,     &explain_endpoint, &hosts_endpoint, &alerts_endpoint,
	&packed_report_endpoint, &overview_endpoint, &columns_endpoint, &times_endpoint, &vms_endpoint,
	&labels_endpoint,	 &heat_endpoint,     &sides_endpoint,
};

static const struct api_endpoint *find_endpoint(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(endpoints); i++)
		if (strcmp(endpoints[i]->name, name) == 0)
			return endpoints[i];
	return NULL;
}

static bool takes_format(const struct api_endpoint *endpoint)
{
	for (const struct option_group *const *group = endpoint->groups; *group; group++)
		if (*group == &output_options)
			return true;
	return false;
}

static int read_parameters(const struct api_endpoint *endpoint, const struct api_request *request,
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

static const char *content_type(const struct api_endpoint *endpoint, const struct endpoint_call *call)
{
	static const char *const types[] = {
		[FORMAT_TABLE] = TYPE_TEXT,
		[FORMAT_JSON] = TYPE_JSON,
		[FORMAT_CSV] = "text/csv; charset=utf-8",
	};
	const struct options *options =
		call->divided && options_given(call->divided, "format") ? call->divided : call->options;

	if (takes_format(endpoint))
		return types[((const struct output *)options_values(options, &output_options))->format];
	return endpoint->content_type ?: TYPE_JSON;
}

int api_answer(const struct api_request *request, struct reply *reply, struct error *err)
{
	const struct api_endpoint *endpoint = find_endpoint(request->name);
	struct endpoint_call call = { .max_rows = request->max_rows, .out = reply->out };
	struct options *options, *divided = NULL;
	int ret;

	if (!endpoint)
		return error_set(err, -ENOSYS,
				 "no such call; " API_PREFIX
				 " has report, explain, diff, hosts, vms, labels and alerts");
	options = options_new(endpoint->groups);
	ret = read_parameters(endpoint, request, options, &divided, err);
	if (ret < 0)
		goto out;
	ret = readers_take(request->readers, request->deadline_ns, &call.store, err);
	if (ret < 0)
		goto out;
	call.options = options;
	call.divided = divided;
	call.store_options = request->store_options;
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
