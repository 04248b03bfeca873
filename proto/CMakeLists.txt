find_program(PROTOC_C protoc-c REQUIRED)

file(GLOB schemas CONFIGURE_DEPENDS *.proto)
foreach(schema IN LISTS schemas)
	get_filename_component(name ${schema} NAME_WE)
	add_custom_command(OUTPUT ${name}.pb-c.c ${name}.pb-c.h DEPENDS ${schemas}
		COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=. ${schema})
	list(APPEND generated ${name}.pb-c.c)
endforeach()

add_library(kvmstat_proto STATIC ${generated})
kvmstat_link_packages(kvmstat_proto libprotobuf-c)
