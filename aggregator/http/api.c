/* api.c: turns parameters into options, and puts them to a question. */
#include "aggregator/http/api.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/http/overview.h"
#include "aggregator/net/protocol.h"
#include "aggregator/net/question.h"

static int make_report(const struct asking *asking, struct query *query, struct report **report,
		       struct error *err)
{
	*query = query_from_options(asking->options);
	return store_report(asking->store, query, asking->now_ns, asking->max_rows, report, err);
}

static int print_report(const struct asking *asking, struct error *err)
{
	struct output output = *(struct output *)options_values(asking->options, &output_options);
	struct report *report;
	struct query query;
	int ret = make_report(asking, &query, &report, err);

	if (ret < 0)
		return ret;
	output.aside = asking->aside;
	report_print(asking->out, report, &output);
	report_free(report);
	return 0;
}

static int pack_report(const struct asking *asking, struct error *err)
{
	struct report *report;
	struct query query;
	size_t size_bytes;
	uint8_t *data;
	int ret = make_report(asking, &query, &report, err);

	if (ret < 0)
		return ret;
	report_pack(report, &data, &size_bytes);
	fwrite(data, 1, size_bytes, asking->out);
	free(data);
	report_free(report);
	return 0;
}

static const struct question report_question = {
	.name = "report",
	.groups = { &selection_options, &report_shape_options, &output_options },
	.answer = print_report,
};

static const struct question packed_question = {
	.name = API_PACKED_REPORT,
	.groups = { &selection_options, &report_shape_options },
	.answer = pack_report,
};

static const struct question *const questions[] = {
	&report_question, &diff_question,     &hosts_question,	 &alerts_question,
	&packed_question, &overview_question, &columns_question,
};

static const struct question *find_question(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(questions); i++)
		if (strcmp(questions[i]->name, name) == 0)
			return questions[i];
	return NULL;
}

static bool takes_format(const struct question *question)
{
	for (const struct option_group *const *group = question->groups; *group; group++)
		if (*group == &output_options)
			return true;
	return false;
}

static int read_parameters(const struct question *question, const struct api_request *request,
			   struct options *options, struct options **divided, struct error *err)
{
	int ret = 0;

	if (request->parameter_count && !question->groups[0])
		return error_set(err, -EUSAGE, "%s takes no parameters", question->name);
	for (size_t i = 0; i < request->parameter_count && ret >= 0; i++) {
		const struct parameter *parameter = &request->parameters[i];

		if (question->divider && !*divided && strcmp(parameter->name, question->divider) == 0)
			*divided = options_new(question->groups);
		else
			ret = options_set(*divided ?: options, parameter->name, parameter->value, err);
	}
	if (ret >= 0 && takes_format(question) && !options_given(options, "format"))
		ret = options_set(options, "format", "json", err);
	options_finish(options);
	return ret;
}

static const char *content_type(const struct question *question, const struct asking *asking)
{
	static const char *const types[] = {
		[FORMAT_TABLE] = TYPE_TEXT,
		[FORMAT_JSON] = TYPE_JSON,
		[FORMAT_CSV] = "text/csv; charset=utf-8",
	};
	const struct options *options = asking->divided && options_given(asking->divided, "format")
						? asking->divided
						: asking->options;

	if (takes_format(question))
		return types[((const struct output *)options_values(options, &output_options))->format];
	return question == &packed_question ? "application/x-protobuf" : TYPE_JSON;
}

int api_answer(const struct api_request *request, struct reply *reply, struct error *err)
{
	const struct question *question = find_question(request->name);
	struct asking asking = { .max_rows = request->max_rows, .out = reply->out };
	struct options *options, *divided = NULL;
	int ret;

	if (!question)
		return error_set(err, -ENOSYS,
				 "no such call; " API_PREFIX " has report, diff, hosts and alerts");
	options = options_new(question->groups);
	ret = read_parameters(question, request, options, &divided, err);
	if (ret < 0)
		goto out;
	ret = readers_take(request->readers, request->deadline_ns, &asking.store, err);
	if (ret < 0)
		goto out;
	asking.options = options;
	asking.divided = divided;
	asking.now_ns = clock_ns(CLOCK_REALTIME);
	asking.aside = reply->aside;
	reply->type = content_type(question, &asking);
	ret = question->answer(&asking, err);
	readers_return(request->readers, asking.store);
	reply->exit_status = ret;
out:
	options_free(divided);
	options_free(options);
	return ret;
}
