/* reporter.c: chooses between the store and a server. */
#include "aggregator/queries/reporter.h"

int reporter_open(struct reporter *reporter, const struct options *options, struct error *err)
{
	int ret;

	*reporter = (struct reporter){ 0 };
	ret = remote_open(&reporter->remote, options, err);
	if (ret < 0 || reporter->remote)
		return ret;
	return store_open(&reporter->store, options_values(options, &store_options), STORE_READ, err);
}

void reporter_close(struct reporter *reporter)
{
	remote_close(reporter->remote);
	store_close(reporter->store);
}

int reporter_report(struct reporter *reporter, const struct query *query, struct report **out,
		    struct error *err)
{
	if (reporter->remote)
		return remote_report(reporter->remote, query, out, err);
	return store_report(reporter->store, query, clock_ns(CLOCK_REALTIME), 0, out, err);
}
