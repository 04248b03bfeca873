/* diagnosis.c: the checks of this host that `kvmstat-agent check` prints. */
#include "agent/live/diagnosis.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "agent/engines/engine.h"
#include "agent/engines/tracefs/instance.h"
#include "agent/labels/label_folder.h"
#include "agent/proc/files.h"
#include "agent/proc/host.h"
#include "agent/proc/proc_directory.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/model/unpaired.h"

#define TRIAL_NS (500 * NS_PER_MS)
/* vCPUs that use this much CPU time in the trial cannot have done without an exit. */
#define BUSY_NS (50 * NS_PER_MS)
#define LISTED_VMS 10
#define CLOCK_SOURCE_PATH "/sys/devices/system/clocksource/clocksource0/current_clocksource"

void diagnosis_add(struct diagnosis *diagnosis, const char *subject, enum diagnosis_status status,
		   const char *format, ...)
{
	char detail[4096];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(detail, sizeof(detail), format, arguments);
	va_end(arguments);
	*VECTOR_PUSH(&diagnosis->findings) =
		(struct diagnosis_item){ subject, status, arena_strdup(&diagnosis->arena, detail) };
}

void diagnosis_release(struct diagnosis *diagnosis)
{
	free(diagnosis->findings.items);
	arena_release(&diagnosis->arena);
}

static void examine_kernel(struct diagnosis *diagnosis)
{
	struct host_facts host;

	host_describe(&host);
	diagnosis_add(diagnosis, "kernel", DIAGNOSIS_OK, "Linux %s on %s", host.kernel, host.cpu);
	if (host_has_kvm())
		diagnosis_add(diagnosis, "kvm", DIAGNOSIS_OK, "loaded");
	else
		diagnosis_add(diagnosis, "kvm", DIAGNOSIS_FAILED,
			      "the module is not loaded, so the agent would wait for it; run: modprobe %s",
			      host.isa == ISA_SVM ? "kvm_amd" : "kvm_intel");
	if (host_is_locked_down())
		diagnosis_add(diagnosis, "lockdown", DIAGNOSIS_FAILED,
			      "confidentiality, which forbids both engines; boot with lockdown=integrity");
	else
		diagnosis_add(diagnosis, "lockdown", DIAGNOSIS_OK, "does not restrict tracing");
}

static void examine_permissions(struct diagnosis *diagnosis)
{
	static const struct {
		const char *name;
		uint64_t any_of;
	} needs[] = {
		{ "CAP_BPF", 1ull << CAP_BPF | 1ull << CAP_SYS_ADMIN },
		{ "CAP_PERFMON", 1ull << CAP_PERFMON | 1ull << CAP_SYS_ADMIN },
		{ "CAP_DAC_OVERRIDE", 1ull << CAP_DAC_OVERRIDE },
	};
	struct strings missing = { 0 };
	char status[8192];
	uint64_t held;

	file_read(status, sizeof(status), "/proc/self/status");
	held = strtoull(proc_field(status, "CapEff"), NULL, 16);
	for (size_t i = 0; i < ARRAY_SIZE(needs); i++)
		if (!(held & needs[i].any_of))
			strings_add(&missing, needs[i].name, &diagnosis->arena);
	if (missing.count)
		diagnosis_add(diagnosis, "permissions", DIAGNOSIS_WARNING,
			      "no %s; run as root, or grant them",
			      text_join(&diagnosis->arena, &missing, ", "));
	else
		diagnosis_add(diagnosis, "permissions", DIAGNOSIS_OK, "enough for both engines");
}

static void examine_tracepoints(struct diagnosis *diagnosis)
{
	struct trace_formats *formats;
	struct strings kinds = { 0 };
	struct error err;
	const char *dir;

	if (instance_find_tracefs(&dir, &err) < 0 || trace_formats_load(&formats, dir, &err) < 0) {
		diagnosis_add(diagnosis, "tracepoints", DIAGNOSIS_WARNING, "%s", err.message);
		return;
	}
	for (int kind = 0; kind < EVENT_KIND_COUNT; kind++)
		if (trace_formats_kinds(formats) & 1u << kind)
			strings_add(&kinds, event_names[kind], &diagnosis->arena);
	if (trace_formats_kinds(formats) & 1u << EVENT_VMEXIT)
		diagnosis_add(diagnosis, "tracepoints", DIAGNOSIS_OK, "for %s",
			      text_join(&diagnosis->arena, &kinds, ", "));
	else
		diagnosis_add(
			diagnosis, "tracepoints", DIAGNOSIS_FAILED,
			"kvm_exit or kvm_entry is not as on x86-64 and arm64, the architectures that work");
	trace_formats_free(formats);
}

/* Returns the engine that `run` would take, open; or NULL. */
static struct engine *examine_engines(struct diagnosis *diagnosis, const struct engine_config *config,
				      enum engine_choice choice)
{
	const struct engine_ops *const all[] = { &bpf_engine, &tracefs_engine };
	const struct engine_ops *asked = choice == ENGINE_AUTO ? NULL : all[choice == ENGINE_TRACEFS];
	size_t first = diagnosis->findings.count;
	struct engine *chosen = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
		const char *subject = arena_printf(&diagnosis->arena, "engine %s", all[i]->name);
		struct engine *engine;
		struct error err;
		int ret = all[i]->open(&engine, config, &err);

		if (ret < 0) {
			diagnosis_add(diagnosis, subject, DIAGNOSIS_WARNING, "%s",
				      ret == -EAGAIN ? "cannot be tried until the kvm module is loaded"
						     : err.message);
			continue;
		}
		if (asked ? asked == all[i] : !chosen) {
			diagnosis_add(diagnosis, subject, DIAGNOSIS_OK,
				      "works, and is the one that `run` takes");
			chosen = engine;
		} else {
			diagnosis_add(diagnosis, subject, DIAGNOSIS_OK, "works");
			all[i]->close(engine);
		}
	}
	for (size_t i = first; !chosen && i < diagnosis->findings.count; i++)
		if (diagnosis->findings.items[i].status == DIAGNOSIS_WARNING)
			diagnosis->findings.items[i].status = DIAGNOSIS_FAILED;
	return chosen;
}

static void examine_causes(struct diagnosis *diagnosis, const struct engine *engine,
			   const struct engine_tuning *tuning)
{
	for (size_t i = 0; i < engine->gaps.count; i++)
		diagnosis_add(diagnosis, "causes", DIAGNOSIS_WARNING, "%s", engine->gaps.items[i]);
	if (engine->gaps.count)
		return;
	if (engine->ops != &bpf_engine)
		diagnosis_add(diagnosis, "causes", DIAGNOSIS_WARNING,
			      "no parts, wake-ups or waits: they need the bpf engine");
	else if (!engine->splits)
		diagnosis_add(diagnosis, "causes", DIAGNOSIS_OK,
			      "no parts, wake-ups or waits, as --no-scheduler-hooks asks");
	else
		diagnosis_add(diagnosis, "causes", DIAGNOSIS_OK, "parts%s, wake-ups, stops, waits and stacks",
			      tuning->no_vmm_hooks ? " (the VMM's within the kernel's)" : "");
}

static struct summary with_labels(struct summary summary, const char *path, struct arena *arena)
{
	struct label_folder *folder;
	struct error err;

	if (path && label_folder_new(&folder, path, &err) == 0) {
		label_folder_await(folder);
		label_folder_apply(folder, &summary, 0, arena);
		label_folder_free(folder);
	}
	return summary;
}

static void examine_vms(struct diagnosis *diagnosis, const struct summary *summary)
{
	struct arena *arena = &diagnosis->arena;
	struct strings names = { 0 };
	size_t labelled_count = 0;
	struct error err;

	if (host_check_proc(&err) < 0) {
		diagnosis_add(diagnosis, "vms", DIAGNOSIS_WARNING, "%s", err.message);
		return;
	}
	for (const struct vm *vm = summary->vms; vm < summary->vms + MIN(summary->vm_count, LISTED_VMS); vm++)
		strings_add(&names, vm->name, arena);
	if (summary->vm_count > LISTED_VMS)
		strings_add(&names, "...", arena);
	for (size_t i = 0; i < summary->vm_count; i++)
		labelled_count += summary->vms[i].labels.count >
				  !!labels_get(&summary->vms[i].labels, VM_LABEL_PROXMOX_ID);
	if (names.count)
		diagnosis_add(diagnosis, "vms", DIAGNOSIS_OK, "%zu running: %s%s", summary->vm_count,
			      text_join(arena, &names, ", "),
			      labelled_count ? arena_printf(arena, "; %zu with labels", labelled_count) : "");
	else
		diagnosis_add(diagnosis, "vms", DIAGNOSIS_OK, "none running");
}

static void examine_exits(struct diagnosis *diagnosis, const struct summary *summary, bool guests_ran)
{
	struct unpaired_tally tally = { 0 };
	uint64_t exits;
	u128 busy_ns = 0;

	unpaired_add(&tally, summary);
	exits = tally.paired + tally.unpaired;
	for (size_t i = 0; i < summary->vm_count; i++)
		busy_ns += measures_get(&summary->vms[i].measures, MEASURE_HOST_CPU_NS);
	if (unpaired_is_high(&tally))
		diagnosis_add(diagnosis, "exits", DIAGNOSIS_WARNING, "%" PRIu64 " in %s. %s", exits,
			      duration_exact(TRIAL_NS).text, unpaired_text(&tally, &diagnosis->arena));
	else if (exits)
		diagnosis_add(diagnosis, "exits", DIAGNOSIS_OK, "%" PRIu64 " in %s", exits,
			      duration_exact(TRIAL_NS).text);
	else if (guests_ran || busy_ns > BUSY_NS)
		diagnosis_add(diagnosis, "exits", DIAGNOSIS_FAILED, MONITOR_BLIND_TEXT);
	else
		diagnosis_add(diagnosis, "exits", DIAGNOSIS_WARNING,
			      "no guest ran, so it is not known whether kvm_exit fires; check again while "
			      "one does");
}

static void examine_measuring(struct diagnosis *diagnosis, const struct monitor_choice *choice)
{
	static const struct strings all_processes;
	struct proc_directory *directory = proc_directory_new(&all_processes);
	const struct engine_config config = { 1u << EVENT_VMEXIT, .tuning = choice->tuning };
	struct engine *engine = examine_engines(diagnosis, &config, choice->engine);
	struct window *win = window_new(&(struct window_config){ config.events, false, true,
								 proc_directory_interface(directory),
								 engine ? engine->names : NULL });
	uint64_t guest_ticks = host_guest_ticks(), now_ns = clock_ns(CLOCK_MONOTONIC);
	const struct summary *summary;
	struct summary labelled;
	struct error err;
	int ret = engine ? engine->ops->measure(engine, win, now_ns + TRIAL_NS, -1, &now_ns, &err) : 0;

	proc_directory_read(directory, now_ns);
	summary = window_close(win, 0, TRIAL_NS, TRIAL_NS);
	if (engine)
		examine_causes(diagnosis, engine, &choice->tuning);
	labelled = with_labels(*summary, choice->label_folder, &diagnosis->arena);
	examine_vms(diagnosis, &labelled);
	if (ret < 0)
		diagnosis_add(diagnosis, "exits", DIAGNOSIS_FAILED, "%s", err.message);
	else if (engine)
		examine_exits(diagnosis, summary, host_guest_ticks() > guest_ticks);
	window_free(win);
	if (engine)
		engine->ops->close(engine);
	proc_directory_free(directory);
}

/* Returns whether the clock lets an engine measure. */
static bool examine_clock(struct diagnosis *diagnosis)
{
	static const char *const slow[] = { "hpet", "acpi_pm", "pit", "jiffies", "refined-jiffies" };
	struct error err;
	char source[64];

	if (host_check_clock(&err) < 0) {
		diagnosis_add(diagnosis, "clock", DIAGNOSIS_FAILED, "%s", err.message);
		return false;
	}
	if (file_read_line(source, sizeof(source), CLOCK_SOURCE_PATH) <= 0)
		diagnosis_add(diagnosis, "clock", DIAGNOSIS_WARNING, "its source is unknown; mount /sys");
	else if (strings_contain(&(struct strings){ (const char **)slow, ARRAY_SIZE(slow) }, source))
		diagnosis_add(diagnosis, "clock", DIAGNOSIS_WARNING,
			      "the source is %s, which is slow or coarse and is read twice for each exit; "
			      "`dmesg | grep -i clocksource` says why the kernel does not use the TSC",
			      source);
	else
		diagnosis_add(diagnosis, "clock", DIAGNOSIS_OK, "the source is %s", source);
	return true;
}

void diagnosis_examine_host(struct diagnosis *diagnosis, const struct monitor_choice *choice)
{
	instance_clear_abandoned();
	examine_kernel(diagnosis);
	examine_permissions(diagnosis);
	examine_tracepoints(diagnosis);
	if (examine_clock(diagnosis))
		examine_measuring(diagnosis, choice);
}
