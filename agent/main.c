/* main.c: the commands of kvmstat-agent. */
#include "common/cli/command.h"

extern const struct command agent_run_command;
extern const struct command agent_report_command;
extern const struct command agent_explain_command;
extern const struct command agent_top_command;
extern const struct command agent_replay_command;
extern const struct command agent_diff_command;
extern const struct command agent_check_command;
extern const struct command agent_labels_command;

int main(int argc, char **argv)
{
	static const struct command *const commands[] = {
		&agent_run_command,    &agent_report_command, &agent_explain_command, &agent_top_command,
		&agent_replay_command, &agent_diff_command,   &agent_check_command,   &agent_labels_command,
	};
	static const struct program program = { "kvmstat-agent",
						"measure how long the VM exits of a KVM host take", commands,
						ARRAY_SIZE(commands), NULL };

	return program_run(&program, argc, argv);
}
