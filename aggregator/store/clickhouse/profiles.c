/* profiles.c: stores profiles, and caches those that have been seen, which never change. */
#include "aggregator/store/clickhouse/profiles.h"

#include <stdlib.h>

#include <xxhash.h>

#define COLUMNS "profile, host_group, events, label_keys, label_values"

struct hashed_profile {
	struct profile profile;
	uint64_t hash;
};

uint64_t profile_hash(const struct profile *profile)
{
	return CONTAINER_OF(profile, const struct hashed_profile, profile)->hash;
}

static const struct profile *known_to(const struct shard *shard, uint64_t hash)
{
	uint32_t number = keymap_find(&shard->profile_hashes, &hash, sizeof(hash));

	return number == KEYMAP_NONE ? NULL : shard->profiles.items[number];
}

static const struct profile *remember(struct shard *shard, uint64_t hash, const struct profile *profile)
{
	struct cluster *cluster = shard->cluster;
	uint32_t number;

	pthread_mutex_lock(&cluster->lock);
	number = keymap_add(&cluster->profile_hashes, &hash, sizeof(hash));
	if (number == cluster->profiles.count) {
		struct hashed_profile *copy = ARENA_NEW(&cluster->arena, struct hashed_profile, 1);

		copy->profile = (struct profile){ arena_strdup(&cluster->arena, profile->host_group),
						  labels_copy(&profile->labels, &cluster->arena),
						  profile->events, number };
		copy->hash = hash;
		*VECTOR_PUSH(&cluster->profiles) = &copy->profile;
	}
	profile = cluster->profiles.items[number];
	pthread_mutex_unlock(&cluster->lock);
	keymap_add(&shard->profile_hashes, &hash, sizeof(hash));
	*VECTOR_PUSH(&shard->profiles) = profile;
	return profile;
}

const struct profile *profile_add(struct shard *shard, const char *host_group, const struct labels *labels,
				  unsigned events, struct buffer *new_rows)
{
	size_t row = new_rows->count, contents = row + sizeof(uint64_t), end;
	const struct profile *known;
	uint64_t hash;

	put_u64(new_rows, 0);
	put_text(new_rows, host_group);
	put_u32(new_rows, events);
	put_length(new_rows, labels->count);
	for (size_t i = 0; i < labels->count; i++)
		put_text(new_rows, labels->items[i].key);
	put_length(new_rows, labels->count);
	for (size_t i = 0; i < labels->count; i++)
		put_text(new_rows, labels->items[i].value);
	end = new_rows->count;
	hash = XXH3_64bits(new_rows->items + contents, end - contents);
	new_rows->count = row;
	known = known_to(shard, hash);
	if (known)
		return known;
	put_u64(new_rows, hash);
	new_rows->count = end;
	return remember(shard, hash, &(struct profile){ host_group, *labels, events });
}

void profiles_save(struct shard *shard, struct buffer *new_rows)
{
	if (!new_rows->count) {
		free(new_rows->items);
		return;
	}
	put_bytes(&shard->request, new_rows->items, new_rows->count);
	free(new_rows->items);
	shard_insert(shard, "profiles (" COLUMNS ")");
	if (shard->failure) {
		keymap_reset(&shard->profile_hashes);
		shard->profiles.count = 0;
	}
}

void profiles_load(struct shard *shard)
{
	sql_add(shard, "SELECT " COLUMNS " FROM profiles");
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		uint64_t hash = get_u64(&rows);
		struct profile profile = { .host_group = get_text(&rows) };
		struct label *labels;

		profile.events = get_u32(&rows);
		profile.labels.count = get_length(&rows);
		profile.labels.items = labels = ARENA_NEW(&shard->arena, struct label, profile.labels.count);
		for (size_t i = 0; i < profile.labels.count; i++)
			labels[i].key = get_text(&rows);
		rows.cut_short |= get_length(&rows) != profile.labels.count;
		for (size_t i = 0; i < profile.labels.count; i++)
			labels[i].value = get_text(&rows);
		if (!rows.cut_short && !known_to(shard, hash))
			remember(shard, hash, &profile);
	}
}

const struct profile *profile_find(struct shard *shard, uint64_t hash)
{
	static const struct hashed_profile none = { { "" } };
	const struct profile *profile = known_to(shard, hash);

	if (profile)
		return profile;
	profiles_load(shard);
	profile = known_to(shard, hash);
	if (!profile)
		shard_damaged(shard, "a row");
	return profile ?: &none.profile;
}
