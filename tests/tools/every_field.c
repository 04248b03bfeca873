/*
 * every_field.c: prints the summary of tests/unit/every_field.h, as today's code encodes it.
 *
 *     every_field wire|spool|jsonl|measures
 */
#include "tests/unit/every_field.h"

#include "agent/send/record.h"
#include "aggregator/store/jsonl/line.h"
#include "common/wire/message.h"

#define START_NS (1767225600 * NS_PER_S)

int main(int argc, char **argv)
{
	struct arena arena = { 0 };
	struct summary summary = every_field_summary(START_NS, 1, &arena);
	const char *form = argc == 2 ? argv[1] : "";
	struct bytes packed = { (const uint8_t *)"" };
	struct error err;
	int status = 0;

	if (!strcmp(form, "wire"))
		packed = request_pack(&(struct request){ REQUEST_BACKLOG, 1, .summary = summary }, &arena);
	else if (!strcmp(form, "spool"))
		status = spool_record_pack(&(struct spool_record){ .boot_id = "boot", .summary = summary },
					   &packed, &arena, &err) < 0;
	else if (!strcmp(form, "jsonl"))
		line_write(stdout, &summary, &(struct provenance){ ORIGIN_AGENT });
	else if (!strcmp(form, "measures"))
		for (int id = 0; id < MEASURE_COUNT; id++)
			puts(measure_table[id].name);
	else
		status = 2;
	fwrite(packed.data, 1, packed.size, stdout);
	arena_release(&arena);
	return status;
}
