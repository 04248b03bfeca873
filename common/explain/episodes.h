/*
 * episodes.h: follows each of several VMs through time. A bad quarter of an hour vanishes in the sums of a
 * day, and a tenant must not be told that all was well.
 */
#pragma once

#include "common/explain/explain.h"

struct episodes;

/* As story_new. */
struct episodes *episodes_new(const struct selection *selection, uint64_t since_ns, uint64_t until_ns,
			      uint64_t slice_ns);
void episodes_free(struct episodes *episodes);
/* A summary_visitor. */
int episodes_add(void *episodes, const struct summary *summary, struct error *err);
/* Gives the explanation each VM's worst stretch after `window_ns`, if it lost enough then. */
void episodes_finish(struct episodes *episodes, uint64_t window_ns, struct explanation *explanation);
