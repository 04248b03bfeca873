/* upkeep.c: the thread of `serve` that rolls up, expires and gives space back, in short steps. */
#include <pthread.h>
#include <stdlib.h>

#include "aggregator/serve/service.h"
#include "aggregator/store/upkeep.h"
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
		{ "keep-slow-exits", "DURATION", option_retention, FIELD(slow_ns),
		  "how long to keep single slow exits, within --keep-hours", "30d" },
		{ "max-disk", "SIZE", option_disk_size, FIELD(cap_bytes),
		  "drop the oldest detail early to stay under this; the default is half of the space that "
		  "was free when the store was made" },
		{ 0 },
	},
	sizeof(struct retention),
};

struct upkeep_thread {
	struct upkeep upkeep;
	struct server *server;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t wake;
	bool stopping;
	atomic_uint_fast64_t stepped_ns;
	uint64_t complained_ns;
};

/* Returns whether there may be more to do. */
static bool step(struct upkeep_thread *keeper)
{
	struct error err;
	bool more;

	if (upkeep_step(&keeper->upkeep, clock_reading_now(), &more, &err) < 0 &&
	    log_is_due(&keeper->complained_ns, NS_PER_MINUTE))
		log_error("rolling up and expiry must wait: %s", err.message);
	return more;
}

/* Returns false once the service is to stop. */
static bool rest(struct upkeep_thread *keeper, uint64_t pause_ns)
{
	uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + pause_ns;
	struct timespec until = time_as_timespec(until_ns);
	bool stopping;

	pthread_mutex_lock(&keeper->lock);
	if (!keeper->stopping)
		pthread_cond_clockwait(&keeper->wake, &keeper->lock, CLOCK_MONOTONIC, &until);
	stopping = keeper->stopping;
	pthread_mutex_unlock(&keeper->lock);
	return !stopping;
}

/*
 * If a step had to wait for the lock or the CPU, ingest was busy. The thread then rests for as long as it
 * waited, which moves its work into the part of each quantum in which agents are quiet.
 */
static void *run(void *self)
{
	struct upkeep_thread *keeper = self;
	uint64_t pause_ns;

	if (!server_wait_until_ready(keeper->server))
		return NULL;
	do {
		uint64_t began_ns = clock_ns(CLOCK_MONOTONIC), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		bool more = step(keeper);

		cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
		keeper->stepped_ns = clock_ns(CLOCK_MONOTONIC);
		pause_ns = MAX(keeper->stepped_ns - began_ns, cpu_ns) - cpu_ns;
		pause_ns = more ? MIN(LEAST_PAUSE_NS + pause_ns, LONGEST_PAUSE_NS) : IDLE_NS;
	} while (rest(keeper, pause_ns));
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
	struct upkeep_thread *keeper;
	struct store *store;
	int ret = retention_check(&retention, err);

	if (ret >= 0)
		ret = store_open(&store, server->store, STORE_WRITE, err);
	if (ret < 0)
		return ret;
	ret = upkeep_choose_cap(store, &retention.cap_bytes, err);
	if (ret < 0) {
		store_close(store);
		return ret;
	}
	tell_limits(&retention);
	keeper = xcalloc(1, sizeof(*keeper));
	*keeper = (struct upkeep_thread){ .server = server,
					  .lock = PTHREAD_MUTEX_INITIALIZER,
					  .wake = PTHREAD_COND_INITIALIZER,
					  .stepped_ns = clock_ns(CLOCK_MONOTONIC) };
	upkeep_init(&keeper->upkeep, store, &retention, clock_reading_now());
	errno = pthread_create(&keeper->thread, NULL, run, keeper);
	if (errno) {
		ret = error_set(err, -errno, "cannot start a thread: %m");
		store_close(store);
		free(keeper);
		return ret;
	}
	*self = keeper;
	return 0;
}

static bool is_alive(void *self)
{
	uint64_t stepped_ns = ((struct upkeep_thread *)self)->stepped_ns;

	return clock_ns(CLOCK_MONOTONIC) - stepped_ns < STUCK_NS;
}

static void stop(void *self)
{
	struct upkeep_thread *keeper = self;

	pthread_mutex_lock(&keeper->lock);
	keeper->stopping = true;
	pthread_cond_signal(&keeper->wake);
	pthread_mutex_unlock(&keeper->lock);
	pthread_join(keeper->thread, NULL);
	upkeep_finish(&keeper->upkeep);
	store_close(keeper->upkeep.store);
	free(keeper);
}

const struct service upkeep_service = { .start = start, .is_alive = is_alive, .stop = stop };
