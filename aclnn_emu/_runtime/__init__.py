"""The emulated machine: devices, memory, streams, events and their scheduler."""
