/* distribution.h: a histogram drawn in text. */
#pragma once

#include "common/model/stats.h"

/* At most `max_lines` lines of at most `width` columns: "1.02us - 1.28us  1200  12.00%  ####". */
struct strings distribution_lines(const struct stats *stats, unsigned max_lines, unsigned width, bool ns,
				  struct arena *arena);
