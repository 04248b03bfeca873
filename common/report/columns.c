/* columns.c: the one table of a report's columns. Grouping, sorting, printing and help all walk it. */
#include <math.h>
#include <string.h>

#include "common/model/part_shares.h"
#include "common/report/internal.h"

#define VALUE_OF(name, expression) COLUMN_VALUE(name, struct row, expression)
/* For what a row without samples does not have. */
#define LATENCY_OF(name, expression) VALUE_OF(name, row->stats.moments.count ? (expression) : value_absent())

static struct value percent(u128 part, u128 whole)
{
	return value_real(whole ? 100 * (double)part / (double)whole : 0);
}

static double per_span(const struct row *row, u128 weighted)
{
	double span_ns = row->scope->exposure.span_ns;

	return span_ns > 0 ? (double)weighted / WEIGHT_ONE / span_ns : 0;
}

double row_rate(const struct row *row)
{
	return row->extras ? per_span(row, row->extras->weighted_samples) * NS_PER_S : 0;
}

static struct value unless_zero(double number)
{
	return number > 0 ? value_real(number) : value_absent();
}

static struct value on_average(const struct row *row, enum population population)
{
	return unless_zero(per_span(row, row->scope->exposure.weighted_ns[population]));
}

static struct value percent_of_watched(const struct row *row, enum measure part)
{
	const struct measures *vms = &row->scope->exposure.vms;
	u128 watched_ns = measures_get(vms, MEASURE_WATCHED_NS);

	return watched_ns && measures_have(vms, part) ? percent(measures_get(vms, part), watched_ns)
						      : value_absent();
}

static struct value sum_of(const struct row *row, uint64_t bit)
{
	const struct measures *sums = bit & MEASURES_OF_VM ? &row->scope->exposure.vms
				      : row->extras	   ? &row->extras->cells
							   : NULL;

	return sums && sums->measured & bit ? value_integer(measures_get(sums, __builtin_ctzll(bit)))
					    : value_absent();
}

static struct value relative_error(const struct moments *moments)
{
	double mean_ns = moments_mean_ns(moments);

	return value_real(mean_ns > 0 ? 100 * moments_stddev_ns(moments) / sqrt(moments->count) / mean_ns
				      : 0);
}

static const struct measures *parts_of(const struct row *row)
{
	static const struct measures none;

	return row->extras ? &row->extras->cells : &none;
}

static const struct working_time *working_time_of(const struct row *row)
{
	static const struct working_time none;

	return row->scope->exposure.working ?: &none;
}

static struct value percent_if_any(u128 part, u128 whole)
{
	return whole ? percent(part, whole) : value_absent();
}

VALUE_OF(ev_name, value_text(row->reason->name))
VALUE_OF(isa, value_text(isa_names[row->reason->isa]))
VALUE_OF(code, value_integer(row->reason->code))
VALUE_OF(description, value_text(reason_description(row->reason)))
VALUE_OF(class_name, value_text(row->class_name))
VALUE_OF(host_group, value_text(row->scope->host_group))
VALUE_OF(host, value_text(row->scope->host))
VALUE_OF(vm, value_text(row->scope->vm))
VALUE_OF(vm_id, value_text(row->scope->vm_id))
VALUE_OF(pid, row->scope->pid ? value_integer(row->scope->pid) : value_absent())
VALUE_OF(vcpu, row->scope->vcpu >= 0 ? value_integer(row->scope->vcpu) : value_absent())
VALUE_OF(quantum, value_integer(row->scope->quantum_ns))
VALUE_OF(label, value_text(labels_get(&row->scope->labels, column_traits(column)->label_key)))
VALUE_OF(vm_label, value_text(labels_get(&row->scope->vm_labels, column_traits(column)->label_key)))
VALUE_OF(sample, value_integer(row->stats.moments.count))
VALUE_OF(percent_sample, percent(row->stats.moments.count, row->whole->count))
VALUE_OF(total_time, value_integer(row->stats.moments.total_ns))
VALUE_OF(percent_time, percent(row->stats.moments.total_ns, row->whole->total_ns))
LATENCY_OF(max_time, value_integer(row->stats.moments.max_ns))
LATENCY_OF(min_time, value_integer(row->stats.moments.min_ns))
LATENCY_OF(mean_time, value_real(moments_mean_ns(&row->stats.moments)))
LATENCY_OF(stddev, value_real(moments_stddev_ns(&row->stats.moments)))
LATENCY_OF(rel_stderr, relative_error(&row->stats.moments))
LATENCY_OF(percentile, value_integer(stats_percentile_ns(&row->stats, column_traits(column)->per_mille)))
VALUE_OF(rate, unless_zero(row_rate(row)))
VALUE_OF(hosts, on_average(row, POPULATION_HOSTS))
VALUE_OF(vms, on_average(row, POPULATION_VMS))
VALUE_OF(vcpus, on_average(row, POPULATION_VCPUS))
VALUE_OF(percent_runq, percent_of_watched(row, MEASURE_RUNQ_NS))
VALUE_OF(percent_host_cpu, percent_of_watched(row, MEASURE_HOST_CPU_NS))
VALUE_OF(wait_kind, value_text(wait_kind_names[row->extras->wait->kind]))
VALUE_OF(wait_name, value_text(row->extras->wait->name))
VALUE_OF(share, value_unless_nan(part_percent(parts_of(row), __builtin_ctzll(column_traits(column)->parts))))
VALUE_OF(mostly, value_text(part_largest(parts_of(row))))
VALUE_OF(percent_overhead, value_unless_nan(working_time_percent_overhead(working_time_of(row))))
VALUE_OF(percent_stopped, value_unless_nan(working_time_percent_stopped(working_time_of(row))))
VALUE_OF(percent_split, percent_if_any(MIN(working_time_of(row)->split_ns, working_time_of(row)->followed_ns),
				       working_time_of(row)->followed_ns))
VALUE_OF(percent_working, percent_if_any(row->stats.moments.total_ns, working_time_ns(working_time_of(row))))
VALUE_OF(measure_sum, sum_of(row, column_traits(column)->measure))

/* By continued fractions, since the cross products would need 256 bits. */
static int compare_fractions(u128 a, u128 a_over, u128 b, u128 b_over)
{
	while (a_over && b_over) {
		u128 a_rest = a % a_over, b_rest = b % b_over;

		if (a / a_over != b / b_over)
			return COMPARE(a / a_over, b / b_over);
		if (!a_rest || !b_rest)
			return COMPARE(a_rest, b_rest);
		a = b_over, b = a_over;
		a_over = b_rest, b_over = a_rest;
	}
	return 0;
}

static int compare_sample_shares(const struct row *a, const struct row *b)
{
	return compare_fractions(a->stats.moments.count, a->whole->count, b->stats.moments.count,
				 b->whole->count);
}

static int compare_time_shares(const struct row *a, const struct row *b)
{
	return compare_fractions(a->stats.moments.total_ns, a->whole->total_ns, b->stats.moments.total_ns,
				 b->whole->total_ns);
}

static int compare_means(const struct row *a, const struct row *b)
{
	return compare_fractions(a->stats.moments.total_ns, a->stats.moments.count, b->stats.moments.total_ns,
				 b->stats.moments.count);
}

#define TRAITS(...) (&(const struct column_traits){ __VA_ARGS__ })
#define KEY(bit, also_shown_by) TRAITS(.key = (bit), .shown_by = (bit) | (also_shown_by))
#define SAMPLE_TRAITS(...) TRAITS(.of_samples = true, __VA_ARGS__)
#define PART(symbol) SAMPLE_TRAITS(.parts = MEASURE_BIT(MEASURE_##symbol))
#define MEASURE_COLUMN(id, symbol, name, scope, unit, help)                   \
	{ name,                                                               \
	  name,                                                               \
	  MEASURE_##unit == MEASURE_NANOSECONDS ? UNIT_DURATION : UNIT_COUNT, \
	  measure_sum,                                                        \
	  help,                                                               \
	  12,                                                                 \
	  TRAITS(.measure = MEASURE_BIT(id), .of_samples = MEASURE_##scope == MEASURE_OF_CELL) },

/* clang-format off */
const struct column report_columns[] = {
	{ "ev_name", "Event name", UNIT_TEXT, ev_name, "the reason for the exit, or the access", 40, KEY(BY_EV_NAME, 0) },
	{ "class", "Class", UNIT_TEXT, class_name, "the kind of reason, across vendors", 0, KEY(BY_CLASS, BY_EV_NAME) },
	{ "host_group", "Group", UNIT_TEXT, host_group, "the group of hosts", 0, KEY(BY_HOST_GROUP, BY_VM_ID) },
	{ "host", "Host", UNIT_TEXT, host, "the hypervisor", 0, KEY(BY_HOST, BY_VM_ID) },
	{ "vm", "VM", UNIT_TEXT, vm, "the VM's name", 0, KEY(BY_VM, BY_VM_ID) },
	{ "vm_id", "VM id", UNIT_TEXT, vm_id, "its UUID or Proxmox id", 0, KEY(BY_VM_ID, BY_VM) },
	{ "vcpu", "vCPU", UNIT_ID, vcpu, "the vCPU's number", 0, KEY(BY_VCPU, 0) },
	{ "quantum", "Quantum", UNIT_TIME, quantum, "the start of the period", 0, KEY(BY_QUANTUM, 0) },
	{ "wait_kind", "Wait kind", UNIT_TEXT, wait_kind, "what sort of thing the VMs waited for", 0, KEY(BY_WAIT_KIND, 0) },
	{ "wait", "Waited for", UNIT_TEXT, wait_name, "the process, VM, cgroup, place of sleep or device", 0, KEY(BY_WAIT, 0) },
	{ "pid", "PID", UNIT_ID, pid, "the process of a VM that has no id", 0, TRAITS(.shown_by = BY_VM | BY_VM_ID) },
	{ "isa", "ISA", UNIT_TEXT, isa, "vmx, svm or arm64", 0, TRAITS(.shown_by = BY_EV_NAME) },
	{ "code", "Code", UNIT_ID, code, "the reason's number", 0, TRAITS(.shown_by = BY_EV_NAME) },
	{ "description", "Description", UNIT_TEXT, description, "what a well-known port, address or MSR is", 0,
	  TRAITS(.shown_by = BY_EV_NAME) },
	{ "sample", "Samples", UNIT_COUNT, sample, "the number of exits", 12, SAMPLE_TRAITS() },
	{ "percent_sample", "Sample%", UNIT_PERCENT, percent_sample, "their share of all selected exits", 12,
	  SAMPLE_TRAITS(.compare_exactly = compare_sample_shares) },
	{ "time", "Time", UNIT_DURATION, total_time, "the time that they took in all", 12, TRAITS(0) },
	{ "percent_time", "Time%", UNIT_PERCENT, percent_time, "its share of all selected time", 12,
	  TRAITS(.compare_exactly = compare_time_shares) },
	{ "max_t", "Max Time", UNIT_DURATION, max_time, "the longest exit", 14, SAMPLE_TRAITS() },
	{ "min_t", "Min Time", UNIT_DURATION, min_time, "the shortest exit", 14, SAMPLE_TRAITS() },
	{ "mean_t", "Mean Time", UNIT_DURATION, mean_time, "the mean exit latency", 14,
	  SAMPLE_TRAITS(.compare_exactly = compare_means) },
	{ "stddev_t", "Std Dev", UNIT_DURATION, stddev, "the sample standard deviation", 14, SAMPLE_TRAITS() },
	{ "rel_stderr", "+-", UNIT_PERCENT, rel_stderr, "the standard error as a share of the mean", 0, SAMPLE_TRAITS() },
	{ "p50_t", "P50", UNIT_DURATION, percentile, "the median, within 7%", 14, SAMPLE_TRAITS(.per_mille = 500) },
	{ "p90_t", "P90", UNIT_DURATION, percentile, "the 90th percentile", 14, SAMPLE_TRAITS(.per_mille = 900) },
	{ "p99_t", "P99", UNIT_DURATION, percentile, "the 99th percentile", 14, SAMPLE_TRAITS(.per_mille = 990) },
	{ "p999_t", "P99.9", UNIT_DURATION, percentile, "the 99.9th percentile", 14, SAMPLE_TRAITS(.per_mille = 999) },
	{ "rate", "Rate/s", UNIT_AMOUNT, rate, "exits a second", 0, SAMPLE_TRAITS(.is_rate = true) },
	{ "hosts", "Hosts", UNIT_AMOUNT, hosts, "how many hosts there were, on average", 0, SAMPLE_TRAITS(.is_rate = true) },
	{ "vms", "VMs", UNIT_AMOUNT, vms, "how many VMs there were, on average", 0, SAMPLE_TRAITS(.is_rate = true) },
	{ "vcpus", "vCPUs", UNIT_AMOUNT, vcpus, "how many vCPUs there were, on average", 0, SAMPLE_TRAITS(.is_rate = true) },
	{ "percent_overhead", "Overhead%", UNIT_PERCENT, percent_overhead,
	  "the share of the vCPUs' working time that was spent outside the guest", 0, TRAITS(.of_working_time = true) },
	{ "percent_stopped", "Stopped%", UNIT_PERCENT, percent_stopped,
	  "the share of its time on the host for which a VM was stopped", 0, TRAITS(.of_working_time = true) },
	{ "percent_working", "Working%", UNIT_PERCENT, percent_working,
	  "the row's time as a share of the vCPUs' working time", 0, TRAITS(.of_working_time = true) },
	{ "percent_split", "Split%", UNIT_PERCENT, percent_split,
	  "the share of vCPU time for which parts and wake-ups were measured", 0, TRAITS(.of_working_time = true) },
	{ "mostly", "Mostly", UNIT_TEXT, mostly, "the largest of the five parts of the exits' time", 0,
	  SAMPLE_TRAITS(.parts = MEASURES_OF_PARTS) },
	{ "percent_kernel", "Kernel%", UNIT_PERCENT, share, "the share of the exits' time spent in the host's kernel", 0,
	  PART(KERNEL_TIME) },
	{ "percent_vmm", "VMM%", UNIT_PERCENT, share, "the share of the exits' time spent in the VMM", 0, PART(VMM_TIME) },
	{ "percent_waiting", "Waiting%", UNIT_PERCENT, share, "the share of the exits' time spent waiting for a CPU", 0,
	  PART(WAITING_TIME) },
	{ "percent_throttled", "Throttled%", UNIT_PERCENT, share, "the share of the exits' time held back by a CPU quota", 0,
	  PART(THROTTLED_TIME) },
	{ "percent_asleep", "Asleep%", UNIT_PERCENT, share, "the share of the exits' time spent blocked", 0,
	  PART(ASLEEP_TIME) },
	MEASURE_TABLE(MEASURE_COLUMN)
	{ "percent_runq", "Runq%", UNIT_PERCENT, percent_runq, "the share of vCPU time spent waiting for a host CPU", 0,
	  TRAITS(0) },
	{ "percent_host_cpu", "Host CPU%", UNIT_PERCENT, percent_host_cpu,
	  "the share of vCPU time spent running outside the guest", 0, TRAITS(0) },
};
/* clang-format on */
const size_t report_column_count = ARRAY_SIZE(report_columns);

/* The name of `column` is the prefix that goes before the key. */
static const struct column *with_key(struct column column, const char *key, struct arena *arena)
{
	struct column_traits *traits = arena_copy(arena, column.extra, sizeof(*traits));

	column.name = arena_printf(arena, "%s%s", column.name, key);
	column.header = traits->label_key = arena_strdup(arena, key);
	column.extra = traits;
	return arena_copy(arena, &column, sizeof(column));
}

const struct column *label_column(const char *key, struct arena *arena)
{
	return with_key(
		(struct column){ LABEL_PREFIX, "", UNIT_TEXT, label, "a label of the host", 0, TRAITS(0) },
		key, arena);
}

const struct column *vm_label_column(const char *key, struct arena *arena)
{
	return with_key((struct column){ VM_LABEL_PREFIX, "", UNIT_TEXT, vm_label, "a label of the VM", 0,
					 KEY(BY_VM_LABEL, 0) },
			key, arena);
}

/* What follows the prefix in `name`, if anything does; else NULL. */
static const char *key_after(const char *name, const char *prefix)
{
	size_t length = strlen(prefix);

	return !strncasecmp(name, prefix, length) && name[length] ? name + length : NULL;
}

const struct column *report_find_column(const char *name, struct arena *arena)
{
	const char *key = key_after(name, LABEL_PREFIX);

	if (key)
		return label_column(key, arena);
	/* The option is spelled with a dash. */
	if ((key = key_after(name, VM_LABEL_PREFIX) ?: key_after(name, "vm-label:")))
		return vm_label_column(key, arena);
	return column_find(report_columns, ARRAY_SIZE(report_columns), name);
}

bool report_column_is_measure(const struct column *column)
{
	return !column_traits(column)->shown_by && !column_traits(column)->label_key;
}

bool report_column_is_of_working_time(const struct column *column)
{
	return column_traits(column)->of_working_time;
}

int cut_direction(char *text)
{
	char *colon = strrchr(text, ':');
	int direction = !colon ? 0 : !strcasecmp(colon, ":asc") ? -1 : !strcasecmp(colon, ":desc");

	if (direction)
		*colon = '\0';
	return direction;
}

const struct column *report_find_sort_column(const char *text, bool *descending, struct arena *arena)
{
	char *name = arena_strdup(arena, text);
	int direction = cut_direction(name);
	const struct column *column = report_find_column(name, arena) ?: label_column(name, arena);

	*descending = direction ? direction > 0 : report_column_is_measure(column);
	return column;
}
