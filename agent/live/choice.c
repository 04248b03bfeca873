/* choice.c: parses the options that choose an engine and processes, and opens that engine. */
#include "agent/live/choice.h"

#include "agent/labels/label_file.h"
#include "agent/proc/host.h"
#include "agent/proc/proc_directory.h"
#include "common/base/log.h"

static const char *const engine_names[] = { "auto", "bpf", "tracefs" };

static int parse_engine(void *field, const char *text, struct arena *arena, struct error *err)
{
	int index = OPTION_CHOOSE("engine", text, engine_names, err);

	if (index >= 0)
		*(enum engine_choice *)field = index;
	return MIN(index, 0);
}

static void list_engines(struct strings *words, struct arena *arena)
{
	for (size_t i = 0; i < ARRAY_SIZE(engine_names); i++)
		strings_add(words, engine_names[i], arena);
}

/* Stores each as the id of its process, so that the id of a vCPU thread will do too. */
static int parse_pids(void *field, const char *text, struct arena *arena, struct error *err)
{
	struct strings words = { 0 };
	int ret = option_list(&words, text, arena, err);

	for (size_t i = 0; i < words.count && ret == 0; i++) {
		uint64_t id;
		uint32_t pid;

		ret = option_count(&id, words.items[i], arena, err);
		if (ret < 0)
			return ret;
		if (host_proc_is_foreign())
			return error_set(err, -EUSAGE,
					 "outside the host's pid namespace, exits cannot be told by process");
		pid = id <= UINT32_MAX ? proc_process_of(id) : 0;
		if (!pid)
			return error_set(err, -EUSAGE,
					 "there is no process %s; give the process id of a running VM",
					 words.items[i]);
		strings_add(field, arena_printf(arena, "%u", pid), arena);
	}
	return ret;
}

static int parse_max_vcpus(void *field, const char *text, struct arena *arena, struct error *err)
{
	int ret = option_count(field, text, arena, err);

	if (ret == 0 && *(uint64_t *)field > ENGINE_MOST_VCPUS)
		return error_set(err, -EUSAGE, "%s is more than the engine can hold; give at most %d", text,
				 ENGINE_MOST_VCPUS);
	return ret;
}

#define FIELD(name) offsetof(struct monitor_choice, name)

/* clang-format off */
#define ENGINE_OPTIONS \
	{ "engine", "NAME", parse_engine, FIELD(engine), \
	  "how to measure; auto takes bpf where it loads and tracefs elsewhere", \
	  .preset = "auto", .choices = list_engines }, \
	{ "vm-labels", "DIR", option_text, FIELD(label_folder), \
	  "the folder with a file of KEY = VALUE lines for each VM, named by its id or else its name", \
	  .preset = LABEL_FOLDER_DEFAULT }, \
	{ "no-scheduler-hooks", NULL, option_flag, FIELD(tuning.no_scheduler_hooks), \
	  "add nothing to context switches, and go without parts, wake-ups and waits" }, \
	{ "no-vmm-hooks", NULL, option_flag, FIELD(tuning.no_vmm_hooks), \
	  "add nothing to trips to the VMM, whose CPU time then counts as the kernel's" }, \
	{ "max-vcpus", "COUNT", parse_max_vcpus, FIELD(tuning.max_vcpus), \
	  "the busy vCPUs to make room for, at 32 KB each; by default 16 for each CPU, from 512 to 8192" }
/* clang-format on */

const struct option_group monitor_options = {
	"Measuring this host",
	(const struct option_def[]){
		ENGINE_OPTIONS,
		{ "pid", "LIST", parse_pids, FIELD(pids), "only the VMs in these processes", .letter = 'p' },
		{ 0 },
	},
	sizeof(struct monitor_choice),
};

const struct option_group monitor_engine_options = {
	"How to measure",
	(const struct option_def[]){ ENGINE_OPTIONS, { 0 } },
	sizeof(struct monitor_choice),
};

static int open_logged(const struct engine_ops *ops, struct engine **out, const struct engine_config *config,
		       const char *why, struct error *err)
{
	int ret = ops->open(out, config, err);

	if (ret == 0)
		log_info("measuring with the %s engine, %s", ops->name, why);
	return ret;
}

int choice_open_engine(struct engine **out, enum engine_choice choice, const struct engine_config *config,
		       struct error *err)
{
	struct error bpf_err, why;
	int ret;

	if (choice == ENGINE_BPF && config->slow)
		return error_set(err, -EUSAGE,
				 "the BPF engine lists only exits and wake-ups of 1ms and more; for others, "
				 "give --engine tracefs");
	if (choice != ENGINE_AUTO)
		return open_logged(choice == ENGINE_BPF ? &bpf_engine : &tracefs_engine, out, config,
				   "as asked", err);
	if (config->slow)
		return open_logged(&tracefs_engine, out, config, "which sees single exits", err);

	ret = open_logged(&bpf_engine, out, config, "which costs guests least", &bpf_err);
	if (ret == 0 || ret == -EAGAIN)
		return ret;
	error_format(&why, "as bpf cannot work here: %s", bpf_err.message);
	ret = open_logged(&tracefs_engine, out, config, why.message, err);
	return ret < 0 ? error_wrap(err, ret, "no engine works. bpf: %s. tracefs: ", bpf_err.message) : 0;
}
