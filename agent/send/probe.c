/* probe.c: asks an aggregator whether it would take this agent's summaries. */
#include "agent/send/link.h"

/* Tries each address once. */
static int greet(struct link *link, struct error *err)
{
	for (;;) {
		struct link_news news;

		link_step(link, &news);
		if (news.kind == LINK_CAME_UP)
			return 0;
		if (news.kind == LINK_FAILED && news.ended_round) {
			*err = news.err;
			return news.code;
		}
		if (news.kind == LINK_QUIET)
			link_wait(link, -1, UINT64_MAX);
	}
}

int sender_probe(const struct sender_config *config, int64_t *skew_ns, struct error *err)
{
	struct agent_state state = AGENT_STATE_NONE;
	struct send_settings settings;
	struct arena arena = { 0 };
	struct true_clock clock;
	struct link *link = NULL;
	int ret = send_settings_load(&settings, config, &arena, err);

	true_clock_init(&clock);
	if (ret >= 0)
		ret = link_new(&link, &settings, &state, &clock, err);
	if (ret >= 0)
		ret = greet(link, err);
	*skew_ns = true_clock_skew_ns(&clock);
	link_free(link);
	arena_release(&arena);
	return ret;
}
