/* tenant_export.h: the export of some VMs, which is fit to be handed to their owner. */
#pragma once

#include "aggregator/store/store.h"

/*
 * As store_export, but each summary is as summary_for_handover makes it of the selected VMs, and those
 * without any are left out. It refuses, before the first visit, the VMs of several owners, unless the
 * selection lists owners or has a pattern for them. If only slow samples name a further owner, it fails
 * when it reaches them, without visiting them.
 */
int store_export_tenant(struct store *store, const struct selection *selection, uint64_t since_ns,
			uint64_t until_ns, export_visitor *visit, void *context, struct error *err);
