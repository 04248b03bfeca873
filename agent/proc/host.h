/* host.h: facts about this machine. */
#pragma once

#include "common/base/error.h"
#include "common/model/summary.h"

struct host_facts {
	char name[65], kernel[65], cpu[128], microcode[32]; /* "" where unknown */
	enum isa isa;
};

void host_describe(struct host_facts *host);
/* Takes the CPU's facts from the start of /proc/cpuinfo. */
void host_parse_cpuinfo(struct host_facts *host, const char *text);
/* Microcode can be loaded while the host runs, and is a common cause of slower exits. */
void host_refresh(struct host_facts *host);
/* `kernel`, `cpu`, `microcode` and `isa`, as far as they are known. */
struct labels host_labels(const struct host_facts *host, struct arena *arena);

/* Fails, with the remedy, unless /proc shows all processes by the ids that trace events use. */
int host_check_proc(struct error *err);
/* Whether the ids in /proc are those of a container, and so would name the wrong processes. */
bool host_proc_is_foreign(void);

/* Fails, with the remedy, if our CLOCK_MONOTONIC is not the one that the kernel stamps events with. */
int host_check_clock(struct error *err);

bool host_has_kvm(void);
/* Whether a VM exists, as far as kvm_intel and kvm_amd tell: each holds on to its module. */
bool host_has_vms(void);
/* Whether the kernel forbids tracing, even to root. */
bool host_is_locked_down(void);
/* Clock ticks that all CPUs have spent in guests. */
uint64_t host_guest_ticks(void);

/* The value after "KEY<tabs>: " at the start of a line, as in /proc/cpuinfo and /proc/PID/status; or "". */
const char *proc_field(const char *text, const char *key);
/* A number of /proc/PID/stat, counted from 1 as in proc(5), from the third on; or 0. */
uint64_t proc_stat_field(const char *text, unsigned number);
