/* backup.c: `kvmstat-agg backup` copies the store and its secrets into a new folder, and verifies it. */
#include <inttypes.h>

#include "aggregator/commands/copies.h"
#include "aggregator/receive/restored_keys.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/cli/command.h"

static int verify_copy(const char *folder, struct verification *found, struct error *err)
{
	struct store *copy;
	int ret = store_open(&copy, &(struct store_config){ folder }, STORE_READ, err);

	if (ret < 0)
		return ret;
	ret = copies_verify(copy, stderr, found, err);
	store_close(copy);
	return ret;
}

static int run(const struct invocation *call, struct error *err)
{
	const struct store_config *config = options_values(call->options, &store_options);
	const char *folder = call->operands.items[0];
	struct verification found = { 0 };
	int ret = copies_make(config, folder, store_backup, err);

	if (ret >= 0)
		ret = restored_keys_write_note(folder, config->data_dir, err);
	if (ret >= 0)
		ret = verify_copy(folder, &found, err);
	if (ret < 0)
		return ret;
	/* It is kept, since most of it is sound. */
	if (found.faults)
		return error_set(
			err, -EBADMSG,
			"the copy in %s is damaged, so keep your older backups. `kvmstat-agg verify` tells "
			"whether the store is too; if it is not, check the copy's disk",
			folder);
	if (found.accepted)
		log_warning("like the store, the backup lacks %" PRIu64 " %s that damage took earlier",
			    found.accepted, found.accepted == 1 ? "piece" : "pieces");
	log_info("the backup is complete; to restore it, stop `serve` and run: kvmstat-agg restore %s",
		 text_shell_word(options_arena(call->options), folder));
	return 0;
}

const struct command agg_backup_command = {
	.name = "backup",
	.operands = "DIR",
	.min_operands = 1,
	.max_operands = 1,
	.summary = "copy the store, the keys and the alert state into a new folder",
	.description = "The copy is of one instant and is verified, and `serve` may go on running. DIR must "
		       "be new or empty. It holds the server's secret key, so guard it as you do the data "
		       "folder. `restore` puts it back.",
	.groups = { &store_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
