/* labels.c: `kvmstat-agent labels` writes the label files of VMs from libvirt's and Proxmox's files. */
#include <signal.h>
#include <unistd.h>

#include "agent/labels/folder_watch.h"
#include "agent/labels/label_file.h"
#include "agent/labels/label_writer.h"
#include "agent/send/sender.h"
#include "common/base/daemon.h"
#include "common/base/log.h"
#include "common/cli/command.h"

struct labels_config {
	const char *folder, *libvirt_folder, *proxmox_folder, *proxmox_pid_folder;
	bool watch;
};

#define FIELD(name) offsetof(struct labels_config, name)

static const struct option_def defs[] = {
	{ "vm-labels", "DIR", option_text, FIELD(folder), "where to write the files", LABEL_FOLDER_DEFAULT },
	{ "watch", NULL, option_flag, FIELD(watch), "keep them up to date until SIGTERM or SIGINT" },
	{ "libvirt-dir", "DIR", option_text, FIELD(libvirt_folder), "libvirt's status files",
	  "/run/libvirt/qemu" },
	{ "proxmox-dir", "DIR", option_text, FIELD(proxmox_folder), "Proxmox's cluster file system",
	  "/etc/pve" },
	{ "proxmox-pid-dir", "DIR", option_text, FIELD(proxmox_pid_folder), "the pid files of Proxmox's VMs",
	  "/run/qemu-server" },
	{ 0 },
};

static const struct option_group labels_options = { "Labels", defs, sizeof(struct labels_config) };

struct round {
	struct lasting_faults *faults;
	bool has_stack;
	size_t vm_count, labelled_count;
};

/* A stack whose folder is missing may only be restarting while its VMs run, so its files stay. */
static void write_stack(struct round *round, const char *folder, const char *stack,
			struct stack_labels *found)
{
	struct error err;
	int ret = found->is_present ? label_writer_update(folder, stack, found, &err) : 0;

	if (ret < 0)
		lasting_faults_note(round->faults, "%s", err.message);
	round->has_stack |= found->is_present;
	round->vm_count += found->vms.count;
	round->labelled_count += MAX(ret, 0);
	stack_labels_release(found);
}

/* Proxmox comes last, as its file system can hang. */
static struct round write_all(const struct labels_config *config, struct lasting_faults *faults)
{
	struct stack_labels libvirt = { faults }, proxmox = { faults };
	struct round round = { faults };

	stack_labels_of_libvirt(&libvirt, config->libvirt_folder);
	write_stack(&round, config->folder, "libvirt", &libvirt);
	stack_labels_of_proxmox(&proxmox, config->proxmox_folder, config->proxmox_pid_folder);
	write_stack(&round, config->folder, "Proxmox", &proxmox);
	return round;
}

static void tell_of_round(const struct labels_config *config, const struct round *round)
{
	if (round->has_stack)
		log_info("%zu of %zu VMs have labels, which are in %s", round->labelled_count,
			 round->vm_count, config->folder);
	else
		log_info("found neither libvirt's %s nor Proxmox's %s/nodes", config->libvirt_folder,
			 config->proxmox_folder);
}

static int keep_writing(const struct labels_config *config, struct lasting_faults *faults, struct error *err)
{
	const char *paths[] = { config->libvirt_folder, config->proxmox_pid_folder };
	int signal_fd = daemon_catch_signals(err);
	struct folder_watch watch;
	struct round round;

	if (signal_fd < 0)
		return signal_fd;
	folder_watch_open(&watch, (struct strings){ paths, ARRAY_SIZE(paths) });
	daemon_notify_ready();
	round = write_all(config, faults);
	tell_of_round(config, &round);
	while (folder_watch_wait(&watch, signal_fd) || daemon_next_signal(signal_fd) == SIGHUP) {
		daemon_notify_alive();
		lasting_faults_end_round(faults);
		write_all(config, faults);
	}
	folder_watch_close(&watch);
	close(signal_fd);
	return 0;
}

static int write_once(const struct labels_config *config, struct lasting_faults *faults)
{
	struct round round = write_all(config, faults);
	bool has_faults = lasting_faults_end_round(faults);

	if (round.has_stack || !has_faults)
		tell_of_round(config, &round);
	return has_faults;
}

static int run(const struct invocation *call, struct error *err)
{
	const struct labels_config *config = options_values(call->options, &labels_options);
	struct lasting_faults faults = { 0 };
	int ret = config->watch ? keep_writing(config, &faults, err) : write_once(config, &faults);

	lasting_faults_release(&faults);
	return ret;
}

const struct command agent_labels_command = {
	.name = "labels",
	.summary = "write the labels of this host's VMs, from OpenStack's and Proxmox's files",
	.description =
		"Those files hold secrets and are closed to the agent, so this runs as root, and passes on "
		"only a VM's project, project_id, flavor and name, or its pool and tags. The unit "
		"kvmstat-agent-labels runs it with --watch whenever the agent runs. It leaves files alone "
		"that it did not write. The exit status is 1 if a file could not be read or written.",
	.groups = { &labels_options },
	.default_config = AGENT_DEFAULT_CONFIG,
	.run = run,
};
