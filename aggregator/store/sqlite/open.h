/* open.h: opens the SQLite store in a folder. */
#pragma once

#include "aggregator/store/sqlite/db.h"

/* A store that is made gets `version`, and a write migrates an older one to it. */
int db_open(struct db **out, const char *folder, enum store_mode mode, int version,
	    struct store_monitor *monitor, struct error *err);
void db_close(struct db *db);
/* Makes an empty DB_FILE, unless it exists. */
int db_make_file(const char *path, const char *folder, struct error *err);
/* The path of DB_FILE, which the caller frees. */
char *db_path_in(const char *folder);
/* An empty store of the present format. If it cannot be made, its `failure` is set. */
struct db *db_open_in_memory(const struct db *like);
