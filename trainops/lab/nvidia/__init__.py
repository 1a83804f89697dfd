"""A stand-in for an NVIDIA host: `nvidia-smi`, `dmesg`, and their switch `nvidia-stand-in`.

They are one program, which goes by the name that it is called by, and needs only /usr/bin/python3.
Copy `nvidia-smi` to a folder on PATH, and link the other two names to it. It answers no arguments,
`-L`, `--query-gpu` and `--query-compute-apps`, each also with `-i`. It runs no CUDA.

State is one small file per key in /var/lib/nvidia-stand-in, or in $NVIDIA_STAND_IN. The cards'
UUIDs follow from that path and the host's name.

    nvidia-stand-in cards=4 busy.1=4242     set keys; `KEY=` removes one
    nvidia-stand-in clear                   remove every fault, and keep the hardware

Hardware:

    cards=2              Default 2. With 0, no devices are found
    model=h100           Or a100, v100, t4
    driver=580.65.06     An older one refuses the fields that came after it

Faults (N is a card's index):

    busy.N=PID[,PID]     Compute processes hold the card
    used.N=MIB           Memory is in use by no process that can be seen
    ecc.N=COUNT          Uncorrected ECC errors
    remap.N=pending      Or `failed`
    xid.N=79[,48]        `dmesg` has these Xids
    reset.N=1            The card requires a reset
    lost.N=1             The card is off the bus, which fails every query that includes it
    mig.N=1              MIG is on
    fabric=waiting       The fabric manager has not registered the cards
    error=mismatch       Or `unloaded`, or `hang`: how every call of `nvidia-smi` fails
    dmesg=denied         The kernel's log needs root
"""
