/* keys.h: what each key does in `top`. */
#pragma once

#include "common/top/screen.h"

/* `key` is from getch. Returns false to quit. */
bool keys_press(struct screen *screen, struct view *view, int key);
