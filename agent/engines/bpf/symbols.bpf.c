/* symbols.bpf.c: has the kernel name one address. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "agent/engines/bpf/symbols_layout.h"

const char program_licence[] SEC("license") = "Dual MIT/GPL";

struct symbol_query query;

SEC("raw_tp")
int kvmstat_symbol(void *context)
{
	static const char format[] = "%ps";

	bpf_snprintf(query.name, sizeof(query.name), format, &query.address, sizeof(query.address));
	return 0;
}
