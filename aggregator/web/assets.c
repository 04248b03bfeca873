/* assets.c: finds a file of the web page, and tells its media type. */
#include "aggregator/web/assets.h"

#include <string.h>

#include "common/base/util.h"

const struct asset *asset_find(const char *path)
{
	if (path[0] != '/')
		return NULL;
	for (const struct asset *asset = assets; asset->name; asset++)
		if (strcmp(asset->name, path[1] ? path + 1 : "index.html") == 0)
			return asset;
	return NULL;
}

const char *asset_type(const struct asset *asset)
{
	static const char *const types[][2] = {
		{ ".html", "text/html; charset=utf-8" },
		{ ".css", "text/css; charset=utf-8" },
		{ ".js", "text/javascript; charset=utf-8" },
		{ ".svg", "image/svg+xml" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (strcmp(strrchr(asset->name, '.'), types[i][0]) == 0)
			return types[i][1];
	return "application/octet-stream";
}
