- name: Set up the aggregator
  ansible.builtin.import_tasks: aggregator.yml
  when: inventory_hostname in groups['kvmstat_aggregator'] | default([])

- name: Set up the agents
  ansible.builtin.import_tasks: agent.yml
  when: inventory_hostname in groups['kvmstat_agents'] | default([])
