//! Classes, linking, threads, monitors, frames and the code cache.
