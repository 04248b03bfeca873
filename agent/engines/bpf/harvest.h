/* harvest.h: turns what the BPF programs wrote for one thread into the calls of a window. */
#pragma once

#include "agent/core/window.h"
#include "agent/engines/bpf/layout.h"
#include "agent/engines/bpf/stack_names.h"

struct harvest {
	struct window *win;
	const struct window_thread *thread;
	const struct settings *settings;
	struct stack_names *stack_names;
	enum isa isa;
};

/* Leaves the cell zeroed. */
void harvest_cell(const struct harvest *harvest, struct pool_cell *cell);
/* The bank's waits and slow samples. */
void harvest_causes(const struct harvest *harvest, const struct bank *bank);

/* Fills in `open` if the thread, which may be running, is still in an exit from before `bank_end_ns`. */
void harvest_look_at_exit(const struct slot *slot, uint64_t bank_end_ns, struct exit_so_far *open);
/* The share of it that lies before the end of its bank. */
struct open_exit harvest_open_exit(const struct harvest *harvest, const struct exit_so_far *open);
