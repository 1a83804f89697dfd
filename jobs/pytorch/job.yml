# yaml-language-server: $schema=../../docs/job.schema.json
framework: pytorch
entry: train.py
args: {data: "${inputs.digits}", out: "${output_dir}", steps: 400}
inputs: {digits: s3://samples/mnist/}
replicas: {worker: 2}
resources: {cpu: 500m, memory: 1Gi}
retries: 2
max_time: 30m
expect: {accuracy: ">= 0.88"}
