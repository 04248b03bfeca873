/* ledger.c: loads and saves hosts and spans, and enters arrivals in them. */
#include "aggregator/clickhouse/ledger.h"

#include <inttypes.h>
#include <stdlib.h>

#include "aggregator/clickhouse/profiles.h"
#include "aggregator/store/arrival.h"

#define HOST_COLUMNS                                                                                 \
	"host, profile, live, forgotten, last_seen_ns, data_until_ns, quantum_ns, version, key_id, " \
	"skew_ns, "                                                                                  \
	"cpu_percent, resident_bytes, spooled_bytes, dropped_quanta, cloned_ns, stopped"
#define SPAN_COLUMNS                                                                                    \
	"host, run, first_sequence, last_sequence, since_ns, until_ns, quantum_ns, fresh_ns, profile, " \
	"origin, "                                                                                      \
	"rolled_up, lost_events"

struct account *ledger_account(struct ledger *ledger, const char *host)
{
	uint32_t number = keymap_add_text(&ledger->names, host);

	if (number == ledger->accounts.count)
		*VECTOR_PUSH(&ledger->accounts) =
			(struct account){ .host.name = keymap_key(&ledger->names, number) };
	return &ledger->accounts.items[number];
}

void ledger_release(struct ledger *ledger)
{
	for (size_t i = 0; i < ledger->accounts.count; i++)
		free(ledger->accounts.items[i].entries.items);
	free(ledger->accounts.items);
	keymap_release(&ledger->names);
}

static void read_hosts(struct ledger *ledger)
{
	for (struct reader rows = shard_select(ledger->shard); shard_next(ledger->shard, &rows);) {
		struct account *account = ledger_account(ledger, get_text(&rows));
		struct host *host = &account->host;

		account->profile = profile_find(ledger->shard, get_u64(&rows));
		host->group = account->profile->host_group;
		host->labels = account->profile->labels;
		host->live = get_u8(&rows);
		account->forgotten = get_u8(&rows);
		host->last_seen_ns = get_u64(&rows);
		host->data_until_ns = get_u64(&rows);
		host->quantum_ns = get_u64(&rows);
		host->status.version = get_text(&rows);
		host->status.key_id = get_text(&rows);
		host->status.skew_ns = (int64_t)get_u64(&rows);
		host->status.cpu_percent = get_double(&rows);
		host->status.resident_bytes = get_u64(&rows);
		host->status.spooled_bytes = get_u64(&rows);
		host->status.dropped_quanta = get_u64(&rows);
		host->status.cloned_ns = get_u64(&rows);
		host->status.stopped = get_u8(&rows);
	}
}

static void put_host(struct buffer *out, const struct account *account)
{
	const struct host *host = &account->host;

	put_text(out, host->name);
	put_u64(out, profile_hash(account->profile));
	put_u8(out, host->live);
	put_u8(out, account->forgotten);
	put_u64(out, host->last_seen_ns);
	put_u64(out, host->data_until_ns);
	put_u64(out, host->quantum_ns);
	put_text(out, host->status.version);
	put_text(out, host->status.key_id);
	put_u64(out, host->status.skew_ns);
	put_double(out, host->status.cpu_percent);
	put_u64(out, host->status.resident_bytes);
	put_u64(out, host->status.spooled_bytes);
	put_u64(out, host->status.dropped_quanta);
	put_u64(out, host->status.cloned_ns);
	put_u8(out, host->status.stopped);
}

static void read_spans(struct ledger *ledger)
{
	for (struct reader rows = shard_select(ledger->shard); shard_next(ledger->shard, &rows);) {
		struct account *account = ledger_account(ledger, get_text(&rows));
		struct entry *entry = VECTOR_PUSH(&account->entries);

		*entry = (struct entry){ .run = get_u64(&rows) };
		entry->first_sequence = get_u64(&rows);
		entry->last_sequence = get_u64(&rows);
		entry->span.since_ns = get_u64(&rows);
		entry->span.until_ns = get_u64(&rows);
		entry->span.quantum_ns = get_u64(&rows) ?: 1;
		entry->span.fresh_ns = get_u64(&rows);
		entry->span.profile = profile_find(ledger->shard, get_u64(&rows));
		entry->span.origin = get_u8(&rows) % ORIGIN_COUNT;
		entry->span.rolled_up = get_u8(&rows);
		entry->lost_events = get_u64(&rows);
	}
}

static void put_entry(struct buffer *out, const char *host, const struct entry *entry)
{
	put_text(out, host);
	put_u64(out, entry->run);
	put_u64(out, entry->first_sequence);
	put_u64(out, entry->last_sequence);
	put_u64(out, entry->span.since_ns);
	put_u64(out, entry->span.until_ns);
	put_u64(out, entry->span.quantum_ns);
	put_u64(out, entry->span.fresh_ns);
	put_u64(out, profile_hash(entry->span.profile));
	put_u8(out, entry->span.origin);
	put_u8(out, entry->span.rolled_up);
	put_u64(out, entry->lost_events);
	put_u8(out, entry->absorbed);
	/* Being absorbed outranks a span of the same length, but not one that another writer has extended. */
	put_u64(out, (entry->span.until_ns - entry->span.since_ns) * 2 + entry->absorbed);
}

static void sql_of_hosts(struct shard *shard, const struct strings *names)
{
	if (!names->count)
		return;
	sql(shard, " AND host IN ");
	sql_texts(shard, names);
}

void ledger_load(struct ledger *ledger)
{
	struct shard *shard = ledger->shard;
	struct strings names = { 0 };

	for (size_t i = 0; i < ledger->accounts.count; i++)
		strings_add(&names, ledger->accounts.items[i].host.name, &shard->arena);
	sql(shard, "SELECT " SPAN_COLUMNS " FROM spans FINAL WHERE NOT absorbed");
	sql_of_hosts(shard, &names);
	sql(shard, " ORDER BY until_ns");
	read_spans(ledger);
	sql(shard, "SELECT " HOST_COLUMNS " FROM hosts FINAL WHERE host != ''");
	sql_of_hosts(shard, &names);
	read_hosts(ledger);
}

void ledger_load_window(struct ledger *ledger, struct range window)
{
	/* Within the window, the whole key of a row makes it the only one of its kind. */
	sql(ledger->shard,
	    "SELECT " SPAN_COLUMNS " FROM (SELECT " SPAN_COLUMNS ", multiIf(until_ns < %" PRIu64
	    ", 0, since_ns >= %" PRIu64 ", 2, 1) AS side, "
	    "if(side = 1, cityHash64(run, first_sequence, since_ns, profile), toUInt64(side)) AS own "
	    "FROM spans FINAL WHERE NOT absorbed AND host != '' "
	    "ORDER BY if(side = 0, bitNot(until_ns), since_ns), since_ns LIMIT 1 BY host, own)",
	    window.since_ns, window.until_ns);
	read_spans(ledger);
}

/* The spans go last: with them a summary counts as delivered, and a resend changes nothing. */
void ledger_save(struct ledger *ledger)
{
	const struct account *accounts = ledger->accounts.items;
	struct shard *shard = ledger->shard;

	for (size_t i = 0; i < ledger->accounts.count; i++)
		if (accounts[i].changed)
			put_host(&shard->request, &accounts[i]);
	shard_insert(shard, "hosts (" HOST_COLUMNS ")");
	for (size_t i = 0; i < ledger->accounts.count; i++)
		for (size_t j = 0; j < accounts[i].entries.count; j++)
			if (accounts[i].entries.items[j].changed)
				put_entry(&shard->request, accounts[i].host.name,
					  &accounts[i].entries.items[j]);
	shard_insert(shard, "spans (" SPAN_COLUMNS ", absorbed, version)");
}

static struct timeline raw_timeline(const struct account *account, struct arena *arena)
{
	struct timeline timeline = { account->host.name,
				     arena_alloc(arena, account->entries.count * sizeof(struct span)) };

	for (size_t i = 0; i < account->entries.count; i++)
		if (!account->entries.items[i].absorbed)
			timeline.spans[timeline.count++] = account->entries.items[i].span;
	return timeline;
}

struct timeline account_timeline(const struct account *account, struct arena *arena)
{
	struct timeline timeline = raw_timeline(account, arena);

	timeline_normalize(&timeline);
	return timeline;
}

static bool is_mark(const struct entry *entry)
{
	return entry->span.since_ns == entry->span.until_ns;
}

static bool follows(const struct entry *before, const struct entry *after)
{
	return before->span.until_ns == after->span.since_ns && before->run == after->run &&
	       !before->absorbed && !after->absorbed && !is_mark(before) && !is_mark(after) &&
	       (!before->run || before->last_sequence + 1 == after->first_sequence) &&
	       span_is_like(&before->span, &after->span);
}

static void extend(struct entry *entry, const struct entry *next)
{
	entry->span.until_ns = next->span.until_ns;
	entry->span.fresh_ns = MIN(entry->span.fresh_ns, next->span.fresh_ns);
	entry->last_sequence = next->last_sequence;
	entry->lost_events += next->lost_events;
	entry->changed = true;
}

static void add_entry(struct account *account, struct entry added)
{
	struct entry *entries = account->entries.items;

	for (size_t i = 0; i < account->entries.count; i++) {
		if (follows(&added, &entries[i])) {
			extend(&added, &entries[i]);
			entries[i].absorbed = entries[i].changed = true;
		}
	}
	for (size_t i = account->entries.count; i--;) {
		if (follows(&entries[i], &added)) {
			extend(&entries[i], &added);
			return;
		}
	}
	added.changed = true;
	*VECTOR_PUSH(&account->entries) = added;
}

/* Only the mark that came with the host's earliest summary stays. Returns whether this one is that. */
static bool replaces_marks(struct account *account, const struct timeline *added)
{
	struct entry *entries = account->entries.items;
	uint64_t first_ns = UINT64_MAX;

	for (size_t i = 0; i < added->count; i++)
		if (added->spans[i].since_ns < added->spans[i].until_ns)
			first_ns = MIN(first_ns, added->spans[i].since_ns);
	for (size_t i = 0; i < account->entries.count; i++)
		if (!is_mark(&entries[i]) && entries[i].span.since_ns <= first_ns)
			return false;
	for (size_t i = 0; i < account->entries.count; i++)
		if (is_mark(&entries[i]))
			entries[i].absorbed = entries[i].changed = true;
	return true;
}

static bool has_identity(const struct account *account, struct identity identity)
{
	for (size_t i = account->entries.count; i--;) {
		const struct entry *entry = &account->entries.items[i];

		if (entry->run == identity.run &&
		    identity.sequence - entry->first_sequence <= entry->last_sequence - entry->first_sequence)
			return true;
	}
	return false;
}

static bool overlaps(const struct account *account, const struct arrival *arrival,
		     const struct profile *profile)
{
	for (size_t i = 0; i < account->entries.count; i++)
		if (arrival_overlaps(arrival, profile,
				     &(struct timeline){ "", &account->entries.items[i].span, 1 }))
			return true;
	return false;
}

/* A group's imported rollups are kept under the host "", with a run for each profile and period. */
static bool enter_of_group(struct account *account, const struct arrival *arrival,
			   const struct profile *profile)
{
	enum period period = arrival_level(arrival).period;
	uint64_t length_ns = period_ns(period), start_ns = time_floor(arrival->summary->start_ns, length_ns);
	struct identity identity = { profile_hash(profile) << 3 | period << 1 | 1, start_ns / length_ns };

	if (has_identity(account, identity))
		return false;
	add_entry(account, (struct entry){ { start_ns, start_ns + length_ns, length_ns, 0, profile },
					   identity.run,
					   identity.sequence,
					   identity.sequence });
	return true;
}

bool ledger_enter(struct ledger *ledger, const struct arrival *arrival, const struct profile *profile,
		  uint64_t now_ns)
{
	const struct summary *summary = arrival->summary;
	struct account *account = ledger_account(ledger, summary->host);
	bool is_raw = level_number(arrival_level(arrival)) == level_number(LEVEL_RAW), is_earliest;
	struct identity identity = is_raw ? arrival_identity(arrival) : (struct identity){ 0 };
	uint64_t lost_events = summary->lost_events;
	struct timeline added;

	if (!*summary->host)
		return enter_of_group(account, arrival, profile);
	if ((is_raw && has_identity(account, identity)) || overlaps(account, arrival, profile))
		return false;
	added = arrival_spans(arrival, profile, now_ns, &ledger->shard->arena);
	is_earliest = replaces_marks(account, &added);
	for (size_t i = 0; i < added.count; i++) {
		struct entry entry = { added.spans[i], identity.run, identity.sequence, identity.sequence,
				       lost_events };

		if (!is_mark(&entry)) {
			add_entry(account, entry);
			lost_events = 0;
		} else if (is_earliest) {
			add_entry(account,
				  (struct entry){ entry.span, 0, summary->start_ns, summary->start_ns });
		}
	}
	if (arrival_update_host(arrival, now_ns, &account->host)) {
		account->profile = profile;
		account->forgotten = false;
	}
	account->changed = true;
	return true;
}
