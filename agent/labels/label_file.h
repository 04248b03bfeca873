/* label_file.h: the file of `key = value` lines that holds one VM's labels, and its limits. */
#pragma once

#include "common/base/error.h"
#include "common/model/summary.h"

#define LABEL_FOLDER_DEFAULT "/run/kvmstat-agent/vm-labels"

/* Every summary carries every VM's labels, so these are far below the limits of a summary. */
#define LABEL_FILE_MAX_LABELS 32
#define LABEL_FILE_MAX_KEY_BYTES 63
#define LABEL_FILE_MAX_VALUE_BYTES 255
#define LABEL_FILE_MAX_BYTES 16384

#define LABEL_FILE_UUID_LENGTH 36

/* Whether `name` is a UUID. If so, `lower` gets it in lower case, by which files and VMs are matched. */
bool label_file_uuid(const char *name, char lower[LABEL_FILE_UUID_LENGTH + 1]);

/*
 * Reads the file into `text`, with a NUL after it, and returns its length. It takes only a regular file and
 * follows no link, since the agent can read secrets that the file's writer cannot.
 */
int label_file_load(const char *path, char text[LABEL_FILE_MAX_BYTES + 1], struct error *err);
/* The labels live in `arena`, and are none after a failure. A key with an empty value gives no label. */
int label_file_read(const char *path, struct labels *labels, struct arena *arena, struct error *err);
/*
 * The lines for labels whose values are anybody's text. A value reads back as it is, but that control
 * characters are spelled out and that it is cut at the limit.
 */
const char *label_file_lines(const struct labels *labels, struct arena *arena);
