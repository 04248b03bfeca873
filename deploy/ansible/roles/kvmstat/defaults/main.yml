# A folder on the control machine with what deploy/build-debs and deploy/build-portable made.
kvmstat_packages: "{{ undef(hint='set kvmstat_packages to the folder with the packages') }}"

# The host that keeps the keys, and the address under which agents reach it.
kvmstat_aggregator: "{{ groups['kvmstat_aggregator'][0] }}"
kvmstat_address: "{{ hostvars[kvmstat_aggregator]['ansible_host'] | default(kvmstat_aggregator) }}"

# By default, the inventory group that makes this host one of kvmstat_agents.
kvmstat_host_group: "{{ lookup('template', 'host_group.j2') | trim }}"

# Further keys of agent.conf and agg.conf. A list repeats its key.
kvmstat_agent_settings: {}
kvmstat_agg_settings: {}
# The [alert NAME] sections of agg.conf: their settings, by name.
kvmstat_alerts: {}
