/* choice.h: opens the engine that the user chose. */
#pragma once

#include "agent/engines/engine.h"
#include "agent/live/monitor.h"

/* Logs which one it took, and why. Fails with -EAGAIN, and maybe no message, while kvm is not loaded. */
int choice_open_engine(struct engine **out, enum engine_choice choice, const struct engine_config *config,
		       struct error *err);
