# Builds the files of page/, and the distribution's Chart.js, into the program.
find_file(KVMSTAT_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js DOC "Chart.js 3, as one script")
if(NOT KVMSTAT_CHART_JS)
	message(FATAL_ERROR "Chart.js is missing; on Debian, install libjs-chart.js")
endif()

file(GLOB files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg)
list(APPEND files ${KVMSTAT_CHART_JS})
foreach(file IN LISTS files)
	get_filename_component(name ${file} NAME)
	string(MAKE_C_IDENTIFIER "asset_${name}" symbol)
	string(APPEND contents "EMBED(${symbol}, \"${file}\");\n")
	string(APPEND entries "\t{ \"${name}\", ${symbol}, ${symbol}_end },\n")
endforeach()

set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded.c)
configure_file(embedded.c.in ${source} @ONLY)
target_sources(kvmstat_aggregator PRIVATE ${source})
set_source_files_properties(${source} TARGET_DIRECTORY kvmstat_aggregator PROPERTIES OBJECT_DEPENDS "${files}")
