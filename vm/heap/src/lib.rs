//! Spaces, allocation and collectors.
