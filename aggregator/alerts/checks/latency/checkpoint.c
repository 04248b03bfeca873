/*
 * checkpoint.c: baselines as bytes. Only each series' medians are kept, which is a tenth of its size and
 * stays valid when a rule's windows change.
 */
#include "aggregator/alerts/checks/latency/checkpoint.h"

#include <stdlib.h>

#include "proto/baselines.pb-c.h"

enum { AT_REASON, AT_SLOTS, AT_MEAN, AT_LOAD, SERIES_WORDS };

static char **labels_to_texts(const struct labels *labels, size_t *count, struct arena *arena)
{
	const char **texts = ARENA_NEW(arena, const char *, 2 * labels->count);

	for (size_t i = 0; i < labels->count; i++) {
		texts[2 * i] = labels->items[i].key;
		texts[2 * i + 1] = labels->items[i].value;
	}
	*count = 2 * labels->count;
	return (char **)texts;
}

static Kvmstat__BaselineVm *vm_to_message(const struct watched_vm *vm, struct arena *arena)
{
	Kvmstat__BaselineVm message = KVMSTAT__BASELINE_VM__INIT;

	message.name = vm->name;
	message.id = vm->id;
	message.pid = vm->pid;
	message.seen_ns = vm->seen_ns;
	message.series = ARENA_NEW(arena, uint32_t, SERIES_WORDS * vm->series.count);
	for (size_t i = 0; i < vm->series.count; i++) {
		const struct series *series = &vm->series.items[i];
		uint32_t *words = message.series + message.n_series;

		if (!series->slot_count)
			continue;
		words[AT_REASON] = series->reason;
		words[AT_SLOTS] = series->slot_count;
		/* A series still warming up saves its newest slot, the least likely to hold a boot. */
		words[AT_MEAN] = series->mean_ns ?: series->slot_means[0];
		words[AT_LOAD] = series->mean_ns ? series->load_ns : series->slot_loads[0];
		message.n_series += SERIES_WORDS;
	}
	return arena_copy(arena, &message, sizeof(message));
}

static ProtobufCBinaryData pack_host(const struct baselines *baselines, const struct watched_host *host,
				     struct arena *scratch, struct arena *arena)
{
	Kvmstat__BaselineHost message = KVMSTAT__BASELINE_HOST__INIT;
	const struct labels *sets = baselines->label_sets.items;
	uint8_t *data;

	message.name = (char *)host->name;
	message.host_group = (char *)keymap_key(&baselines->group_numbers, host->group);
	message.labels = labels_to_texts(&sets[host->labels], &message.n_labels, scratch);
	message.old_labels = labels_to_texts(&sets[host->old_labels], &message.n_old_labels, scratch);
	message.changed_ns = host->changed_ns;
	message.seen_ns = host->seen_ns;
	message.vms = ARENA_NEW(scratch, Kvmstat__BaselineVm *, host->vms.count);
	for (size_t i = 0; i < host->vms.count; i++)
		if (!host->vms.items[i].moved)
			message.vms[message.n_vms++] = vm_to_message(&host->vms.items[i], scratch);
	data = arena_alloc(arena, kvmstat__baseline_host__get_packed_size(&message));
	return (ProtobufCBinaryData){ kvmstat__baseline_host__pack(&message, data), data };
}

void checkpoint_save(const struct baselines *baselines, uint8_t **data, size_t *size_bytes)
{
	Kvmstat__Baselines message = KVMSTAT__BASELINES__INIT;
	struct arena arena = { 0 }, scratch = { 0 };

	message.learned_until_ns = baselines->learned_until_ns;
	message.n_reason_keys = message.n_reason_names = baselines->reason_names.count;
	message.reason_names = (char **)baselines->reason_names.items;
	message.reason_keys = ARENA_NEW(&arena, uint64_t, message.n_reason_keys);
	for (size_t i = 0; i < message.n_reason_keys; i++)
		message.reason_keys[i] = *(const uint64_t *)keymap_key(&baselines->reason_numbers, i);
	message.hosts = ARENA_NEW(&arena, ProtobufCBinaryData, baselines->hosts.count);
	for (size_t i = 0; i < baselines->hosts.count; i++) {
		if (baselines->hosts.items[i].vms.count)
			message.hosts[message.n_hosts++] =
				pack_host(baselines, &baselines->hosts.items[i], &scratch, &arena);
		arena_reset(&scratch);
	}
	*data = xcalloc(kvmstat__baselines__get_packed_size(&message) + 1, 1);
	*size_bytes = kvmstat__baselines__pack(&message, *data);
	arena_release(&arena);
	arena_release(&scratch);
}

static struct labels labels_from_texts(char **texts, size_t count, struct arena *arena)
{
	struct label *items = ARENA_NEW(arena, struct label, count / 2);

	for (size_t i = 0; i < count / 2; i++)
		items[i] = (struct label){ texts[2 * i], texts[2 * i + 1] };
	return (struct labels){ items, count / 2 };
}

static bool load_vm(const struct baselines *baselines, struct watched_host *host,
		    const Kvmstat__BaselineVm *message)
{
	struct watched_vm *vm = host_vm(host, &(struct vm){ message->name, message->id, message->pid }, 0);

	if (!vm)
		return false;
	vm->seen_ns = message->seen_ns;
	for (size_t at = 0; at + SERIES_WORDS <= message->n_series; at += SERIES_WORDS) {
		const uint32_t *words = message->series + at;
		uint32_t most = small_from(0x1p64f);
		struct series *series = NULL;

		if (words[AT_REASON] < baselines->reason_names.count && words[AT_MEAN] <= most &&
		    words[AT_LOAD] <= most)
			series = vm_series(vm, words[AT_REASON], 0);
		if (!series)
			return false;
		series_fill(baselines, series, words[AT_MEAN], words[AT_LOAD], words[AT_SLOTS]);
	}
	return true;
}

static bool load_host(struct baselines *baselines, ProtobufCBinaryData packed, struct arena *arena)
{
	Kvmstat__BaselineHost *message = kvmstat__baseline_host__unpack(NULL, packed.len, packed.data);
	struct labels old_labels, labels;
	struct watched_host *host;
	bool is_sound = true;

	if (!message)
		return false;
	old_labels = labels_from_texts(message->old_labels, message->n_old_labels, arena);
	labels = labels_from_texts(message->labels, message->n_labels, arena);
	baselines_host(baselines, message->name, message->host_group, &old_labels, 0);
	host = baselines_host(baselines, message->name, message->host_group, &labels, 0);
	host->labels = host->new_labels;
	host->changed_ns = message->changed_ns;
	host->seen_ns = message->seen_ns;
	for (size_t i = 0; is_sound && i < message->n_vms; i++)
		is_sound = load_vm(baselines, host, message->vms[i]);
	kvmstat__baseline_host__free_unpacked(message, NULL);
	return is_sound;
}

int checkpoint_load(struct baselines *baselines, const uint8_t *data, size_t size_bytes, struct error *err)
{
	Kvmstat__Baselines *message = kvmstat__baselines__unpack(NULL, size_bytes, data);
	bool is_sound = message && message->n_reason_keys == message->n_reason_names;
	struct arena arena = { 0 };

	for (size_t i = 0; is_sound && i < message->n_reason_keys; i++)
		is_sound = baselines_reason(baselines, message->reason_keys[i], message->reason_names[i]) ==
			   (int)i;
	for (size_t i = 0; is_sound && i < message->n_hosts; i++) {
		is_sound = load_host(baselines, message->hosts[i], &arena);
		arena_reset(&arena);
	}
	if (is_sound)
		baselines->learned_until_ns = message->learned_until_ns;
	kvmstat__baselines__free_unpacked(message, NULL);
	arena_release(&arena);
	return is_sound ? 0 : error_set(err, -EBADMSG, "the stored baselines are damaged");
}
