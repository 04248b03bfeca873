/*
 * restored_keys.h: keeps a backup from bringing back keys that were revoked after it was made.
 *
 * A backup holds a note of the data folder that it was made from. Whether it is restored by `restore` or
 * simply served, it takes the later state of the keys from that store if it can, and otherwise logs the keys
 * in force.
 */
#pragma once

#include "aggregator/store/store.h"

/* In a backup's folder, until it has been restored. It holds a path. */
#define BACKUP_NOTE_FILE "backup-of"

int restored_keys_write_note(const char *folder, const char *data_dir, struct error *err);
/* For `serve`. Does nothing unless `data_dir`, the folder of `store`, has the note. */
int restored_keys_follow_note(struct store *store, const char *data_dir, struct error *err);
/*
 * Gives `store` the keys of the store in `later_dir`, if that is a later state of it and can be read. Returns
 * 1 if so, and otherwise 0.
 */
int restored_keys_update(struct store *store, const char *later_dir, struct error *err);
