/* bpf_floor COMMAND...: runs it while two programs only read the clock around each trip to the VMM. */
#include <fcntl.h>
#include <unistd.h>

#include "tests/tools/bpf_rig.h"

static void attach_across_exec(const char *tracepoint, int program_fd)
{
	int link = bpf_raw_tracepoint_open(tracepoint, program_fd);

	if (link < 0 || fcntl(link, F_SETFD, 0) < 0)
		err(1, "cannot attach to %s", tracepoint);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: bpf_floor COMMAND...");
	attach_across_exec("kvm_userspace_exit", load_clock_reader(false));
	attach_across_exec("kvm_fpu", load_clock_reader(true));
	execvp(argv[1], argv + 1);
	err(1, "%s", argv[1]);
}
