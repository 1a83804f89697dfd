---
argument_specs:
  main:
    short_description: Compare an NVIDIA host with the inventory, for the other gpu_* roles. It changes nothing
    options:
      gpu_packages:
        type: list
        elements: dict
        description: The .deb or .rpm files of the driver, container toolkit and fabric manager, each as {source, sha256}, under their own names.
      gpu_build_tools:
        type: bool
        description: Install the compiler and the running kernel's headers, if the driver is built by DKMS.
      gpu_modules_are_signed:
        type: bool
        description: Whether DKMS signs with a key that the host trusts. Without it, such a driver is refused under Secure Boot.
      gpu_allow_upgrade:
        type: bool
        description: Replace an installed driver, container toolkit or fabric manager by the listed version.
      gpu_allow_reboot:
        type: bool
        description: Reboot a host whose cards are still held by nouveau or by the previous driver.
      gpu_persistence:
        type: bool
        description: Keep the cards initialized between jobs, with nvidia-persistenced.
      gpu_fabric_manager:
        type: bool
        description: Whether the host needs the fabric manager. By default, if it has NVSwitches on its PCI bus.
      gpu_device_plugin:
        type: dict
        description: The device plugin's image from `docker save`, as {source, sha256}.
