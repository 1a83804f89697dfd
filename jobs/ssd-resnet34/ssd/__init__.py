"""SSD300 on ResNet-34. Start reading at `ssd.job`."""
