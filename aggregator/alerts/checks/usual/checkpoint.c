/*
 * checkpoint.c: baselines as bytes. Of a series' hour only the medians are kept, which is a tenth of its size
 * and stays valid when a rule's windows change.
 */
#include "aggregator/alerts/checks/usual/checkpoint.h"

#include <math.h>
#include <stdlib.h>

#include "aggregator/alerts/checks/usual/learning.h"
#include "proto/baselines.pb-c.h"

enum { AT_REASON, AT_SLOTS, AT_MEAN, AT_LOAD, SERIES_WORDS };

/* The numbers in `days` are hours and logarithms, in steps of 1 / SCALE, and no larger than LARGEST. */
#define SCALE 512.0f
#define LARGEST TREND_YOUTH_HOURS
#define TREND_WORDS (sizeof(struct load_trend) / sizeof(float))

/* One list of numbers serves for writing and for reading. Past its end, nothing is read. */
struct numbers {
	int32_t *items;
	size_t count, at;
	bool writes;
};

static void pass_real(struct numbers *list, float *value)
{
	if (list->writes)
		list->items[list->count++] = lrintf(SCALE * fmaxf(-LARGEST, fminf(*value, LARGEST)));
	else if (list->at < list->count)
		*value = fmaxf(-LARGEST, fminf(list->items[list->at++] / SCALE, LARGEST));
}

/* A series has no use for `yy`, and its drift comes `last` instead. */
static void pass_trend(struct numbers *list, struct load_trend *trend, float *last)
{
	/* Most trends are grown up, and 0 takes the least room. */
	float youth_left = TREND_YOUTH_HOURS - trend->hours;
	float *const members[] = { &youth_left, &trend->x, &trend->y, &trend->xx, &trend->xy, last };

	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		pass_real(list, members[i]);
	trend->hours = list->writes ? trend->hours : TREND_YOUTH_HOURS - fabsf(youth_left);
}

static void pass_days(struct numbers *list, struct watched_vm *vm)
{
	pass_real(list, &vm->drift_hours);
	for (size_t i = 0; i < COSTS; i++)
		pass_trend(list, &vm->costs[i].trend, &vm->costs[i].trend.yy);
	FOR_EACH_SERIES(series, vm)
		pass_trend(list, &series->trend, &series->drift);
}

static void pass_days_of_host(struct numbers *list, struct watched_host *host)
{
	pass_real(list, &host->standing);
	pass_trend(list, &host->waiting, &host->waiting.yy);
	pass_trend(list, &host->newcomers.trend, &host->newcomers.drift);
	pass_real(list, &host->newcomers.drift_hours);
	pass_real(list, &host->newcomers.error);
	pass_real(list, &host->newcomers.unit_error);
}

static struct numbers numbers_new(size_t trends, struct arena *arena)
{
	return (struct numbers){ ARENA_NEW(arena, int32_t, 1 + TREND_WORDS * trends), .writes = true };
}

_Static_assert(sizeof(struct label) == 2 * sizeof(char *), "labels are stored as keys and values in turn");

static char **labels_to_texts(const struct labels *labels, size_t *count)
{
	*count = 2 * labels->count;
	return (char **)labels->items;
}

static Kvmstat__BaselineVm *vm_to_message(struct watched_vm *vm, const uint32_t *reason_numbers,
					  struct arena *arena)
{
	Kvmstat__BaselineVm message = KVMSTAT__BASELINE_VM__INIT;
	struct numbers days = numbers_new(COSTS + vm->series.count, arena);

	message.name = vm->name;
	message.id = vm->id;
	message.pid = vm->pid;
	message.seen_ns = vm->seen_ns;
	message.series = ARENA_NEW(arena, uint32_t, SERIES_WORDS * vm->series.count);
	FOR_EACH_SERIES(series, vm) {
		uint32_t *words = message.series + message.n_series;

		words[AT_REASON] = reason_numbers[series->reason];
		words[AT_SLOTS] = series->slot_count;
		/* A series still warming up saves its newest slot, the least likely to hold a boot. */
		words[AT_MEAN] = series->mean_ns ?: series->slot_means[0];
		words[AT_LOAD] = series->mean_ns ? series->load_ns : series->slot_loads[0];
		message.n_series += SERIES_WORDS;
	}
	pass_days(&days, vm);
	message.days = days.items;
	message.n_days = days.count;
	message.overhead_basis = vm->overhead_basis;
	message.habits = ARENA_NEW(arena, ProtobufCBinaryData, HABITS);
	message.n_habits = HABITS;
	for (size_t i = 0; i < HABITS; i++)
		message.habits[i] = (ProtobufCBinaryData){ vm->habits[i] ? sizeof(struct habit) : 0,
							   (uint8_t *)vm->habits[i] };
	return arena_copy(arena, &message, sizeof(message));
}

/* Packed messages merge when they are put end to end, so no more than one host is ever held twice. */
struct packer {
	VECTOR(uint8_t) bytes;
	struct keymap reasons;
	struct arena arena;
};

static void append(struct packer *to, const Kvmstat__Baselines *message)
{
	VECTOR_RESERVE(&to->bytes, to->bytes.count + kvmstat__baselines__get_packed_size(message) + 1);
	to->bytes.count += kvmstat__baselines__pack(message, to->bytes.items + to->bytes.count);
}

static uint32_t number_reason(struct packer *to, struct host_reason *reason)
{
	size_t known = keymap_count(&to->reasons);
	uint32_t number = keymap_add(&to->reasons, &reason->key, sizeof(reason->key));

	if (number == known)
		append(to, &(Kvmstat__Baselines){ PROTOBUF_C_MESSAGE_INIT(&kvmstat__baselines__descriptor),
						  .n_reason_keys = 1, .reason_keys = &reason->key,
						  .n_reason_names = 1, .reason_names = &reason->name });
	return number;
}

static void pack_host(const struct baselines *self, struct watched_host *host, struct packer *to)
{
	Kvmstat__BaselineHost message = KVMSTAT__BASELINE_HOST__INIT;
	uint32_t *reason_numbers = ARENA_NEW(&to->arena, uint32_t, host->reasons.count);
	const struct labels *sets = self->label_sets.items;
	struct numbers days = numbers_new(3, &to->arena);
	ProtobufCBinaryData packed;

	for (size_t i = 0; i < host->reasons.count; i++)
		reason_numbers[i] = number_reason(to, &host->reasons.items[i]);
	message.name = (char *)host->name;
	message.host_group = (char *)keymap_key(&self->group_numbers, host->group);
	message.labels = labels_to_texts(&sets[host->labels], &message.n_labels);
	message.old_labels = labels_to_texts(&sets[host->old_labels], &message.n_old_labels);
	message.changed_ns = host->changed_ns;
	message.seen_ns = host->seen_ns;
	message.vms = ARENA_NEW(&to->arena, Kvmstat__BaselineVm *, host->vms.count);
	FOR_EACH_VM(vm, host)
		if (!vm->moved)
			message.vms[message.n_vms++] = vm_to_message(vm, reason_numbers, &to->arena);
	pass_days_of_host(&days, host);
	message.days = days.items;
	message.n_days = days.count;
	packed.data = arena_alloc(&to->arena, kvmstat__baseline_host__get_packed_size(&message));
	packed.len = kvmstat__baseline_host__pack(&message, packed.data);
	append(to, &(Kvmstat__Baselines){ PROTOBUF_C_MESSAGE_INIT(&kvmstat__baselines__descriptor),
					  .n_hosts = 1, .hosts = &packed });
	arena_reset(&to->arena);
}

void checkpoint_save(const struct check *check, uint8_t **data, size_t *size_bytes)
{
	const struct baselines *self = usual_baselines(check);
	Kvmstat__Baselines message = KVMSTAT__BASELINES__INIT;
	struct packer packer = { 0 };

	FOR_EACH_HOST(host, self)
		if (host->vms.count)
			pack_host(self, host, &packer);
	message.learned_until_ns = self->learned_until_ns;
	message.peer_keys = ARENA_NEW(&packer.arena, uint64_t, self->peers.count);
	message.peer_levels = ARENA_NEW(&packer.arena, float, 2 * self->peers.count);
	for (size_t i = 0; i < self->peers.count; i++) {
		message.peer_keys[message.n_peer_keys++] =
			*(const uint64_t *)keymap_key(&self->peer_numbers, i);
		message.peer_levels[message.n_peer_levels++] = self->peers.items[i].y;
		message.peer_levels[message.n_peer_levels++] = self->peers.items[i].hours;
	}
	append(&packer, &message);
	*data = packer.bytes.items;
	*size_bytes = packer.bytes.count;
	keymap_release(&packer.reasons);
	arena_release(&packer.arena);
}

static bool load_vm(const struct baselines *self, const Kvmstat__Baselines *all, struct watched_host *host,
		    const Kvmstat__BaselineVm *message)
{
	struct watched_vm *vm = host_vm(host, &(struct vm){ message->name, message->id, message->pid });

	if (!vm)
		return false;
	vm->seen_ns = message->seen_ns;
	vm->overhead_basis = message->overhead_basis;
	for (size_t i = 0; i < MIN(message->n_habits, HABITS); i++)
		if (message->habits[i].len == sizeof(struct habit) && !vm->habits[i])
			vm->habits[i] = memcpy(xcalloc(1, sizeof(struct habit)), message->habits[i].data,
					       sizeof(struct habit));
	for (size_t at = 0; at + SERIES_WORDS <= message->n_series; at += SERIES_WORDS) {
		const uint32_t *words = message->series + at;
		uint32_t reason = words[AT_REASON], most = small_from(0x1p64f);
		struct series *series = NULL;

		if (reason < all->n_reason_keys && words[AT_MEAN] <= most && words[AT_LOAD] <= most)
			series = vm_series(host, vm, all->reason_keys[reason], all->reason_names[reason], 0);
		if (!series)
			return false;
		series_fill(self, series, words[AT_MEAN], words[AT_LOAD], words[AT_SLOTS]);
	}
	pass_days(&(struct numbers){ message->days, message->n_days }, vm);
	return true;
}

static bool load_host(struct baselines *self, const Kvmstat__Baselines *all, ProtobufCBinaryData packed)
{
	Kvmstat__BaselineHost *message = kvmstat__baseline_host__unpack(NULL, packed.len, packed.data);
	struct watched_host *host;
	bool is_sound = true;

	if (!message)
		return false;
	baselines_host(self, message->name, message->host_group,
		       &(struct labels){ (struct label *)message->old_labels, message->n_old_labels / 2 }, 0);
	host = baselines_host(self, message->name, message->host_group,
			      &(struct labels){ (struct label *)message->labels, message->n_labels / 2 }, 0);
	baselines_relabel(self, host, message->changed_ns);
	host->seen_ns = message->seen_ns;
	pass_days_of_host(&(struct numbers){ message->days, message->n_days }, host);
	for (size_t i = 0; is_sound && i < message->n_vms; i++)
		is_sound = load_vm(self, all, host, message->vms[i]);
	kvmstat__baseline_host__free_unpacked(message, NULL);
	return is_sound;
}

int checkpoint_load(struct check *check, const uint8_t *data, size_t size_bytes, uint64_t *until_ns,
		    struct error *err)
{
	struct baselines *self = usual_baselines(check);
	Kvmstat__Baselines *message = kvmstat__baselines__unpack(NULL, size_bytes, data);
	bool is_sound = message && message->n_reason_keys == message->n_reason_names &&
			message->n_peer_levels == 2 * message->n_peer_keys;

	for (size_t i = 0; is_sound && i < message->n_peer_keys; i++)
		*baselines_peers(self, message->peer_keys[i]) =
			(struct peer_level){ message->peer_levels[2 * i], message->peer_levels[2 * i + 1] };
	for (size_t i = 0; is_sound && i < message->n_hosts; i++) {
		is_sound = load_host(self, message, message->hosts[i]);
		/* The next hosts reuse the memory, which takes an eighth off the peak. */
		free(message->hosts[i].data);
		message->hosts[i].data = NULL;
	}
	if (is_sound)
		self->learned_until_ns = message->learned_until_ns;
	/* Baselines that were saved from an empty store must not hide history that was imported since. */
	*until_ns = self->hosts.count ? self->learned_until_ns : 0;
	kvmstat__baselines__free_unpacked(message, NULL);
	return is_sound ? 0 : error_set(err, -EBADMSG, "the stored baselines are damaged");
}
