kvmstat_library(kvmstat_aggregator sqlite3 libzstd jansson)
target_link_libraries(kvmstat_aggregator PUBLIC kvmstat_common)
# These are loaded on first use.
kvmstat_require_packages(libcurl libmicrohttpd)

add_executable(kvmstat-agg main.c)
target_link_libraries(kvmstat-agg kvmstat_aggregator)
