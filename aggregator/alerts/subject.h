/*
 * subject.h: what an alert is about, exactly. Its scope may be a whole group, of which only a few hosts, or a
 * few VMs of each, are slow.
 */
#pragma once

#include "aggregator/alerts/alert.h"
#include "aggregator/store/store.h"

struct subject;

/* `scope` selects hosts and VMs, and is copied. Until a place is added, all of it is the subject. */
struct subject *subject_new(const struct selection *scope);
/* An alert that was stored without a subject is about its whole scope. */
struct subject *subject_of_alert(const struct alert *alert);
void subject_free(struct subject *subject);

/* `vm` is NULL for the whole host; `vm_id` may be NULL. */
void subject_add(struct subject *subject, const char *host, const char *vm, const char *vm_id);
/* For `subject` in struct alert. */
const char *subject_encode(const struct subject *subject, struct arena *arena);

/* Selects all of the subject, and as little else as lists of a bounded length can. It has no window. */
struct selection subject_selection(const struct subject *subject, struct arena *arena);
/* A store_scan that leaves out the hosts and VMs that are not of the subject. */
int subject_scan(const struct subject *subject, struct store *store, const struct selection *selection,
		 const struct report_needs *needs, uint64_t since_ns, uint64_t until_ns,
		 summary_visitor *visit, void *context, struct error *err);
