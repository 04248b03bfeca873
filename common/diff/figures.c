/* figures.c: takes overhead, waiting and work from a VM of a summary. */
#include "common/diff/figures.h"

struct selection figures_selection(const struct selection *selection)
{
	struct selection all_exits = selection_without(selection, SELECT_REASONS);

	all_exits.no_idle = false;
	return all_exits;
}

double figures_present_ns(const struct summary *summary, const struct vm *vm)
{
	return (double)(measures_get(&vm->measures, MEASURE_PRESENT_NS) ?: summary->measured_ns);
}

void figures_take(struct sum figures[SUBJECT_EXITS], const struct summary *summary, const struct vm *vm,
		  const struct working_time *time, bool is_whole)
{
	enum overhead_basis basis = working_time_basis(time);
	double present_ns = figures_present_ns(summary, vm), working_ns = (double)working_time_ns(time);
	double overhead_ns = (double)working_time_overhead_ns(time);

	if (basis != OVERHEAD_UNMEASURED)
		figures[SUBJECT_WORK] = (struct sum){ present_ns, working_ns };
	if (!is_whole)
		return;
	if (basis != OVERHEAD_UNMEASURED)
		figures[SUBJECT_GUEST_TIME] = (struct sum){ present_ns, working_ns - overhead_ns };
	if (basis == OVERHEAD_WITH_PARTS)
		figures[SUBJECT_OVERHEAD_WITH_PARTS] = (struct sum){ working_ns, overhead_ns };
	if (basis == OVERHEAD_WITHOUT_PARTS)
		figures[SUBJECT_OVERHEAD_WITHOUT_PARTS] = (struct sum){ working_ns, overhead_ns };
	if (measures_have(&vm->measures, MEASURE_RUNQ_NS))
		figures[SUBJECT_WAITING] =
			(struct sum){ (double)measures_get(&vm->measures, MEASURE_WATCHED_NS),
				      (double)measures_get(&vm->measures, MEASURE_RUNQ_NS) };
}
