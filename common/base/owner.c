/* owner.c: a new file takes its folder's owner. */
#include "common/base/owner.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/base/log.h"

void owner_inherit(int fd, const char *folder)
{
	struct stat status;

	if (geteuid() == 0 && stat(folder, &status) == 0 && status.st_uid != 0 &&
	    fchown(fd, status.st_uid, status.st_gid) < 0)
		log_warning("cannot give a new file to the owner of %s: %m", folder);
}
