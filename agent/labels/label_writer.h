/* label_writer.h: makes a folder of label files agree with what a stack has. */
#pragma once

#include "agent/labels/stack_labels.h"
#include "common/base/error.h"

/*
 * Writes a file for each VM that has labels, and removes the stack's other files unless something could not
 * be read. A file's first line says which stack it is from; files without such a line are somebody else's,
 * and are left alone. Returns the number of VMs with labels. It makes the folder if need be.
 */
int label_writer_update(const char *folder, const char *stack, struct stack_labels *found, struct error *err);
