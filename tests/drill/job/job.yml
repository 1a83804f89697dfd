# It needs all that the drill takes away: the registry, the store, a table and two nodes.
framework: command
entry: [python, train.py]
inputs:
  rows: odps://demo/tables/census_test
  labels: s3://samples/mnist/t10k-labels-idx1-ubyte.gz
replicas: {chief: 1, worker: 1}
retries: 2
outputs: [model.json]
