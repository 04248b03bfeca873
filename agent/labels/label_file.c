/*
 * label_file.c: reads a VM's labels as a configuration file is read, and writes lines that read back alike.
 */
#include "agent/labels/label_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/cli/config.h"
#include "common/model/vm_labels.h"

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./"

struct label_reading {
	struct labels labels;
	struct arena *arena;
};

bool label_file_uuid(const char *name, char lower[LABEL_FILE_UUID_LENGTH + 1])
{
	if (!text_is_shaped_as_uuid(name, strlen(name)) || name[strspn(name, "0123456789abcdefABCDEF-")])
		return false;
	for (size_t i = 0; i <= LABEL_FILE_UUID_LENGTH; i++)
		lower[i] = (char)tolower((uint8_t)name[i]);
	return true;
}

int label_file_load(const char *path, char text[LABEL_FILE_MAX_BYTES + 1], struct error *err)
{
	int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC), ret;
	struct stat status;

	if (fd < 0 ? errno == ELOOP : fstat(fd, &status) == 0 && !S_ISREG(status.st_mode))
		ret = error_set(err, -EINVAL,
				"%s is not a regular file, and links are not followed; write the labels into "
				"a file of that name",
				path);
	else if (fd < 0 || (ret = (int)read(fd, text, LABEL_FILE_MAX_BYTES + 1)) < 0)
		ret = error_set(err, -errno, "cannot read %s: %m", path);
	else if (ret > LABEL_FILE_MAX_BYTES)
		ret = error_set(err, -EFBIG, "%s is over the limit of %d KiB", path,
				LABEL_FILE_MAX_BYTES / 1024);
	else
		text[ret] = '\0';
	if (fd >= 0)
		close(fd);
	return ret;
}

/* Keys are kept as they are written, but `Project` must not leave a VM without an owner. */
static const char *key_of(const char *written, struct arena *arena)
{
	char *lower = arena_strdup(arena, written);

	for (char *at = lower; *at; at++)
		*at = (char)tolower((uint8_t)*at);
	return vm_label_tells_owner(lower) || !strcmp(lower, VM_LABEL_NAME) ? lower
									    : arena_strdup(arena, written);
}

static int add_label(void *context, const struct config_entry *entry, struct error *err)
{
	struct label_reading *reading = context;
	const char *key;

	if (!entry->key || !entry->separator || (entry->separator == ':' && strchr(entry->value, '=')))
		return error_set(err, -EUSAGE, "write KEY = VALUE, as in project = acme");
	key = key_of(entry->written_key, reading->arena);
	if (!*key || key[strspn(key, KEY_CHARACTERS)] || strlen(key) > LABEL_FILE_MAX_KEY_BYTES)
		return error_set(err, -EUSAGE, "a key must be 1 to %d letters, digits and _ - . /",
				 LABEL_FILE_MAX_KEY_BYTES);
	if (strlen(entry->value) > LABEL_FILE_MAX_VALUE_BYTES)
		return error_set(err, -EUSAGE, "the value of %s is over the limit of %d bytes", key,
				 LABEL_FILE_MAX_VALUE_BYTES);
	if (labels_get(&reading->labels, key))
		return error_set(err, -EUSAGE, "%s has a value already; give each key once", key);
	if (!*entry->value)
		return 0;
	if (reading->labels.count == LABEL_FILE_MAX_LABELS)
		return error_set(err, -EUSAGE, "more than the limit of %d labels", LABEL_FILE_MAX_LABELS);
	labels_set(&reading->labels, key, arena_strdup(reading->arena, entry->value), reading->arena);
	return 0;
}

int label_file_read(const char *path, struct labels *labels, struct arena *arena, struct error *err)
{
	struct label_reading reading = { .arena = arena };
	char text[LABEL_FILE_MAX_BYTES + 1];
	int ret = label_file_load(path, text, err);

	if (ret >= 0)
		ret = config_parse(path, text, ret, add_label, &reading, err);
	*labels = ret < 0 ? (struct labels){ 0 } : reading.labels;
	return ret;
}

static bool reads_back(const char *line, const char *value, struct arena *arena)
{
	struct label_reading reading = { .arena = arena };
	struct error ignored;

	return config_parse("", arena_strdup(arena, line), strlen(line), add_label, &reading, &ignored) ==
		       0 &&
	       reading.labels.count && !strcmp(reading.labels.items[0].value, value);
}

static const char *line_of(const struct label *label, struct arena *arena)
{
	static const char *const quotes[] = { "", "\"", "'" };
	const char *printable = text_printable(arena, label->value);
	char *value = text_to_utf8(arena, printable, strlen(printable), LABEL_FILE_MAX_VALUE_BYTES);

	for (size_t i = 0; i < ARRAY_SIZE(quotes); i++) {
		const char *line =
			arena_printf(arena, "%s = %s%s%s\n", label->key, quotes[i], value, quotes[i]);

		if (reads_back(line, value, arena))
			return line;
	}
	/* The format has no escapes, so a value that needs quotes cannot hold both kinds. */
	for (char *quote = value; (quote = strchr(quote, '"'));)
		*quote = '\'';
	return arena_printf(arena, "%s = \"%s\"\n", label->key, value);
}

const char *label_file_lines(const struct labels *labels, struct arena *arena)
{
	struct strings lines = { 0 };

	for (const struct label *label = labels->items; label != END_OF(labels); label++)
		strings_add(&lines, line_of(label, arena), arena);
	return text_join(arena, &lines, "");
}
