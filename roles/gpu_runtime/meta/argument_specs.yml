---
argument_specs:
  main:
    short_description: NVIDIA's runtime for Docker and containerd, the RuntimeClass and the device plugin
    description: The variables are those of the role gpu.
    options: {}
