/* sender.c: packs summaries, and hands them to a thread of its own that spools and sends them. */
#include "agent/send/sender.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "agent/send/delivery.h"
#include "agent/send/shed.h"
#include "common/base/daemon.h"
#include "common/base/log.h"

/* What may pile up while the sending thread waits for the disk. */
#define MAX_INBOX_BYTES (16 * 1024 * 1024)
/* How far a replay runs ahead of the acknowledgements. */
#define REPLAY_AHEAD_BYTES (4 * 1024 * 1024)
#define STOP_WAIT_NS (2 * NS_PER_S)

struct inbox {
	VECTOR(struct packed_summary) queue;
	size_t size_bytes;
	uint64_t dropped;
};

struct sender {
	struct arena arena;
	struct send_settings settings;
	bool live;
	struct delivery *delivery;
	pthread_t thread;
	bool has_thread;
	int wake_fd;
	atomic_bool stopping;
	_Atomic int64_t offset_ns;

	/* The caller's. */
	uint64_t run, sequence, quantum_ns;
	uint64_t dropped_logged_ns, shed_logged_ns;
	enum last_run last_run;
	char boot_id[BOOT_ID_BYTES];

	pthread_mutex_t lock;
	pthread_cond_t progressed;
	struct inbox inbox;
	uint64_t held_bytes; /* the latest delivery_held_bytes */
	int failure;
	struct error why;
};

static void empty_inbox(struct sender *sender)
{
	struct inbox inbox;

	pthread_mutex_lock(&sender->lock);
	inbox = sender->inbox;
	sender->inbox = (struct inbox){ 0 };
	sender->held_bytes += inbox.size_bytes;
	pthread_mutex_unlock(&sender->lock);

	delivery_count_dropped(sender->delivery, inbox.dropped);
	for (size_t i = 0; i < inbox.queue.count; i++)
		delivery_take(sender->delivery, &inbox.queue.items[i]);
	free(inbox.queue.items);
}

static void publish_progress(struct sender *sender, int failure, const struct error *why)
{
	sender->offset_ns = delivery_clock(sender->delivery)->offset_ns;
	pthread_mutex_lock(&sender->lock);
	sender->held_bytes = delivery_held_bytes(sender->delivery);
	sender->failure = failure;
	if (failure)
		sender->why = *why;
	pthread_cond_broadcast(&sender->progressed);
	pthread_mutex_unlock(&sender->lock);
}

static void *deliver(void *context)
{
	struct sender *sender = context;
	uint64_t leave_ns = UINT64_MAX;

	for (;;) {
		struct error err;
		bool stopping;
		int ret;

		/* In this order, so that no wake-up and no last summary is missed. */
		eventfd_read(sender->wake_fd, &(eventfd_t){ 0 });
		stopping = sender->stopping;
		empty_inbox(sender);
		ret = delivery_work(sender->delivery, &err);
		publish_progress(sender, ret, &err);
		if (ret < 0)
			return NULL;
		if (stopping) {
			uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);

			leave_ns = MIN(leave_ns, now_ns + STOP_WAIT_NS);
			if (!sender->live || now_ns >= leave_ns || !delivery_wind_down(sender->delivery))
				return NULL;
		}
		delivery_wait(sender->delivery, sender->wake_fd, leave_ns);
	}
}

static int start_thread(struct sender *sender, struct error *err)
{
	sender->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	sender->has_thread = sender->wake_fd >= 0 && daemon_start_thread(&sender->thread, deliver, sender);
	return sender->has_thread ? 0 : error_set(err, -errno, "cannot start the sender's thread: %m");
}

int sender_new(struct sender **out, const struct sender_config *config, enum sender_mode mode,
	       struct error *err)
{
	struct sender *sender = xcalloc(1, sizeof(*sender));
	int ret;

	sender->live = mode == SENDER_LIVE;
	sender->wake_fd = -1;
	pthread_mutex_init(&sender->lock, NULL);
	pthread_cond_init(&sender->progressed, NULL);
	arc4random_buf(&sender->run, sizeof(sender->run));
	sender->run = sender->run >> 1 | 1;
	ret = send_settings_load(&sender->settings, config, &sender->arena, err);
	if (ret >= 0)
		ret = delivery_new(&sender->delivery, &sender->settings, mode, err);
	if (ret >= 0) {
		sender->offset_ns = delivery_clock(sender->delivery)->offset_ns;
		memcpy(sender->boot_id, delivery_clock(sender->delivery)->boot_id, BOOT_ID_BYTES);
		sender->last_run = delivery_last_run(sender->delivery);
		if (sender->last_run == LAST_RUN_KILLED)
			log_warning("the last run was killed, and the quantum that it was measuring is lost");
		ret = start_thread(sender, err);
	}
	if (ret < 0) {
		sender_free(sender);
		return ret;
	}
	*out = sender;
	return 0;
}

void sender_free(struct sender *sender)
{
	if (!sender)
		return;
	if (sender->has_thread) {
		sender->stopping = true;
		eventfd_write(sender->wake_fd, 1);
		pthread_join(sender->thread, NULL);
		empty_inbox(sender);
	}
	delivery_free(sender->delivery);
	if (sender->wake_fd >= 0)
		close(sender->wake_fd);
	pthread_cond_destroy(&sender->progressed);
	pthread_mutex_destroy(&sender->lock);
	arena_release(&sender->arena);
	free(sender);
}

int64_t sender_clock_offset_ns(struct sender *sender)
{
	return sender->offset_ns;
}

static bool has_too_many(const struct summary *summary)
{
	return summary->vm_count > SUMMARY_MAX_VMS ||
	       MAX(summary->cell_count, summary->reason_count) > SUMMARY_MAX_CELLS;
}

static int check_and_pack(const struct spool_record *record, bool live, struct bytes *packed,
			  struct arena *arena, struct error *err)
{
	struct summary checked = record->summary;
	int ret;

	if (live)
		checked.start_ns = 0; /* On the boot clock, it may lie before 0. */
	ret = summary_check(&checked, err);
	if (ret < 0)
		return has_too_many(&checked) ? -EMSGSIZE : ret;
	return spool_record_pack(record, packed, arena, err);
}

/* A replay fails instead, since it can be run again with a shorter quantum. */
static int pack_what_fits(struct sender *sender, struct spool_record *record, struct bytes *packed,
			  struct arena *arena, struct error *err)
{
	int ret;

	while ((ret = check_and_pack(record, sender->live, packed, arena, err)) == -EMSGSIZE &&
	       sender->live && summary_shed(&record->summary, arena))
		if (log_is_due(&sender->shed_logged_ns, NS_PER_HOUR))
			log_warning("samples of the VMs that take the most room count as lost: %s",
				    err->message);
	return ret;
}

/* An agent that is back within a quantum leaves no gap, and nobody knows how many events it missed. */
static bool missed_events_before(const struct sender *sender, const struct summary *first)
{
	return sender->last_run == LAST_RUN_KILLED || (sender->last_run == LAST_RUN_ENDED && first->vm_count);
}

static int pack_summary(struct sender *sender, const struct summary *summary, struct packed_summary *out,
			struct error *err)
{
	const struct send_settings *settings = &sender->settings;
	struct spool_record record = { *summary, sender->boot_id, host_clock_offset_ns(),
				       summary->length_ns > sender->quantum_ns ? sender->quantum_ns : 0 };
	struct arena arena = { 0 };
	struct bytes packed;
	int ret;

	record.summary.host = settings->host;
	record.summary.host_group = settings->host_group;
	for (size_t i = 0; i < settings->labels.count; i++)
		labels_set(&record.summary.labels, settings->labels.items[i].key,
			   settings->labels.items[i].value, &arena);
	if (sender->live) {
		record.summary.run = sender->run;
		record.summary.sequence = ++sender->sequence;
		record.summary.lost_events += sender->sequence == 1 && missed_events_before(sender, summary);
	}
	ret = pack_what_fits(sender, &record, &packed, &arena, err);
	if (ret >= 0)
		*out = (struct packed_summary){ .data = memcpy(xreallocarray(NULL, packed.size, 1),
							       packed.data, packed.size),
						.size_bytes = packed.size,
						.start_ns = summary->start_ns,
						.quantum_ns = spool_record_grid_ns(&record) };
	arena_release(&arena);
	return ret;
}

/* With the lock held. */
static int wait_for_room(struct sender *sender, uint64_t at_most_bytes, struct error *err)
{
	while (!sender->failure && sender->inbox.size_bytes + sender->held_bytes > at_most_bytes)
		pthread_cond_wait(&sender->progressed, &sender->lock);
	if (sender->failure)
		*err = sender->why;
	return sender->failure;
}

static int submit(struct sender *sender, const struct summary *summary, bool is_last, struct error *err)
{
	struct packed_summary packed = { 0 };
	int ret = pack_summary(sender, summary, &packed, err);

	packed.is_last = is_last;
	pthread_mutex_lock(&sender->lock);
	if (ret >= 0 && !sender->live)
		ret = wait_for_room(sender, REPLAY_AHEAD_BYTES, err);
	else if (ret >= 0 && sender->inbox.size_bytes > MAX_INBOX_BYTES)
		ret = error_set(err, -ENOBUFS, "the disk of --state-dir does not answer");
	if (ret >= 0) {
		*VECTOR_PUSH(&sender->inbox.queue) = packed;
		sender->inbox.size_bytes += packed.size_bytes;
	} else {
		sender->inbox.dropped++;
		free(packed.data);
	}
	pthread_mutex_unlock(&sender->lock);
	eventfd_write(sender->wake_fd, 1);
	if (ret >= 0 || !sender->live)
		return ret;
	/* One quantum that cannot be sent is no reason to stop measuring. */
	if (log_is_due(&sender->dropped_logged_ns, NS_PER_MINUTE))
		log_error("a summary is dropped, and reports will show a gap: %s", err->message);
	return 0;
}

void sender_use_quantum(struct sender *sender, uint64_t quantum_ns)
{
	sender->quantum_ns = quantum_ns;
}

int sender_submit(struct sender *sender, const struct summary *summary, struct error *err)
{
	return submit(sender, summary, false, err);
}

int sender_submit_last(struct sender *sender, const struct summary *summary, struct error *err)
{
	return submit(sender, summary, true, err);
}

int sender_drain(struct sender *sender, struct error *err)
{
	int ret;

	pthread_mutex_lock(&sender->lock);
	ret = wait_for_room(sender, 0, err);
	pthread_mutex_unlock(&sender->lock);
	return ret;
}
