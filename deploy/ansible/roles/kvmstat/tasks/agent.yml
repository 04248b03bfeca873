- name: Install the agent
  ansible.builtin.import_tasks: package.yml
  vars:
    kvmstat_program: kvmstat-agent

# The aggregator keeps each group's key file, for the hosts that join later. The lock is for the hosts of
# one group, which ask at the same time.
- name: Enroll the host's group
  delegate_to: "{{ kvmstat_aggregator }}"
  ansible.builtin.shell: |
    set -eu
    umask 077
    mkdir -p /etc/kvmstat/enrolled
    cd /etc/kvmstat/enrolled
    exec 9<.
    flock 9
    if [ ! -f "./$GROUP.key" ]; then
      kvmstat-agg enroll --host-group "$GROUP" >new
      mv new "./$GROUP.key"
      echo enrolled
    fi
  environment:
    GROUP: "{{ kvmstat_host_group }}"
  register: kvmstat_enrolled
  changed_when: "'enrolled' in kvmstat_enrolled.stdout"

- name: Read the group's key
  delegate_to: "{{ kvmstat_aggregator }}"
  ansible.builtin.slurp:
    src: /etc/kvmstat/enrolled/{{ kvmstat_host_group }}.key
  register: kvmstat_key
  no_log: true

- name: Give the agent its key
  ansible.builtin.copy:
    content: "{{ kvmstat_key.content | b64decode }}"
    dest: /etc/kvmstat/agent.key
    mode: "0600"
  no_log: true
  notify: Restart kvmstat-agent

- name: Configure the agent
  ansible.builtin.template:
    src: settings.conf.j2
    dest: /etc/kvmstat/agent.conf
    mode: "0644"
  vars:
    kvmstat_settings: "{{ {'aggregator': kvmstat_address} | combine(kvmstat_agent_settings) }}"
  notify: Restart kvmstat-agent

- name: Run the agent
  ansible.builtin.systemd:
    name: kvmstat-agent
    enabled: true
    state: started

# The agent's unit starts it, unless the agent was running already.
- name: Run the writer of VM labels
  ansible.builtin.systemd:
    name: kvmstat-agent-labels
    state: started
