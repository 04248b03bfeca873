# Compiles the BPF programs into an object, and embeds that. It holds no kernel type, so any Linux of the
# same byte order can build it.
find_program(KVMSTAT_CLANG NAMES clang DOC "The compiler of the BPF programs")
if(NOT KVMSTAT_CLANG)
	message(FATAL_ERROR "clang is missing; on Debian, deploy/install-packages installs it")
endif()

# The BPF target has no system headers of its own, so it borrows those of the C compiler.
set(system_includes ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES} ${libbpf_INCLUDE_DIRS})
list(TRANSFORM system_includes PREPEND -idirafter)
file(GLOB headers CONFIGURE_DEPENDS *.h ../../core/pairing.h ../../core/tally.h
	${PROJECT_SOURCE_DIR}/common/model/bucket.h ${PROJECT_SOURCE_DIR}/common/model/codes.h)
set(object ${CMAKE_CURRENT_BINARY_DIR}/programs.elf)

add_custom_command(OUTPUT ${object} DEPENDS programs.bpf.c ${headers} COMMAND_EXPAND_LISTS VERBATIM
	COMMAND ${KVMSTAT_CLANG} -target bpf -mcpu=v3 -O2 -g -fno-stack-protector -Wall
		$<$<BOOL:${KVMSTAT_WERROR}>:-Werror> -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.
		-fdebug-compilation-dir=. -I${PROJECT_SOURCE_DIR} ${system_includes}
		-c ${CMAKE_CURRENT_SOURCE_DIR}/programs.bpf.c -o ${object})

file(CONFIGURE OUTPUT embedded.c CONTENT [[
__asm__(".pushsection .rodata\n"
	".balign 8\n"
	".globl programs_object, programs_object_end\n"
	"programs_object: .incbin \"@object@\"\n"
	"programs_object_end:\n"
	".popsection\n");
]] @ONLY)
add_library(kvmstat_programs STATIC ${CMAKE_CURRENT_BINARY_DIR}/embedded.c)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/embedded.c PROPERTIES OBJECT_DEPENDS ${object})
target_link_libraries(kvmstat_agent PUBLIC kvmstat_programs)
