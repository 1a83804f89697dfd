# yaml-language-server: $schema=../../docs/job.schema.json
framework: pytorch
requirements: requirements.txt
entry: finetune.py
inputs: {model: hf://distilbert/distilbert-base-uncased}
args:
  output_dir: ${output_dir}
  resume_from_checkpoint: ${checkpoint}
  max_steps: 40
  learning_rate: 3e-4
  logging_steps: 5
  save_steps: 10
  save_total_limit: 2
replicas: {worker: 2}
resources: {cpu: 500m, memory: 3Gi}
retries: 2
max_time: 1h
expect: {eval_accuracy: ">= 0.8"}
