/* roster.c: a roster to and from its stored form. */
#include "aggregator/store/sqlite/roster.h"

#include "aggregator/store/sqlite/bits.h"

static struct bytes encode_names(const struct summary *summary, struct arena *arena)
{
	size_t size_bytes = 0;
	char *data, *at;

	for (size_t i = 0; i < summary->vm_count; i++)
		size_bytes += WORD_BYTES + strlen(summary->vms[i].name) + strlen(summary->vms[i].id) + 2;
	data = at = arena_alloc(arena, size_bytes + 1);
	for (size_t i = 0; i < summary->vm_count; i++) {
		word_put((uint8_t *)at, summary->vms[i].pid);
		at = stpcpy(at + WORD_BYTES, summary->vms[i].name) + 1;
		at = stpcpy(at, summary->vms[i].id) + 1;
	}
	*at = '\0';
	return (struct bytes){ (const uint8_t *)data, size_bytes };
}

static struct bytes encode_labels(const struct summary *summary, struct arena *arena)
{
	size_t size_bytes = 0;
	char *data, *at;

	for (size_t i = 0; i < summary->vm_count; i++)
		for (const struct label *label = summary->vms[i].labels.items;
		     label != END_OF(&summary->vms[i].labels); label++)
			size_bytes += strlen(label->key) + strlen(label->value) + 2;
	if (!size_bytes)
		return (struct bytes){ (const uint8_t *)"", 0 };
	size_bytes += summary->vm_count;
	data = at = arena_zero(arena, size_bytes + 1);
	for (size_t i = 0; i < summary->vm_count; i++, at++)
		for (const struct label *label = summary->vms[i].labels.items;
		     label != END_OF(&summary->vms[i].labels); label++)
			at = stpcpy(stpcpy(at, label->key) + 1, label->value) + 1;
	return (struct bytes){ (const uint8_t *)data, size_bytes };
}

struct stored_roster roster_encode(const struct summary *summary, struct arena *arena)
{
	return (struct stored_roster){ encode_names(summary, arena), encode_labels(summary, arena) };
}

/* Yields the text at `*at` and moves past it; or NULL at the end. */
static const char *next_text(const char **at, const char *end)
{
	const char *text = *at;

	if (text >= end)
		return NULL;
	*at += strlen(text) + 1;
	return text;
}

static bool next_vm(const char **at, const char *end, struct vm *vm)
{
	if (end - *at < WORD_BYTES + 2)
		return false;
	*vm = (struct vm){ .pid = word_get((const uint8_t *)*at) };
	*at += WORD_BYTES;
	vm->name = next_text(at, end);
	vm->id = next_text(at, end);
	return vm->id;
}

static bool decode_labels(struct bytes stored, struct roster *roster, struct arena *arena)
{
	const char *at = (const char *)stored.data, *end = at + stored.size;
	struct label *label;
	size_t texts = 0, counted = 0;

	/* In runs of a fixed length, which the compiler does as vectors. */
	for (; counted + 32 <= stored.size; counted += 32) {
		uint8_t in_run = 0;

		for (size_t i = 0; i < 32; i++)
			in_run += !stored.data[counted + i];
		texts += in_run;
	}
	for (; counted < stored.size; counted++)
		texts += !stored.data[counted];
	label = arena_alloc(arena, (texts / 2 + 1) * sizeof(*label));
	for (struct vm *vm = roster->vms; vm < roster->vms + roster->count; vm++, at++) {
		for (vm->labels.items = label; at < end && *at; vm->labels.count++, label++) {
			label->key = next_text(&at, end);
			if (!(label->value = next_text(&at, end)))
				return false;
		}
		if (at >= end)
			return false;
	}
	return at == end;
}

bool roster_decode(struct stored_roster stored, struct roster *roster, struct arena *arena)
{
	const char *at = (const char *)stored.names.data, *end = at + stored.names.size;
	struct vm vm;

	for (roster->count = 0; at < end; roster->count++)
		if (!next_vm(&at, end, &vm))
			return false;
	roster->vms = arena_alloc(arena, roster->count * sizeof(vm));
	at = (const char *)stored.names.data;
	for (size_t i = 0; i < roster->count; i++)
		next_vm(&at, end, &roster->vms[i]);
	return !stored.labels.size || decode_labels(stored.labels, roster, arena);
}
