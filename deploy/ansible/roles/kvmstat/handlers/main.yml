- name: Restart kvmstat-agg
  ansible.builtin.systemd:
    name: kvmstat-agg
    state: restarted

- name: Restart kvmstat-agent
  ansible.builtin.systemd:
    name: kvmstat-agent
    state: restarted
