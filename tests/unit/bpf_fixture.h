/* bpf_fixture.h: the BPF programs, their pool and a window. Each test file loads them in its own way. */
#pragma once

#include "agent/engines/bpf/pool.h"
#include "tests/tools/bpf_rig.h"
#include "tests/unit/unit.h"

#define RUN(program, ...) FIRE(loader_program_fd(loader, PROGRAM_##program), __VA_ARGS__)

static struct loader *loader;
static struct pool *pool;
static struct window *win;

static inline int unload(void **state)
{
	window_free(win);
	pool_free(pool);
	loader_free(loader);
	return 0;
}

static inline const struct summary *drain(void)
{
	struct error error;

	assert_int_equal(pool_drain(pool, win, &error), 0);
	return window_close(win, 0, 1, 1);
}

static inline const struct summary *close_quantum(void)
{
	pool_end_bank_at(pool, 0);
	return drain();
}

/* The tests share the programs, as loading takes longer than most of them. */
static inline int end_main_thread(void **state)
{
	RUN(THREAD_EXIT, 0);
	close_quantum();
	return 0;
}
