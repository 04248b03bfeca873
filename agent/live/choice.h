/* choice.h: the options that choose an engine and processes, and the opening of that engine. */
#pragma once

#include "agent/engines/engine.h"
#include "common/cli/options.h"

enum engine_choice { ENGINE_AUTO, ENGINE_BPF, ENGINE_TRACEFS };

/* What the user chose. A zeroed one is the default. */
struct monitor_choice {
	enum engine_choice engine;
	struct strings pids; /* numbers; none selects all VMs */
	struct engine_tuning tuning;
	const char *label_folder; /* or NULL */
};

/* --engine, its tuning, --vm-labels and --pid. Its values are a struct monitor_choice. */
extern const struct option_group monitor_options;
/* The same without --pid. */
extern const struct option_group monitor_engine_options;

/* Logs which one it took, and why. Fails with -EAGAIN, and maybe no message, while kvm is not loaded. */
int choice_open_engine(struct engine **out, enum engine_choice choice, const struct engine_config *config,
		       struct error *err);
