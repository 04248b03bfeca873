/* config.c: reads INI files, and files that hold secrets. */
#include "common/cli/config.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/text.h"

#define LINE_MAX_BYTES 8192
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

/* The cause is in errno. */
static int refuse_unreadable(const char *path, struct error *err)
{
	return error_set(err, -errno, "cannot read %s: %m; %s", path,
			 errno == EACCES ? "run as a user who may read it" : "check the path");
}

static int load(const char *path, struct arena *arena, char **text, size_t *length, struct error *err)
{
	FILE *file = fopen(path, "re");
	int ret = 0;

	*text = arena_alloc(arena, CONFIG_MAX_BYTES + 2);
	*length = file ? fread(*text, 1, CONFIG_MAX_BYTES + 1, file) : 0;
	if (!file || ferror(file))
		ret = refuse_unreadable(path, err);
	else if (*length > CONFIG_MAX_BYTES)
		ret = error_set(err, -EFBIG, "%s is over the limit of 1 MiB; is it the right file?", path);
	if (file)
		fclose(file);
	(*text)[*length] = '\0';
	return ret;
}

/* Moves `*text` past a byte-order mark. */
static int accept_text(const char *path, char **text, size_t length, struct error *err)
{
	if (memchr(*text, 0, length))
		return error_set(err, -EUSAGE, "%s is UTF-16 or not text at all; save it as UTF-8", path);
	if (!strncmp(*text, BYTE_ORDER_MARK, 3))
		*text += 3;
	return 0;
}

/* Cuts the spaces off both ends, with the no-break spaces that come along from a web page. */
static char *trim(char *text)
{
	char *end;

	while (isspace((uint8_t)*text) || !strncmp(text, NO_BREAK_SPACE, 2))
		text += isspace((uint8_t)*text) ? 1 : 2;
	end = text + strlen(text);
	while (end > text &&
	       (isspace((uint8_t)end[-1]) || (end - text > 1 && !strncmp(end - 2, NO_BREAK_SPACE, 2))))
		end -= isspace((uint8_t)end[-1]) ? 1 : 2;
	*end = '\0';
	return text;
}

static char *take_line(char **rest)
{
	char *line = *rest, *end = line + strcspn(line, "\r\n");

	*rest = end + (!strncmp(end, "\r\n", 2) ? 2 : *end != '\0');
	*end = '\0';
	return trim(line);
}

static char *plain_name(char *name)
{
	name = trim(name + strspn(name, "-"));
	for (char *at = name; *at; at++)
		*at = *at == '_' ? '-' : tolower((uint8_t)*at);
	return name;
}

/* strchr finds the NUL of a blank text, too. */
static bool is_blank_or_comment(const char *text)
{
	return strchr("#;", text[strspn(text, " \t")]);
}

static void replace_no_break_spaces(char *text)
{
	char *end = text;

	for (; *text; text++) {
		bool is_no_break = !strncmp(text, NO_BREAK_SPACE, 2);

		*end++ = is_no_break ? ' ' : *text;
		text += is_no_break;
	}
	*end = '\0';
}

/*
 * The value without its quotes and its comment. A # or ; starts a comment only beside a space, since a
 * value may hold one or start with one.
 */
static char *plain_value(char *value)
{
	static const char *const quotes[][2] = {
		{ "\"", "\"" }, { "'", "'" }, { "\u201c", "\u201d" }, { "\u2018", "\u2019" }
	};

	value = trim(value);
	for (size_t i = 0; i < ARRAY_SIZE(quotes); i++) {
		size_t length = strlen(quotes[i][0]);
		char *end =
			strncmp(value, quotes[i][0], length) ? NULL : strstr(value + length, quotes[i][1]);

		if (end && is_blank_or_comment(end + length)) {
			*end = '\0';
			return value + length;
		}
	}
	replace_no_break_spaces(value);
	for (char *at = value; (at = strpbrk(at, "#;")); at++) {
		if (isspace((uint8_t)(at == value ? at[1] : at[-1]))) {
			*at = '\0';
			break;
		}
	}
	return trim(value);
}

static int read_section(char *line, struct config_entry *entry, struct error *err)
{
	char *end = strchr(line, ']'), *title;

	if (!end || !is_blank_or_comment(end + 1))
		return error_set(err, -EUSAGE, "a section's line must end with ]");
	*end = '\0';
	title = trim(line + 1);
	entry->section = plain_name(strsep(&title, " \t"));
	entry->title = title ? plain_value(title) : "";
	entry->key = NULL;
	entry->value = "";
	return 0;
}

/* As in TOML or YAML: "a", "b" or ["a"]. Taken as names, quotes and all, these would select nothing. */
static bool has_quoted_items(const char *value)
{
	const char *item = value + (*value == '[');
	const char *end = *item == '"' || *item == '\'' ? strchr(item + 1, *item) : NULL;

	return end && (end[1 + strspn(end + 1, " ")] == ',' || (item > value && end[1] == ']'));
}

/* "KEY = VALUE", "KEY: VALUE", or a flag's "KEY" alone. */
static int read_pair(char *line, struct config_entry *entry, struct arena *arena, struct error *err)
{
	char *end = line + strcspn(line, "=:#;"), *value = *end == '=' || *end == ':' ? trim(end + 1) : end;

	entry->separator = value == end ? '\0' : *end;
	*end = '\0';
	if (has_quoted_items(value))
		return error_set(err, -EUSAGE,
				 "write a list as a, b, with no brackets or quotes around its items");
	entry->value = plain_value(value);
	entry->written_key = plain_value(line);
	entry->key = plain_name(arena_strdup(arena, entry->written_key));
	if (!text_is_utf8(entry->value, strlen(entry->value)))
		return error_set(err, -EUSAGE, "the value is not UTF-8; save the file as UTF-8");
	return 0;
}

int config_parse(const char *path, char *text, size_t length, config_visitor *visit, void *context,
		 struct error *err)
{
	struct config_entry entry = { .section = "", .title = "" };
	struct arena arena = { 0 };
	char *rest = text;
	int ret = accept_text(path, &rest, length, err);

	while (ret >= 0 && *rest) {
		char *line = take_line(&rest);

		entry.line++;
		if (is_blank_or_comment(line))
			continue;
		if (strlen(line) > LINE_MAX_BYTES)
			ret = error_set(err, -EUSAGE, "the line is over the limit of %d bytes",
					LINE_MAX_BYTES);
		else
			ret = *line == '[' ? read_section(line, &entry, err)
					   : read_pair(line, &entry, &arena, err);
		if (ret == 0)
			ret = visit(context, &entry, err);
		if (ret < 0)
			error_prepend(err, "%s:%d: ", path, entry.line);
	}
	arena_release(&arena);
	return MIN(ret, 0);
}

int config_read(const char *path, config_visitor *visit, void *context, struct error *err)
{
	struct arena arena = { 0 };
	size_t length;
	char *text;
	int ret = load(path, &arena, &text, &length, err)
			  ?: config_parse(path, text, length, visit, context, err);

	arena_release(&arena);
	return ret;
}

int config_check_secret(const char *path, struct error *err)
{
	struct arena arena = { 0 };
	struct stat status;

	if (stat(path, &status) < 0)
		return refuse_unreadable(path, err);
	/* The file's group may read it, so that a service can read a file that only root may change. */
	if (!(status.st_mode & S_IROTH))
		return 0;
	error_format(err, "%s holds a secret that other users can read; run: chmod 600 %s", path,
		     text_shell_word(&arena, path));
	arena_release(&arena);
	return -EPERM;
}

int config_read_secret(const char *path, char **secret, struct error *err)
{
	struct arena arena = { 0 };
	const char *line = "";
	size_t length;
	char *rest;
	int ret = config_check_secret(path, err);

	if (ret == 0)
		ret = load(path, &arena, &rest, &length, err) ?: accept_text(path, &rest, length, err);
	while (ret == 0 && !*line && *rest)
		line = take_line(&rest);
	if (ret == 0 && !*line)
		ret = error_set(err, -EINVAL, "%s is empty; put the secret on its first line", path);
	if (ret == 0)
		*secret = xstrdup(line);
	arena_release(&arena);
	return ret;
}
