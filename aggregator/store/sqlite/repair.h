/* repair.h: mends the tables in place. What their damaged rows stood for is listed as lost. */
#pragma once

#include "aggregator/store/sqlite/db.h"

/* It reads every table but those of blocks, and keeps other writers waiting while it rebuilds one. */
int db_repair(struct db *db, struct error *err);
/* The same, if damage has been met, and a hundred times as long as the last repair took has passed. */
int db_repair_if_due(struct db *db, struct error *err);
