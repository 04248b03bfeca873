/* token.c: makes, reads and compares the API's token. */
#include "aggregator/queries/token.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/base/owner.h"
#include "common/cli/config.h"

#define TOKEN_MIN_BYTES 16
#define TOKEN_MAX_BYTES 512

int token_check(const char *token, const char *source, struct error *err)
{
	size_t length = strlen(token);
	bool valid = length >= TOKEN_MIN_BYTES && length <= TOKEN_MAX_BYTES;

	for (size_t i = 0; i < length; i++)
		valid &= token[i] > ' ' && token[i] <= '~';
	if (valid)
		return 0;
	return error_set(err, -EINVAL,
			 "%s holds no token: one is %d to %d ASCII characters without spaces; "
			 "`serve --http` makes one if the file `" TOKEN_FILE
			 "` is missing from its data folder",
			 source, TOKEN_MIN_BYTES, TOKEN_MAX_BYTES);
}

int token_read(const char *path, char **token, struct error *err)
{
	char *text = NULL;
	int ret = config_read_secret(path, &text, err);

	if (ret >= 0)
		ret = token_check(text, path, err);
	if (ret < 0)
		free(text);
	else
		*token = text;
	return ret;
}

int token_create(const char *folder, const char *path, struct error *err)
{
	unsigned long long random[3];
	char *draft;
	int fd, ret = 0;

	if (access(path, F_OK) == 0)
		return 0;
	if (getentropy(random, sizeof(random)) < 0)
		return error_set(err, -errno, "cannot make a token: %m");
	/* Through a draft, so that neither a crash nor a reader finds half a token. */
	draft = xasprintf("%s.XXXXXX", path);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd >= 0)
		owner_inherit(fd, folder);
	if (fd < 0 || dprintf(fd, "%016llx%016llx%016llx\n", random[0], random[1], random[2]) < 0 ||
	    fsync(fd) < 0 || rename(draft, path) < 0) {
		ret = error_set(err, -errno, "cannot write %s: %m", path);
		unlink(draft);
	}
	if (fd >= 0)
		close(fd);
	free(draft);
	return ret;
}

bool token_matches(const char *token, const char *offered)
{
	size_t length = strlen(token);
	volatile unsigned char difference = 0;

	if (strlen(offered) != length)
		return false;
	for (size_t i = 0; i < length; i++)
		difference |= token[i] ^ offered[i];
	return difference == 0;
}
