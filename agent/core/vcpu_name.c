/* vcpu_name.c: the number of a vCPU from its thread's name. */
#include "agent/core/vcpu_name.h"

#include <stdlib.h>
#include <string.h>

#include "common/model/summary_check.h"

int32_t vcpu_from_thread_name(const char *name)
{
	static const struct {
		const char *prefix, *suffix;
	} forms[] = {
		{ "CPU ", "/KVM" },    { "fc_vcpu ", "" },  { "vcpu", "" },
		{ "crosvm_vcpu", "" }, { "kvm-vcpu-", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		size_t start = strlen(forms[i].prefix), digits;
		long vcpu;

		if (strncmp(name, forms[i].prefix, start))
			continue;
		digits = strspn(name + start, "0123456789");
		vcpu = strtol(name + start, NULL, 10);
		if (digits && vcpu <= SUMMARY_MAX_VCPU && !strcmp(name + start + digits, forms[i].suffix))
			return (int32_t)vcpu;
	}
	return VCPU_NONE;
}
