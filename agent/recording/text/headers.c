/* headers.c: the lines that tools print beside events. */
#include "agent/recording/text/headers.h"

#include "agent/recording/text/scan.h"

bool text_read_loss_mark(const char *at, uint64_t *cpu, uint64_t *count)
{
	if (!at || !scan_text(&at, "CPU:") || !scan_number(&at, 10, cpu) || !scan_text(&at, "["))
		return false;
	scan_text(&at, "LOST");
	*count = 1;
	scan_number(&at, 10, count);
	return scan_text(&at, "EVENTS");
}

/* perf's header holds the command that made the recording. */
static bool chooses_cpus(const char *command)
{
	const char *option = strstr(command, " -C") ?: strstr(command, " --cpu"),
		   *end = strstr(command, " -- ");

	return option && (!end || option < end);
}

void text_read_header(struct text_losses *losses, const char *at)
{
	struct recording *rec = losses->rec;
	uint64_t in_buffer, written;

	if ((scan_text(&at, "# entries-in-buffer/entries-written:") ||
	     (scan_text(&at, "# latency:") && (at = strchrnul(at, '#'), scan_text(&at, "#")))) &&
	    scan_number(&at, 10, &in_buffer) && scan_text(&at, "/") && scan_number(&at, 10, &written))
		text_losses_header(losses, in_buffer, written);
	else if (scan_text(&at, "# hostname : "))
		recording_label(rec, NULL, at, SIZE_MAX);
	else if (scan_text(&at, "# os release : "))
		recording_label(rec, "kernel", at, SIZE_MAX);
	else if (scan_text(&at, "# cpudesc : "))
		recording_label(rec, "cpu", at, SIZE_MAX);
	else if (scan_text(&at, "# cmdline : ") && chooses_cpus(at))
		recording_lacks_cpus(rec, "perf recorded only some CPUs");
}
