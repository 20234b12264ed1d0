"""`python -m stoker.selftest` tests and times the GPU path on this machine, and writes a report.

It needs only NumPy and the NVIDIA driver. The command is public; everything in here is private.
"""
