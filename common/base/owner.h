/* owner.h: keeps `sudo kvmstat-agg ...` from leaving files that the service's own user cannot open. */
#pragma once

/* If this is root, gives the new file `fd` to the user and group that own `folder`. */
void owner_inherit(int fd, const char *folder);
