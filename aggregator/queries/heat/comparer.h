/* comparer.h: one reading of the store for a heat map, for the files of this folder. */
#pragma once

#include "aggregator/queries/heat/map.h"
#include "aggregator/queries/heat/past.h"
#include "common/diff/figures.h"
#include "common/diff/worse.h"
#include "common/model/reason_index.h"
#include "common/model/vm_identity.h"

/*
 * The subjects of a past are the figures, then the count of exits, then the reasons. That count stands in for
 * a VM's work where that is not measured.
 */
#define EXIT_COUNT SUBJECT_EXITS
#define FIRST_REASON (EXIT_COUNT + 1)
#define NOT_COMPARED UINT32_MAX

/* A VM of the summary at hand. */
struct vm_figures {
	bool is_selected;
	double present_ns;
	struct sum figures[FIRST_REASON];
	uint32_t stay;
	/* Only in the window. */
	struct past_key key;
	double cold_allowance;
	struct heat_row *row;		   /* unless rows are of reasons */
	struct past_series *overhead_past; /* if they are */
};

struct stay_span {
	const char *literal; /* selects its VM; NULL if that cannot be followed */
	uint64_t since_ns, until_ns;
};

struct comparer {
	struct heat_map *map;
	const struct selection *shown;
	/* What is read. It has all VMs of named hosts, since they decide together how each is compared. */
	struct selection selection;
	bool by_vm, judges_whole_vms;
	struct past past;
	struct keymap names; /* of hosts and CPU models */
	struct reason_index reasons;
	struct vm_stays *stays;
	VECTOR(struct stay_span) spans; /* by the number of the stay */
	bool follows_arrivals;		/* while other hosts are read for their past */
	struct arena arena;
	const struct keymap *born; /* the hosts whose openings (past.h) are being read, or NULL */

	/* Of the summary at hand. */
	const struct summary *summary;
	uint32_t host, cpu;
	bool has_strangers;		     /* its VMs are set against others that the host has had */
	VECTOR(struct reason) known_reasons; /* those of the last summary, which most share */
	VECTOR(uint32_t) subjects;	     /* of each reason, or NOT_COMPARED */
	VECTOR(struct working_time) times;
	VECTOR(struct vm_figures) vms;
	VECTOR(struct past_level) usual; /* of each cell */
};

static inline uint32_t comparer_subject_of(const struct comparer *comparer, const struct cell *cell)
{
	if (!comparer->vms.items[cell->vm].is_selected ||
	    (cell->vcpu != VCPU_NONE && !selection_has_vcpu(&comparer->selection, cell->vcpu)))
		return NOT_COMPARED;
	return comparer->subjects.items[cell->reason];
}

/* Makes it the summary at hand. Returns false if its host is not selected. */
bool comparer_take(struct comparer *comparer, const struct summary *summary);
/* `hosts` is optional, and says that the visitor needs no others. */
int comparer_scan(struct comparer *comparer, const struct strings *hosts, struct range range,
		  uint64_t quantum_ns, summary_visitor *visit, struct error *err);
