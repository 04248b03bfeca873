/* vm_name.c: knows how QEMU and its kin, Firecracker, Cloud Hypervisor and crosvm are told a VM's name. */
#include "agent/proc/vm_name.h"

#include <ctype.h>
#include <string.h>

#include "common/base/text.h"

struct command_line {
	const char *words, *end;
	struct arena *arena;
};

static const char *next_word(const char *word)
{
	return word + strlen(word) + 1;
}

/* What follows -OPTION, --OPTION or --OPTION= in `word`; or NULL. */
static const char *value_at(const struct command_line *line, const char *word, const char *option)
{
	size_t length = strlen(option);

	if (*word != '-')
		return NULL;
	word += word[1] == '-' ? 2 : 1;
	if (strncmp(word, option, length))
		return NULL;
	if (word[length] == '=')
		return word + length + 1;
	return !word[length] && next_word(word) < line->end ? next_word(word) : NULL;
}

/* A tenant may call a VM "-uuid", so the values of options that carry free text are never read as options. */
static const char *skip_option(const struct command_line *line, const char *word)
{
	static const char *const texts[] = { "name", "id", "append", "cmdline", "params" };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		const char *value = value_at(line, word, texts[i]);

		if (value)
			return next_word(value);
	}
	return next_word(word);
}

/* The last value of `key` in "first,key=value,...", where ",," is a comma and `first` needs no key. */
static const char *list_value(const char *list, const char *key, struct arena *arena)
{
	size_t key_length = strlen(key);
	char *item = arena_strdup(arena, list);
	const char *found = NULL;

	for (const char *from = list; *from;) {
		bool is_first = from == list;
		char *to = item;

		while (*from && (*from != ',' || *++from == ','))
			*to++ = *from++;
		*to = '\0';
		if (!strncmp(item, key, key_length) && item[key_length] == '=')
			found = item + key_length + 1;
		else if (is_first && !strchr(item, '='))
			found = item;
		item = to + 1;
	}
	return found;
}

/* The last value of `option`, or of `key` within it if that is not NULL; or "". */
static const char *find(const struct command_line *line, const char *option, const char *key)
{
	const char *found = "";

	for (const char *word = next_word(line->words); word < line->end; word = skip_option(line, word)) {
		const char *value = value_at(line, word, option);

		if (value && key)
			value = list_value(value, key, line->arena);
		if (value)
			found = value;
	}
	return found;
}

/* In lower case, so that it matches from host to host. QEMU's UUID of zeros stands for none. */
static const char *qemu_id(const struct command_line *line)
{
	char *uuid = arena_strdup(line->arena, find(line, "uuid", NULL));

	if (!uuid[strspn(uuid, "0-")])
		return find(line, "id", NULL);
	for (char *at = uuid; *at; at++)
		*at = tolower((unsigned char)*at);
	return uuid;
}

/* Cloud Hypervisor has no name. Launchers put one in the path of its socket: web.sock, or web/api.sock. */
static const char *cloud_hypervisor_name(const struct command_line *line)
{
	static const char *const stock[] = { "api",	"ch",	  "ch-api", "clh",
					     "clh-api", "socket", "vm",	    "cloud-hypervisor" };
	const struct strings stock_names = { (const char **)stock, ARRAY_SIZE(stock) };
	char *path = arena_strdup(line->arena, find(line, "api-socket", "path"));
	char *file = basename(path), *suffix = strrchr(file, '.');
	const char *uuid;

	if (suffix && !strncmp(suffix, ".sock", 5))
		*suffix = '\0';
	if (file > path + 1 && strings_contain(&stock_names, file)) {
		file[-1] = '\0';
		file = basename(path);
	}
	if (*file)
		return file;
	uuid = find(line, "platform", "system_uuid");
	return *uuid ? uuid : find(line, "platform", "uuid");
}

static const char *as_text(const char *bytes, struct arena *arena)
{
	return text_to_utf8(arena, bytes, strlen(bytes), VM_NAME_MAX_BYTES);
}

struct vm_name vm_name_parse(const char *words, size_t length, struct arena *arena)
{
	const struct command_line line = { words, words + length, arena };
	const char *program = basename(words), *name, *id = "";

	if (strstr(program, "firecracker")) {
		name = find(&line, "id", NULL);
	} else if (strstr(program, "cloud-hypervisor")) {
		name = cloud_hypervisor_name(&line);
	} else if (strstr(program, "crosvm")) {
		name = find(&line, "name", NULL);
	} else {
		name = find(&line, "name", "guest");
		id = qemu_id(&line);
	}
	return (struct vm_name){ as_text(name, arena), as_text(id, arena) };
}
