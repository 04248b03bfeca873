/*
 * libvirt.c: takes a VM's UUID and Nova's metadata from libvirt's status file, and keeps nothing else of it.
 *
 * Expat is loaded only here, so the agent that measures never maps it. It opens no file by itself, and a file
 * with a DOCTYPE, which libvirt never writes, is refused, so there are no entities to expand.
 */
#include <expat.h>
#include <stdio.h>
#include <string.h>

#include "agent/labels/stack_labels.h"
#include "common/base/lazy.h"

/* clang-format off */
#define EXPAT_FUNCTIONS(X) \
	X(XML_ParserCreateNS) X(XML_ParserFree) X(XML_SetUserData) X(XML_SetElementHandler) \
	X(XML_SetCharacterDataHandler) X(XML_SetStartDoctypeDeclHandler) X(XML_StopParser) X(XML_Parse) \
	X(XML_GetErrorCode) X(XML_ErrorString) X(XML_GetCurrentLineNumber)
/* clang-format on */
LAZY_DECLARE(libexpat, EXPAT_FUNCTIONS);
LAZY_DEFINE(libexpat, EXPAT_FUNCTIONS, "libexpat.so.1")

#define MAX_FILE_BYTES ((size_t)16 << 20)
/* In a file, the version of Nova's schema follows this. */
#define NOVA_NAMESPACE "http://openstack.org/xmlns/libvirt/nova/"
/* What Nova writes for a project that it does not know. */
#define NOVA_UNKNOWN "N/A"

enum element {
	DOCUMENT,
	STATUS,
	DOMAIN_ELEMENT,
	UUID,
	METADATA,
	INSTANCE,
	NAME,
	FLAVOR,
	OWNER,
	PROJECT,
	ELEMENT_COUNT
};

/* All other elements are skipped, with all that they hold. */
static const struct {
	const char *name;
	enum element parent;
	bool of_nova;
	const char *key_of_text;		  /* the label that its text is */
	const char *attribute, *key_of_attribute; /* and the one that an attribute is */
} elements[ELEMENT_COUNT] = {
	[STATUS] = { "domstatus", DOCUMENT },
	[DOMAIN_ELEMENT] = { "domain", STATUS },
	[UUID] = { "uuid", DOMAIN_ELEMENT },
	[METADATA] = { "metadata", DOMAIN_ELEMENT },
	[INSTANCE] = { "instance", METADATA, true },
	[NAME] = { "name", INSTANCE, true, "name" },
	[FLAVOR] = { "flavor", INSTANCE, true, NULL, "name", "flavor" },
	[OWNER] = { "owner", INSTANCE, true },
	[PROJECT] = { "project", OWNER, true, "project", "uuid", "project_id" },
};

struct status_reader {
	struct stack_labels *found;
	XML_Parser parser;
	enum element at;
	size_t skipped_depth;
	char text[2048]; /* of the element; it is cut far beyond the limit of a label */
	size_t text_length;
	struct labelled_vm vm;
};

/* Expat gives a name as "NAMESPACE NAME". */
static enum element find_child(enum element parent, const char *name)
{
	const char *space = strrchr(name, ' ');
	bool of_nova = space && !strncmp(name, NOVA_NAMESPACE, strlen(NOVA_NAMESPACE));

	for (enum element child = STATUS; child < ELEMENT_COUNT; child++)
		if (elements[child].parent == parent && elements[child].of_nova == of_nova &&
		    !strcmp(elements[child].name, of_nova ? space + 1 : name))
			return child;
	return DOCUMENT;
}

static void add_label(struct status_reader *reader, const char *key, const char *value)
{
	struct arena *arena = &reader->found->arena;

	if (*value && (reader->at != PROJECT || strcmp(value, NOVA_UNKNOWN) != 0))
		labels_set(&reader->vm.labels, key, arena_strdup(arena, value), arena);
}

static void start_element(void *context, const char *name, const char **attributes)
{
	struct status_reader *reader = context;
	enum element child = reader->skipped_depth ? DOCUMENT : find_child(reader->at, name);

	if (child == DOCUMENT) {
		reader->skipped_depth++;
		return;
	}
	reader->at = child;
	reader->text_length = 0;
	for (; *attributes && elements[child].attribute; attributes += 2)
		if (!strcmp(attributes[0], elements[child].attribute))
			add_label(reader, elements[child].key_of_attribute, attributes[1]);
}

static void add_text(void *context, const char *text, int length)
{
	struct status_reader *reader = context;
	size_t taken = MIN((size_t)length, sizeof(reader->text) - 1 - reader->text_length);

	if (reader->skipped_depth)
		return;
	memcpy(reader->text + reader->text_length, text, taken);
	reader->text_length += taken;
}

static void end_element(void *context, const char *name)
{
	struct status_reader *reader = context;

	if (reader->skipped_depth) {
		reader->skipped_depth--;
		return;
	}
	reader->text[reader->text_length] = '\0';
	if (reader->at == UUID)
		reader->vm.file_name = stack_labels_uuid(reader->found, reader->text);
	if (elements[reader->at].key_of_text)
		add_label(reader, elements[reader->at].key_of_text, reader->text);
	reader->at = elements[reader->at].parent;
}

static void refuse_doctype(void *context, const char *name, const char *system_id, const char *public_id,
			   int has_subset)
{
	libexpat.XML_StopParser(((struct status_reader *)context)->parser, XML_FALSE);
}

/* Returns why it failed, or NULL. */
static const char *parse_file(struct status_reader *reader, FILE *file)
{
	char chunk[16384];
	enum XML_Error code;

	for (size_t total_bytes = 0; !feof(file);) {
		size_t length = fread(chunk, 1, sizeof(chunk), file);

		if (ferror(file))
			return strerror(errno);
		total_bytes += length;
		if (total_bytes > MAX_FILE_BYTES)
			return "it is over the limit of 16 MiB";
		if (libexpat.XML_Parse(reader->parser, chunk, (int)length, feof(file)) == XML_STATUS_OK)
			continue;
		code = libexpat.XML_GetErrorCode(reader->parser);
		return code == XML_ERROR_ABORTED ? "it has a DOCTYPE" : libexpat.XML_ErrorString(code);
	}
	return reader->vm.file_name ? NULL : "it has no <domstatus><domain><uuid>";
}

static void read_status(struct stack_labels *found, const char *path)
{
	struct status_reader reader = { found };
	FILE *file = fopen(path, "re");
	const char *why;

	if (file)
		reader.parser = libexpat.XML_ParserCreateNS(NULL, ' ');
	if (!reader.parser) {
		stack_labels_fail(found, path);
		goto out;
	}
	libexpat.XML_SetUserData(reader.parser, &reader);
	libexpat.XML_SetElementHandler(reader.parser, start_element, end_element);
	libexpat.XML_SetCharacterDataHandler(reader.parser, add_text);
	libexpat.XML_SetStartDoctypeDeclHandler(reader.parser, refuse_doctype);
	why = parse_file(&reader, file);
	if (why) {
		found->is_partial = true;
		lasting_faults_note(found->faults, "%s:%lu: cannot be read as libvirt's status of a VM: %s",
				    path, (unsigned long)libexpat.XML_GetCurrentLineNumber(reader.parser),
				    why);
	} else {
		*VECTOR_PUSH(&found->vms) = reader.vm;
	}
	libexpat.XML_ParserFree(reader.parser);
out:
	if (file)
		fclose(file);
}

void stack_labels_of_libvirt(struct stack_labels *found, const char *folder)
{
	struct strings names = { 0 };
	struct error err;

	found->is_present = stack_labels_list(found, folder, ".xml", &names);
	if (names.count && libexpat_load(&err) < 0) {
		found->is_partial = true;
		lasting_faults_note(found->faults, "cannot read libvirt's files: %s", err.message);
		return;
	}
	for (size_t i = 0; i < names.count; i++)
		read_status(found, arena_printf(&found->arena, "%s/%s.xml", folder, names.items[i]));
}
