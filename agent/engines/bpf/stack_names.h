/* stack_names.h: the text of the stacks at which vCPUs slept. Naming is slow, so each is named once. */
#pragma once

#include "common/base/util.h"

struct stack_names;

/* Borrows the descriptor of the map `stacks`. */
struct stack_names *stack_names_new(int stacks_fd);
void stack_names_free(struct stack_names *names);

bool stack_names_work(const struct stack_names *names);
/* As in struct slow_sample; "" if this kernel cannot name addresses. It lasts until the next call. */
const char *stack_names_get(struct stack_names *names, uint64_t key);
