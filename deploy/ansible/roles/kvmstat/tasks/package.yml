# Installs the package of kvmstat_program that kvmstat_packages has for this kind of host.
- name: Choose the package of {{ kvmstat_program }}
  vars:
    debian_architecture: "{{ 'arm64' if ansible_facts['architecture'] == 'aarch64' else 'amd64' }}"
    pattern: >-
      {{ kvmstat_program ~ ('_*_' ~ debian_architecture ~ '.deb' if ansible_facts['pkg_mgr'] == 'apt'
         else '-*.' ~ ansible_facts['architecture'] ~ '.rpm') }}
  ansible.builtin.set_fact:
    kvmstat_candidates: "{{ query('fileglob', kvmstat_packages ~ '/' ~ pattern) }}"

- name: Check the package of {{ kvmstat_program }}
  ansible.builtin.assert:
    that: kvmstat_candidates | length == 1
    fail_msg: "{{ kvmstat_packages }} must hold one package of {{ kvmstat_program }} for this host, not {{ kvmstat_candidates }}"
    quiet: true

- name: Copy the package of {{ kvmstat_program }}
  ansible.builtin.copy:
    src: "{{ kvmstat_candidates[0] }}"
    dest: /var/cache/kvmstat/
    mode: "0644"

- name: Install with apt {{ kvmstat_program }}
  ansible.builtin.apt:
    deb: /var/cache/kvmstat/{{ kvmstat_candidates[0] | basename }}
  when: ansible_facts['pkg_mgr'] == 'apt'

- name: Install with dnf {{ kvmstat_program }}
  ansible.builtin.dnf:
    name: /var/cache/kvmstat/{{ kvmstat_candidates[0] | basename }}
    # It is the one just copied from the control machine, and is not signed.
    disable_gpg_check: true
  when: ansible_facts['pkg_mgr'] != 'apt'
