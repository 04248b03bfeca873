# Compiles the BPF programs into objects, and embeds those. They hold no kernel type, so any Linux of the
# same byte order can build them.
find_program(KVMSTAT_CLANG NAMES clang DOC "The compiler of the BPF programs")
if(NOT KVMSTAT_CLANG)
	message(FATAL_ERROR "clang is missing; on Debian, deploy/install-packages installs it")
endif()

# The BPF target has no system headers of its own, so it borrows those of the C compiler.
set(system_includes ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES} ${libbpf_INCLUDE_DIRS})
list(TRANSFORM system_includes PREPEND -idirafter)
file(GLOB headers CONFIGURE_DEPENDS *.h ../../core/pairing.h ../../core/tally.h
	../../core/parts.h ../../core/holders.h ${PROJECT_SOURCE_DIR}/common/model/exit_class.h
	${PROJECT_SOURCE_DIR}/common/model/bucket.h ${PROJECT_SOURCE_DIR}/common/model/codes.h)
add_library(kvmstat_programs STATIC)
target_link_libraries(kvmstat_agent PUBLIC kvmstat_programs)

# NAME.bpf.c becomes the bytes from NAME_object to NAME_object_end.
foreach(name programs counters symbols)
	set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.elf)
	set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_${name}.c)
	add_custom_command(OUTPUT ${object} DEPENDS ${name}.bpf.c ${headers} COMMAND_EXPAND_LISTS VERBATIM
		COMMAND ${KVMSTAT_CLANG} -target bpf -mcpu=v3 -O2 -g -fno-stack-protector -Wall
			$<$<BOOL:${KVMSTAT_WERROR}>:-Werror> -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.
			-fdebug-compilation-dir=. -I${PROJECT_SOURCE_DIR} ${system_includes}
			-c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.bpf.c -o ${object})
	file(CONFIGURE OUTPUT ${embedded} CONTENT [[
__asm__(".pushsection .rodata\n"
	".balign 8\n"
	".globl @name@_object, @name@_object_end\n"
	"@name@_object: .incbin \"@object@\"\n"
	"@name@_object_end:\n"
	".popsection\n");
]] @ONLY)
	target_sources(kvmstat_programs PRIVATE ${embedded})
	set_source_files_properties(${embedded} PROPERTIES OBJECT_DEPENDS ${object})
endforeach()
