/* dat_options.c: the options of a trace.dat that tell of the host, its clock, its guests and its losses. */
#include <stdio.h>
#include <stdlib.h>

#include "agent/recording/dat.h"
#include "agent/trace/decode.h"

enum {
	OPTION_DATE = 1,
	OPTION_CPUSTAT = 2,
	OPTION_TRACECLOCK = 4,
	OPTION_UNAME = 5,
	OPTION_OFFSET = 7,
	OPTION_CPUCOUNT = 8,
	OPTION_GUEST = 13,
	OPTION_TSC2NSEC = 14,
};

const char *dat_chosen_clock(struct dat *dat, const void *text, size_t length, const char *otherwise)
{
	const char *open = text ? strchr(arena_strndup(&dat->arena, text, length), '[') : NULL;
	char name[32];

	return open && sscanf(open, "[%31[-_a-z0-9]", name) == 1 ? arena_strdup(&dat->arena, name)
								 : otherwise;
}

static void read_uname(struct dat *dat, const char *text)
{
	char host[65], release[65];

	if (sscanf(text, "%*s %64s %64s", host, release) == 2) {
		recording_label(dat->rec, NULL, host, sizeof(host));
		recording_label(dat->rec, "kernel", release, sizeof(release));
	}
}

static void read_guest(struct dat *dat, struct input *in)
{
	const char *name = input_string(in);

	input_u64(in); /* the id of the guest's own trace */
	for (uint32_t count = input_u32(in); count && !in->failure; count--) {
		int32_t vcpu = decode_vcpu(input_u32(in));
		uint32_t tid = input_u32(in);

		if (!in->failure)
			recorded_threads_assign(&dat->rec->threads, tid, name, vcpu);
	}
}

void dat_read_option(struct dat *dat, unsigned id, struct input *in)
{
	const char *clock;
	char text[1024];

	snprintf(text, sizeof(text), "%.*s", (int)in->size_bytes, (const char *)in->at);
	switch (id) {
	case OPTION_DATE:
		dat->offset_ns += strtoull(text, NULL, 0) * NS_PER_US;
		dat->has_date = dat->rec->overview.has_wall_clock = true;
		break;
	case OPTION_OFFSET:
		dat->offset_ns += strtoull(text, NULL, 0);
		break;
	case OPTION_CPUSTAT:
		dat_stats_add(&dat->stats, text);
		break;
	case OPTION_TRACECLOCK:
		clock = dat_chosen_clock(dat, text, strlen(text), NULL);
		dat->has_clock |= !!clock;
		dat->clock = clock ?: dat->clock;
		break;
	case OPTION_UNAME:
		read_uname(dat, text);
		break;
	case OPTION_CPUCOUNT:
		dat->cpu_count = dat->cpu_count ?: input_u32(in);
		break;
	case OPTION_GUEST:
		read_guest(dat, in);
		break;
	case OPTION_TSC2NSEC:
		dat->tick_multiplier = input_u32(in);
		dat->tick_shift = input_u32(in) % 64;
		break;
	}
}
