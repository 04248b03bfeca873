/* symbols_layout.h: the memory that symbols.bpf.c shares with the agent. */
#pragma once

struct symbol_query {
	unsigned long long address;
	char name[96]; /* such as "kvm_vcpu_halt [kvm]", or the address in hexadecimal if it has no name */
};
