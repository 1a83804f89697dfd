# What is known to work together. A site adds or replaces rows with a file of the same form, named
# by trainops_compatibility. A range such as 7.5-12.0 includes both ends.
format: 1

# The oldest driver for each major version of CUDA.
# Source: NVIDIA, "CUDA Compatibility", Minor Version Compatibility, table 1.
cuda_drivers: {11: 450, 12: 525, 13: 580}

# NVIDIA's cards, by compute capability. first_driver came with the first CUDA that knew them.
# Not checked against the sources: first_driver for Ada, Hopper and Blackwell, and the names of cards.
# Sources: NVIDIA, "CUDA Toolkit, Driver, and Architecture Matrix"; for kernel_modules, its "Driver
# Installation Guide", Kernel Modules.
gpus:
  3.7: {family: Kepler, cards: [K80], last_driver: 470, kernel_modules: proprietary}
  5.2: {family: Maxwell, cards: [M40, M60], last_driver: 580, kernel_modules: proprietary}
  6.0: {family: Pascal, cards: [P100], last_driver: 580, kernel_modules: proprietary}
  6.1: {family: Pascal, cards: [P4, P40, GTX 1080], last_driver: 580, kernel_modules: proprietary}
  7.0: {family: Volta, cards: [V100, V100S, TITAN V], last_driver: 580, kernel_modules: proprietary}
  7.5: {family: Turing, cards: [T4, RTX 2080, TITAN RTX], first_driver: 410}
  8.0: {family: Ampere, cards: [A100, A800, A30], first_driver: 450}
  8.6: {family: Ampere, cards: [A10, A10G, A16, A40, RTX A5000, RTX A6000, RTX 3080, RTX 3090], first_driver: 450}
  8.9: {family: Ada, cards: [L4, L20, L40, L40S, RTX 6000 Ada, RTX 4080, RTX 4090], first_driver: 520}
  9.0: {family: Hopper, cards: [H100, H200, H800, H20, GH200], first_driver: 520}
  10.0: {family: Blackwell, cards: [B200, GB200], first_driver: 570, kernel_modules: open}
  12.0: {family: Blackwell, cards: [RTX PRO 6000, RTX 5080, RTX 5090], first_driver: 570, kernel_modules: open}

# For each architecture: the CUDA of PyPI's wheel (none: it is a CPU build), and the compute
# capabilities that each CUDA build has kernels for.
# Sources: pytorch/pytorch RELEASE.md (Release Compatibility Matrix, CUDA Support Matrix) and
# build_cuda.sh at the tags; for 2.15, pytorch/pytorch#190385; for `pypi`, and for the Pythons of
# 2.15 and 2.16, the wheels' metadata on PyPI. 2.16's range is taken to be 2.15's.
torch:
  2.1.2: &torch-2-1
    python: 3.8-3.11
    x86_64: {pypi: 12.1, cuda: {11.8: 3.7-9.0, 12.1: 5.0-9.0}}
  2.2.2: {<<: *torch-2-1, python: 3.8-3.12}
  2.3.1: {<<: *torch-2-1, python: 3.8-3.12}
  2.4.1:
    python: 3.8-3.12
    x86_64: {pypi: 12.1, cuda: {11.8: 3.7-9.0, 12.1: 5.0-9.0, 12.4: 5.0-9.0}}
  2.5.1:
    python: 3.9-3.13
    x86_64: {pypi: 12.4, cuda: {11.8: 3.7-9.0, 12.1: 5.0-9.0, 12.4: 5.0-9.0}}
  2.6.0:
    python: 3.9-3.13
    x86_64: {pypi: 12.4, cuda: {11.8: 3.7-9.0, 12.4: 5.0-9.0, 12.6: 5.0-9.0}}
  2.7.1:
    python: 3.9-3.13
    x86_64: {pypi: 12.6, cuda: {11.8: 3.7-9.0, 12.6: 5.0-9.0, 12.8: 7.5-12.0}}
  2.8.0:
    python: 3.9-3.13
    x86_64: {pypi: 12.8, cuda: {12.6: 5.0-9.0, 12.8: 7.0-12.0, 12.9: 7.0-12.0}}
  2.9.1: &torch-2-9
    python: 3.10-3.14
    x86_64: {pypi: 12.8, cuda: {12.6: 5.0-9.0, 12.8: 7.0-12.0, 13.0: 7.5-12.0}}
  2.10.0: *torch-2-9
  2.11.0:
    python: 3.10-3.14
    x86_64: {pypi: 13.0, cuda: {12.6: 5.0-9.0, 12.8: 7.5-12.0, 13.0: 7.5-12.0}}
    aarch64: {pypi: 13.0, cuda: {12.6: 8.0-9.0, 12.8: 8.0-12.0, 13.0: 8.0-12.0}}
  2.12.1: &torch-2-12
    python: 3.10-3.14
    x86_64: {pypi: 13.0, cuda: {12.6: 5.0-9.0, 13.0: 7.5-12.0, 13.2: 7.5-12.0}}
    aarch64: {pypi: 13.0, cuda: {12.6: 8.0-9.0, 13.0: 8.0-12.0, 13.2: 8.0-12.0}}
  2.13.0: {<<: *torch-2-12, python: 3.10-3.15}
  2.14.1: {<<: *torch-2-12, python: 3.10-3.15}
  2.15.0: &torch-2-15
    python: 3.11-3.15
    x86_64: {pypi: 13.2, cuda: {13.0: 7.5-12.0, 13.2: 7.5-12.0}}
    aarch64: {pypi: 13.2, cuda: {13.2: 8.0-12.0}}
  2.16.0: *torch-2-15

# Each release of CANN: the driver that the vendor ships with it, and the releases of torch_npu
# that are made for it. Other pairs may work too. torch_npu's version, less its .post, is torch's.
# Sources: Ascend/pytorch COMPATIBILITY.en.md; for the drivers, ascend-deployer 26.0.0,
# downloader/software/CANN_*.json.
cann:
  7.0.0: {torch_npu: [2.1.0]}
  8.0.RC1: {torch_npu: [2.2.0, 2.1.0.post4]}
  8.0.RC2: {torch_npu: [2.3.1, 2.2.0.post2, 2.1.0.post6]}
  8.0.RC3: {torch_npu: [2.4.0, 2.3.1.post2, 2.1.0.post8]}
  8.0.0: {torch_npu: [2.4.0.post2, 2.3.1.post4, 2.1.0.post10]}
  8.1.RC1: {driver: 25.0.RC1, torch_npu: [2.5.1, 2.4.0.post4, 2.3.1.post6, 2.1.0.post12]}
  8.2.RC1: {driver: 25.2.0, torch_npu: [2.6.0, 2.5.1.post1, 2.1.0.post13]}
  8.3.RC1: {driver: 25.3.RC1, torch_npu: [2.8.0, 2.7.1, 2.6.0.post3, 2.1.0.post17]}
  8.5.0: {driver: 25.5.0, torch_npu: [2.9.0, 2.8.0.post2, 2.7.1.post2, 2.6.0.post5]}
  9.0.0: {driver: 26.0.RC1, torch_npu: [2.9.0.post2, 2.8.0.post4, 2.7.1.post4]}
  9.1.0: {torch_npu: [2.12.0, 2.11.0, 2.10.0.post4, 2.9.0.post6, 2.7.1.post8]}

# The Pythons of torch_npu, by the version of torch. Source: Ascend/pytorch COMPATIBILITY.en.md.
torch_npu_python:
  2.1.0: 3.8-3.11
  2.2.0: 3.8-3.10
  2.3.1: 3.8-3.11
  2.4.0: 3.8-3.11
  2.5.1: 3.9-3.11
  2.6.0: 3.9-3.11
  2.7.1: 3.9-3.13
  2.8.0: 3.9-3.13
  2.9.0: 3.10-3.13
  2.10.0: 3.10-3.13
  2.11.0: 3.10-3.14
  2.12.0: 3.10-3.14
  2.13.0: 3.10-3.14

# The Pythons of Ascend's adapters for TensorFlow 1.15 and 2.6.
# Source: ascend-deployer 26.0.0, downloader/software/TensorFlow_*.json.
adapter_python: {npu_bridge: 3.7-3.7, npu_device: 3.7-3.9}
