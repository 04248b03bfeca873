/* lasting_faults.c: tells faults apart by their text. */
#include "agent/labels/lasting_faults.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"

void lasting_faults_note(struct lasting_faults *faults, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	if (keymap_find(&faults->of_last_round, text, strlen(text)) == KEYMAP_NONE)
		log_warning("%s", text);
	keymap_add(&faults->of_this_round, text, strlen(text));
	free(text);
}

size_t lasting_faults_end_round(struct lasting_faults *faults)
{
	keymap_release(&faults->of_last_round);
	*faults = (struct lasting_faults){ .of_last_round = faults->of_this_round };
	return keymap_count(&faults->of_last_round);
}

void lasting_faults_release(struct lasting_faults *faults)
{
	keymap_release(&faults->of_this_round);
	keymap_release(&faults->of_last_round);
}
