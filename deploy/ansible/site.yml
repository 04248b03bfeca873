# Sets up the aggregator, enrolls each group of hypervisors, and installs their agents:
#
#   ansible-playbook -i inventory.ini site.yml -e kvmstat_packages=OUTDIR
- name: Deploy kvmstat
  hosts: kvmstat_aggregator:kvmstat_agents
  become: true
  roles:
    - kvmstat
