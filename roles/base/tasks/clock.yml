---
- name: Show how a bare host's chrony would be configured
  trainops_preview:
    changes:
      - "add to {{ trainops_host.clock.config }} the servers: {{ base_time_servers | join(', ') or 'none' }}"
      - enable and start {{ trainops_host.clock.service }}
  when: ansible_check_mode and 'chrony' in trainops_host.missing_packages

- name: Configure chrony, once it is installed
  when: not (ansible_check_mode and 'chrony' in trainops_host.missing_packages)
  block:
    - name: Ensure that chrony knows the site's time servers
      ansible.builtin.blockinfile:
        path: "{{ trainops_host.clock.config }}"
        marker: "# {mark} trainops"
        block: "{{ base_time_servers | map('regex_replace', '^(.+)$', 'server \\1 iburst') | join('\n') }}"
      register: base_chrony

    # Not a handler, which a failure later in the play would leave undone.
    - name: Restart chrony  # noqa: no-handler
      ansible.builtin.systemd_service:
        name: "{{ trainops_host.clock.service }}"
        state: restarted
      when: base_chrony is changed

    - name: Ensure that chrony is running
      ansible.builtin.systemd_service:
        name: "{{ trainops_host.clock.service }}"
        enabled: true
        state: started
