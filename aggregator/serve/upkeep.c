/* upkeep.c: the thread of `serve` that rolls up, expires and gives space back, in short steps. */
#include <pthread.h>
#include <stdlib.h>

#include "aggregator/serve/service.h"
#include "aggregator/store/retention.h"
#include "common/base/log.h"

#define LEAST_PAUSE_NS (2 * NS_PER_MS)
#define LONGEST_PAUSE_NS (250 * NS_PER_MS)
#define IDLE_NS NS_PER_S
#define STUCK_NS (10 * NS_PER_MINUTE)

#define FIELD(name) offsetof(struct retention, name)

const struct option_group upkeep_options = {
	"Retention",
	(const struct option_def[]){
		{ "keep-detail", "DURATION", option_retention, FIELD(detail_ns),
		  "how long to keep every time quantum", "6h" },
		{ "keep-minutes", "DURATION", option_retention, FIELD(minutes_ns), "how long to keep minutes",
		  "7d" },
		{ "keep-hours", "DURATION", option_retention, FIELD(hours_ns),
		  "how long to keep the hours of each VM and host", "90d" },
		{ "keep-groups", "DURATION", option_retention, FIELD(groups_ns),
		  "how long to keep each group's hours", "731d" },
		{ "max-disk", "SIZE", option_disk_size, FIELD(cap_bytes),
		  "drop the oldest detail early to stay under this; the default is half of the space that "
		  "was free when "
		  "the store was made" },
		{ 0 },
	},
	sizeof(struct retention),
};

struct upkeep {
	struct store *store;
	struct retention retention;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t wake;
	bool stopping;
	atomic_uint_fast64_t stepped_ns;
	uint64_t complained_ns;
};

/* Returns whether there may be more to do. A failure of one job does not stop the other, which may mend it.
 */
static bool step(struct upkeep *upkeep)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	struct error err;
	int compacted = upkeep->store->backend->compact(upkeep->store, COMPACT_SETTLED, now_ns, &err),
	    dropped;

	if (compacted > 0)
		store_yield();
	dropped = retention_step(&upkeep->retention, upkeep->store, now_ns, &err);
	if ((compacted < 0 || dropped < 0) && log_is_due(&upkeep->complained_ns, NS_PER_MINUTE))
		log_error("rolling up and expiry must wait: %s", err.message);
	return compacted > 0 || dropped > 0;
}

/* Returns false once the service is to stop. */
static bool rest(struct upkeep *upkeep, uint64_t pause_ns)
{
	uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + pause_ns;
	struct timespec until = { until_ns / NS_PER_S, until_ns % NS_PER_S };
	bool stopping;

	pthread_mutex_lock(&upkeep->lock);
	if (!upkeep->stopping)
		pthread_cond_clockwait(&upkeep->wake, &upkeep->lock, CLOCK_MONOTONIC, &until);
	stopping = upkeep->stopping;
	pthread_mutex_unlock(&upkeep->lock);
	return !stopping;
}

/*
 * What a step spent waiting, for the lock or for the CPU, ingest was busy for. Resting as long again moves
 * the work into the part of each quantum in which agents are quiet.
 */
static void *run(void *self)
{
	struct upkeep *upkeep = self;
	uint64_t pause_ns;

	do {
		uint64_t began_ns = clock_ns(CLOCK_MONOTONIC), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		bool more = step(upkeep);

		cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
		upkeep->stepped_ns = clock_ns(CLOCK_MONOTONIC);
		pause_ns = MAX(upkeep->stepped_ns - began_ns, cpu_ns) - cpu_ns;
		pause_ns = more ? MIN(LEAST_PAUSE_NS + pause_ns, LONGEST_PAUSE_NS) : IDLE_NS;
	} while (rest(upkeep, pause_ns));
	return NULL;
}

static void tell_limits(const struct retention *retention)
{
	struct arena arena = { 0 };

	log_info("keeping full detail for %s, minutes for %s, hours for %s and groups for %s%s%s",
		 duration_exact(retention->detail_ns).text, duration_exact(retention->minutes_ns).text,
		 duration_exact(retention->hours_ns).text, duration_exact(retention->groups_ns).text,
		 retention->cap_bytes ? "; disk use is capped at " : "",
		 retention->cap_bytes
			 ? value_for_people(value_integer(retention->cap_bytes), UNIT_BYTES, false, &arena)
			 : "");
	arena_release(&arena);
}

static int start(void **self, struct server *server, struct error *err)
{
	struct retention retention = *(struct retention *)options_values(server->options, &upkeep_options);
	struct upkeep *upkeep;
	struct store *store;
	int ret = retention_check(&retention, err);

	if (ret >= 0)
		ret = store_open(&store, server->store, STORE_WRITE, err);
	if (ret < 0)
		return ret;
	if (retention.cap_bytes && !store->backend->used_bytes) {
		store_close(store);
		return error_set(err, -EUSAGE,
				 "--max-disk is for a store in the data folder; here, shorten --keep-detail");
	}
	retention.cap_bytes = retention.cap_bytes ?: store->default_cap_bytes;
	tell_limits(&retention);
	upkeep = xcalloc(1, sizeof(*upkeep));
	*upkeep =
		(struct upkeep){ store, retention, .lock = PTHREAD_MUTEX_INITIALIZER,
				 .wake = PTHREAD_COND_INITIALIZER, .stepped_ns = clock_ns(CLOCK_MONOTONIC) };
	errno = pthread_create(&upkeep->thread, NULL, run, upkeep);
	if (errno) {
		ret = error_set(err, -errno, "cannot start a thread: %m");
		store_close(store);
		free(upkeep);
		return ret;
	}
	*self = upkeep;
	return 0;
}

static bool is_alive(void *self)
{
	uint64_t stepped_ns = ((struct upkeep *)self)->stepped_ns;

	return clock_ns(CLOCK_MONOTONIC) - stepped_ns < STUCK_NS;
}

static void stop(void *self)
{
	struct upkeep *upkeep = self;

	pthread_mutex_lock(&upkeep->lock);
	upkeep->stopping = true;
	pthread_cond_signal(&upkeep->wake);
	pthread_mutex_unlock(&upkeep->lock);
	pthread_join(upkeep->thread, NULL);
	store_close(upkeep->store);
	free(upkeep);
}

const struct service upkeep_service = { .start = start, .is_alive = is_alive, .stop = stop };
