- name: Install the aggregator
  ansible.builtin.import_tasks: package.yml
  vars:
    kvmstat_program: kvmstat-agg

- name: Configure the aggregator
  ansible.builtin.template:
    src: settings.conf.j2
    dest: /etc/kvmstat/agg.conf
    # It may name a webhook with a secret in its address.
    group: kvmstat
    mode: "0640"
  vars:
    kvmstat_settings: "{{ kvmstat_agg_settings }}"
    kvmstat_sections: "{{ kvmstat_alerts }}"
  notify: Restart kvmstat-agg

- name: Run the aggregator
  ansible.builtin.systemd:
    name: kvmstat-agg
    enabled: true
    state: started
