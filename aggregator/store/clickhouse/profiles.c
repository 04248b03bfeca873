/* profiles.c: stores profiles, and caches those that have been seen. */
#include "aggregator/store/clickhouse/profiles.h"

#include <stdlib.h>

#include <xxhash.h>

#define COLUMNS "profile, host_group, events, label_keys, label_values"
/* Labels may change all the time, so the cache must not only grow. */
#define CACHE_LASTS_NS NS_PER_HOUR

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
		struct hashed_profile *copy = ARENA_NEW(&cluster->profile_arena, struct hashed_profile, 1);

		copy->profile = (struct profile){ arena_strdup(&cluster->profile_arena, profile->host_group),
						  labels_copy(&profile->labels, &cluster->profile_arena),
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

/* The columns after `profile`, which is their hash. */
static void put_contents(struct buffer *out, const struct profile *profile)
{
	const struct labels *labels = &profile->labels;

	put_text(out, profile->host_group);
	put_u32(out, profile->events);
	put_length(out, labels->count);
	for (size_t i = 0; i < labels->count; i++)
		put_text(out, labels->items[i].key);
	put_length(out, labels->count);
	for (size_t i = 0; i < labels->count; i++)
		put_text(out, labels->items[i].value);
}

const struct profile *profile_intern(struct shard *shard, const char *host_group, const struct labels *labels,
				     unsigned events)
{
	const struct profile profile = { host_group, *labels, events };
	struct buffer contents = { 0 };
	uint64_t hash;

	put_contents(&contents, &profile);
	hash = XXH3_64bits(contents.items, contents.count);
	free(contents.items);
	return known_to(shard, hash) ?: remember(shard, hash, &profile);
}

void profiles_save(struct shard *shard, const struct profile *const *profiles, size_t count)
{
	struct keymap hashes = { 0 };

	for (size_t i = 0; i < count; i++) {
		uint64_t hash = profile_hash(profiles[i]);
		size_t known = keymap_count(&hashes);

		if (keymap_add(&hashes, &hash, sizeof(hash)) < known)
			continue;
		put_u64(&shard->request, hash);
		put_contents(&shard->request, profiles[i]);
	}
	shard_insert(shard, "profiles (" COLUMNS ")");
	keymap_release(&hashes);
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
	size_t known = keymap_count(&shard->missing_profiles);
	const struct profile *profile = known_to(shard, hash);

	/* One that is missing is looked for only once in a task. */
	if (profile || keymap_add(&shard->missing_profiles, &hash, sizeof(hash)) < known)
		return profile;
	profiles_load(shard);
	return known_to(shard, hash);
}

void profiles_trim_cache(struct cluster *cluster)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (now_ns - cluster->profiles_since_ns < CACHE_LASTS_NS)
		return;
	cluster->profiles_since_ns = now_ns;
	for (size_t i = 0; i < cluster->shard_count; i++) {
		keymap_reset(&cluster->shards[i].profile_hashes);
		cluster->shards[i].profiles.count = 0;
	}
	keymap_reset(&cluster->profile_hashes);
	cluster->profiles.count = 0;
	arena_reset(&cluster->profile_arena);
}
