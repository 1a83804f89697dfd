---
# This machine: jobs run as processes, and tables come from the MaxCompute stand-in.
trainops_runner: hosts
trainops_job: easyrec

trainops_maxcompute_endpoint: http://127.0.0.1:${maxcompute.port}/api
trainops_maxcompute_access_id: local-access-id
# Made on first use and readable only by you, so other users of this machine cannot read your tables.
trainops_maxcompute_access_key: "{{ lookup('password', local_home ~ '/stand-in.key', chars='ascii_letters', length=30) }}"

# MinIO is fetched and started only when it is used. Add `trainops_store: s3://runs/local` to send
# runs' outputs there.
trainops_store_endpoint: http://127.0.0.1:${store.port}
trainops_store_access_key: local-store-id
trainops_store_secret_key: "{{ lookup('password', local_home ~ '/store.key', chars='ascii_letters', length=30) }}"

trainops_services:
  maxcompute:
    command:
      - "{{ ansible_playbook_python }}"
      - -m
      - trainops.lab.maxcompute
      - --port=${maxcompute.port}
      - --tables={{ inventory_dir }}/../../samples/tables
      - --uploads={{ local_home }}/tables
    env:
      ODPS_ACCESS_ID: "{{ trainops_maxcompute_access_id }}"
      ODPS_ACCESS_KEY: "{{ trainops_maxcompute_access_key }}"
  store:
    command:
      - "{{ ansible_playbook_python }}"
      - -m
      - trainops.lab.local_store
      - --port=${store.port}
      - --samples={{ inventory_dir }}/../../samples/buckets
      - --folder={{ local_home }}/store
      - --bundle={{ [inventory_dir, trainops_bundle | expanduser] | path_join if trainops_bundle | default('') else '' }}
    env:
      MINIO_ROOT_USER: "{{ trainops_store_access_key }}"
      MINIO_ROOT_PASSWORD: "{{ trainops_store_secret_key }}"

local_home: "{{ lookup('env', 'TRAINOPS_HOME') or inventory_dir ~ '/../../.trainops' }}/local"
