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

int reporter_fill(struct reporter *reporter, struct report *report, struct error *err)
{
	if (reporter->remote)
		return remote_fill_report(reporter->remote, report, err);
	return store_fill_report(reporter->store, report, clock_ns(CLOCK_REALTIME), err);
}
