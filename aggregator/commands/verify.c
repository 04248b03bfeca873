/* verify.c: `kvmstat-agg verify` checks a store, and can set its damage aside or copy what is sound. */
#include <inttypes.h>
#include <string.h>

#include "aggregator/commands/copies.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/cli/command.h"

struct verify_config {
	bool repair;
	const char *salvage_dir;
};

static const struct option_group verify_options = {
	"Mending",
	(const struct option_def[]){
		{ "repair", NULL, option_flag, offsetof(struct verify_config, repair),
		  "set aside what is damaged and accept its loss; `serve` may go on running" },
		{ "salvage", "DIR", option_text, offsetof(struct verify_config, salvage_dir),
		  "copy what is sound into a new folder, and leave the store as it is" },
		{ 0 },
	},
	sizeof(struct verify_config),
};

static int check(const struct store_config *config, bool repair, struct verification *found,
		 struct error *err)
{
	struct store *store;
	int ret = store_open(&store, config, repair ? STORE_WRITE : STORE_READ, err);

	if (ret < 0)
		return ret;
	if (repair)
		ret = store_accept_damage(store, err);
	if (ret >= 0)
		ret = copies_verify(store, stdout, found, err);
	store_close(store);
	return ret;
}

static const char *remedy(const struct store_config *config, bool is_repaired)
{
	if (config->clickhouse_url)
		return "`export` writes what is sound, which `import` can put into a new database";
	if (is_repaired)
		return "they cannot be mended in place; restore a backup, or save what is sound with "
		       "--salvage DIR";
	return "restore a backup, or go on without what is lost: with --repair in place, or with --salvage "
	       "DIR in a new folder";
}

static int run(const struct invocation *call, struct error *err)
{
	const struct verify_config *wanted = options_values(call->options, &verify_options);
	struct store_config config =
		*(const struct store_config *)options_values(call->options, &store_options);
	struct verification found = { 0 };
	int ret = 0;

	if (wanted->repair && wanted->salvage_dir)
		return error_set(err, -EUSAGE, "give --repair or --salvage, not both");
	if (wanted->salvage_dir) {
		ret = copies_make(&config, wanted->salvage_dir, store_salvage, err);
		config.data_dir = wanted->salvage_dir;
	}
	if (ret >= 0)
		ret = check(&config, wanted->repair || wanted->salvage_dir, &found, err);
	if (ret < 0)
		return ret;
	if (found.faults)
		return error_set(err, -EBADMSG, "the store is damaged, with %" PRIu64 " %s; %s", found.faults,
				 found.faults == 1 ? "fault" : "faults", remedy(&config, wanted->repair));
	printf("The store is sound: %" PRIu64 " pieces were read.\n", found.pieces);
	if (found.accepted)
		printf("Reports show a gap for %" PRIu64 " that damage took earlier.\n", found.accepted);
	if (wanted->salvage_dir)
		log_info("to use the copy, stop `serve` and start: kvmstat-agg serve --data-dir %s",
			 text_shell_word(options_arena(call->options), wanted->salvage_dir));
	return 0;
}

const struct command agg_verify_command = {
	.name = "verify",
	.summary = "read the whole store and list what is damaged",
	.description =
		"It changes nothing unless asked to, works while `serve` runs, and exits with 1 if it finds "
		"damage. In ClickHouse it compares the levels of each hour and day with each other.\n\n"
		"    kvmstat-agg verify --salvage /var/lib/kvmstat-new",
	.groups = { &store_options, &verify_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
