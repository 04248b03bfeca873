/* main.c: the commands of kvmstat-agg. */
#include "common/cli/command.h"

extern const struct command agg_serve_command;
extern const struct command agg_report_command;
extern const struct command agg_explain_command;
extern const struct command agg_top_command;
extern const struct command agg_diff_command;
extern const struct command agg_hosts_command;
extern const struct command agg_vms_command;
extern const struct command agg_labels_command;
extern const struct command agg_alerts_command;
extern const struct command agg_enroll_command;
extern const struct command agg_keys_command;
extern const struct command agg_revoke_command;
extern const struct command agg_import_command;
extern const struct command agg_export_command;
extern const struct command agg_backup_command;
extern const struct command agg_restore_command;
extern const struct command agg_verify_command;

int main(int argc, char **argv)
{
	static const struct command *const commands[] = {
		&agg_serve_command,  &agg_report_command, &agg_explain_command, &agg_top_command,
		&agg_diff_command,   &agg_hosts_command,  &agg_vms_command,	&agg_labels_command,
		&agg_alerts_command, &agg_enroll_command, &agg_keys_command,	&agg_revoke_command,
		&agg_import_command, &agg_export_command, &agg_backup_command,	&agg_restore_command,
		&agg_verify_command,
	};
	static const struct program program = {
		"kvmstat-agg", "collect VM exit latencies from a fleet of KVM hosts, report and alert",
		commands, ARRAY_SIZE(commands), "alert"
	};

	return program_run(&program, argc, argv);
}
