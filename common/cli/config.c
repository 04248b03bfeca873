/* config.c: INI files through inih, and files that hold secrets. */
#include "common/cli/config.h"

#include <ctype.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/text.h"

#define LINE_MAX_BYTES 8192
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct reader {
	char *rest; /* of the file */
	struct config_entry entry;
	config_visitor *visit;
	void *context;
	struct arena *arena;
	struct error *err;
	int ret;
};

/* The whole text, without a byte-order mark. */
static int load(const char *path, struct arena *arena, char **text, struct error *err)
{
	FILE *file = fopen(path, "re");
	size_t length = 0;
	int ret = 0;

	*text = arena_alloc(arena, CONFIG_MAX_BYTES + 2);
	if (file)
		length = fread(*text, 1, CONFIG_MAX_BYTES + 1, file);
	if (!file || ferror(file))
		ret = error_set(err, -errno, "cannot read %s: %m; %s", path,
				errno == EACCES ? "run as a user who may read it" : "check the path");
	else if (length > CONFIG_MAX_BYTES)
		ret = error_set(err, -EFBIG, "%s is over the limit of 1 MiB; is it the right file?", path);
	else if (memchr(*text, 0, length))
		ret = error_set(err, -EUSAGE, "%s is UTF-16 or not text at all; save it as UTF-8", path);
	if (file)
		fclose(file);
	(*text)[length] = '\0';
	if (!strncmp(*text, BYTE_ORDER_MARK, 3))
		*text += 3;
	return ret;
}

/* Of spaces, and of the no-break spaces that come along from a web page. */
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

static bool is_blank_or_comment(const char *text)
{
	return strchr("#;", text[strspn(text, " \t")]);
}

/* Not left to inih, which would cut a quoted value, and a key or password that starts with # or ;. */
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
	for (char *at = value; (at = strpbrk(at, "#;")); at++) {
		if (isspace((uint8_t)(at == value ? at[1] : at[-1]))) {
			*at = '\0';
			break;
		}
	}
	return trim(value);
}

/* inih would cut a long name, and say nothing of a section with no keys. */
static int begin_section(struct reader *reader, char *line)
{
	char *end = strchr(line, ']'), *title;

	if (!end || !is_blank_or_comment(end + 1))
		return error_set(reader->err, -EUSAGE, "a section's line must end with ]");
	*end = '\0';
	title = trim(line + 1);
	reader->entry.section = plain_name(strsep(&title, " \t"));
	reader->entry.title = title ? plain_value(title) : "";
	reader->entry.key = NULL;
	reader->entry.value = "";
	return reader->visit(reader->context, &reader->entry, reader->err);
}

static char *give_line(char *buffer, int size_bytes, void *context)
{
	struct reader *reader = context;
	char *line;

	if (reader->ret < 0 || !*reader->rest)
		return NULL;
	line = take_line(&reader->rest);
	reader->entry.line++;
	*buffer = '\0';
	if (*line == '[')
		reader->ret = begin_section(reader, line);
	else if (snprintf(buffer, size_bytes, "%s", line) >= size_bytes)
		reader->ret = error_set(reader->err, -EUSAGE, "the line is over the limit of %d bytes",
					size_bytes - 1);
	return reader->ret < 0 ? NULL : buffer;
}

static int take_pair(void *context, const char *section, const char *key, const char *value)
{
	struct reader *reader = context;

	reader->entry.key = plain_name(plain_value(arena_strdup(reader->arena, key)));
	reader->entry.value = plain_value(arena_strdup(reader->arena, value ? value : ""));
	if (text_is_utf8(reader->entry.value, strlen(reader->entry.value)))
		reader->ret = reader->visit(reader->context, &reader->entry, reader->err);
	else
		reader->ret =
			error_set(reader->err, -EUSAGE, "the value is not UTF-8; save the file as UTF-8");
	return reader->ret >= 0;
}

__attribute__((constructor)) static void set_up_inih(void)
{
	ini_max_line = LINE_MAX_BYTES;
	ini_allow_multiline = false;
	ini_allow_inline_comments = false;
	ini_allow_no_value = true;
}

int config_read(const char *path, config_visitor *visit, void *context, struct error *err)
{
	struct arena arena = { 0 };
	struct reader reader = { .entry = { .section = "", .title = "" },
				 .visit = visit,
				 .context = context,
				 .arena = &arena,
				 .err = err };
	int ret = load(path, &arena, &reader.rest, err);

	if (ret == 0) {
		ini_parse_stream(give_line, &reader, take_pair, &reader);
		if (reader.ret < 0)
			ret = error_wrap(err, reader.ret, "%s:%d: ", path, reader.entry.line);
	}
	arena_release(&arena);
	return ret;
}

int config_check_secret(const char *path, struct error *err)
{
	struct arena arena = { 0 };
	struct stat status;

	if (stat(path, &status) < 0)
		return error_set(err, -errno, "cannot read %s: %m; %s", path,
				 errno == EACCES ? "run as a user who may read it" : "check the path");
	/* Its group may: that is how a service's user reads a file that only root may change. */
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
	char *rest;
	int ret = config_check_secret(path, err);

	if (ret == 0)
		ret = load(path, &arena, &rest, err);
	while (ret == 0 && !*line && *rest)
		line = take_line(&rest);
	if (ret == 0 && !*line)
		ret = error_set(err, -EINVAL, "%s is empty; put the secret on its first line", path);
	if (ret == 0)
		*secret = xstrdup(line);
	arena_release(&arena);
	return ret;
}
