//! The flag table and the VM's options.
