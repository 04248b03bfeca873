/*
 * options.h: options as tables. One table serves the command line, the configuration file, HTTP
 * parameters, --help, the man pages and shell completion.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

/* Stores `text`, which lives as long as `arena`, in `field`. Fails with -EUSAGE; callers name the option. */
typedef int option_parser(void *field, const char *text, struct arena *arena, struct error *err);

struct option_def {
	const char *name;     /* "host-group" */
	const char *argument; /* "NAME"; NULL for a flag. For "FILE" and "DIR", the shell completes paths. */
	option_parser *parse;
	size_t offset; /* of its field in the group's struct */
	const char *help;
	const char *preset; /* the default, as a user would write it; parsed if the option is not given */
	const char *alias;
	char letter;
	/* Lists the words that the argument is made of, for completion and help. */
	void (*choices)(struct strings *words, struct arena *arena);
};

/* Options whose values share one struct, which starts zeroed. */
struct option_group {
	const char *title;
	const struct option_def *defs; /* ends with { 0 } */
	size_t values_bytes;
};

option_parser option_flag;    /* bool; a file or a URL may say yes, no, true, false, on, off, 1 or 0 */
option_parser option_text;    /* const char *, not empty */
option_parser option_each;    /* struct strings: an item each time that the option is given */
option_parser option_list;    /* struct strings: the same, and commas separate items too */
option_parser option_count;   /* uint64_t, from 1 up */
option_parser option_number;  /* double, finite and not negative */
option_parser option_percent; /* double: "20%" or "20" is 0.2; "0.2" is refused as ambiguous */
option_parser option_instant; /* struct instant */

/* These fill a uint64_t. A bare number is bytes or nanoseconds, and is refused if too small to mean that. */
option_parser option_bytes;	/* "256M", "2 GiB", in powers of 1024; bare from 1M up */
option_parser option_disk_size; /* the same, and 1M at least in any unit */
option_parser option_duration;	/* a period or a timeout; bare from 1 ms up */
option_parser option_latency;	/* the time that an exit takes; bare from 1 us up, or 1 */
option_parser option_retention; /* how long data is kept; bare from 5 minutes up */

/* Returns -EUSAGE, and suggests one of `names` if any is near. Without a `remedy`, it lists them all. */
int option_refuse(const char *noun, const char *text, const struct strings *names, const char *remedy,
		  struct error *err);
/* The index of `text` in `names`, in any case; or -EUSAGE, with the nearest and all valid names. */
int option_choose(const char *noun, const char *text, const struct strings *names, struct error *err);
/* The same for an array. */
#define OPTION_CHOOSE(noun, text, array, err) \
	option_choose(noun, text, &(struct strings){ (const char **)(array), ARRAY_SIZE(array) }, err)

/* "--host 'a b'": safe for a terminal, and read back as the same value. */
const char *option_for_shell(const char *name, const char *text, struct arena *arena);

/* A name and a value as a user gave them. */
struct setting {
	const struct option_def *def;
	const char *text;
};

/* The values of some groups of options, and the memory that they live in. */
struct options;

/* `groups` ends with NULL. The groups themselves must outlive the result. */
struct options *options_new(const struct option_group *const *groups);
void options_free(struct options *options);
/* By long name or alias, in any case and with _ for -. An unknown name is refused. */
int options_set(struct options *options, const char *name, const char *text, struct error *err);
/* The option of that name, alias or letter; or NULL. */
const struct option_def *options_find(const struct options *options, const char *name);
/* Adds the long names of all options that are not in `names` yet. */
void options_list_names(const struct options *options, struct strings *names, struct arena *arena);
/* Gives the options that were not set their presets. */
void options_finish(struct options *options);

/* The struct of `group`, which must be one of those passed to options_new. */
void *options_values(const struct options *options, const struct option_group *group);
/* The field that holds the value of an option, which must exist. */
const void *options_field(const struct options *options, const char *name);
bool options_given(const struct options *options, const char *name);
/* Fails with -EUSAGE and "--NAME WHY" if the option was given. */
int options_refuse(const struct options *options, const char *name, const char *why, struct error *err);
/* The same for each of `names`, which ends with NULL. */
int options_refuse_any(const struct options *options, const char *const *names, const char *why,
		       struct error *err);
/* The options that were given, in order. Presets are not among them. */
const struct setting *options_settings(const struct options *options, size_t *count);
struct arena *options_arena(struct options *options);
