---
- name: Ensure that Docker is configured and running
  trainops_daemon:
    service: docker
    path: /etc/docker/daemon.json
    # With live-restore, which a reload turns on, a restart ends no container. Swarm refuses it. A
    # Docker that was there, and needs nothing else, is left as it is.
    unless_set: "{{ {} if docker_is_left or trainops_host.is_in_swarm else {'live-restore': true} }}"
    reloads_first: "{{ trainops_host.had_docker }}"
    merge: "{{ docker_settings }}"
    # Engines before 23 have no --validate. For them, the restart is the test.
    validate: [sh, -c, '! dockerd --help | grep -q -e --validate || dockerd --validate --config-file "$0"', "%s"]
    mode: "0644"
  vars:
    docker_is_left: "{{ trainops_host.had_docker and not docker_settings }}"
    docker_settings: "{{ trainops.registry.docker_settings | combine(docker_config, recursive=true) }}"
