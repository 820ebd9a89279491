//! Boots, wires and shuts down the VM.
