//! The smallest heap that a workload runs in.

use anyhow::{Result, ensure};
use xshell::Shell;

use super::measure::{Job, Run};

const FIRST_MIB: u32 = 4;
const LAST_MIB: u32 = 16 << 10;

/// Raises `-Xmx` by a quarter at a time, and returns the first size in MiB with which the job gives the expected
/// results. Every smaller one must end in an `OutOfMemoryError`.
pub fn smallest_heap(shell: &Shell, job: &Job, expected: &Run, timeout: u32) -> Result<u32> {
    ensure!(!job.command.iter().any(|word| word.as_encoded_bytes().starts_with(b"-Xmx")), "it sets its own -Xmx");
    let mut mebibytes = FIRST_MIB;
    loop {
        let limit = format!("-Xmx{mebibytes}m");
        // Some programs wrap the error, or report another thread's failure instead.
        let job = job.with_options([limit.clone().into(), "-XX:+ExitOnOutOfMemoryError".into()]);
        match Run::measure(shell, &job, timeout) {
            Ok(run) => return run.cost_if_it_matches(expected).map(|_| mebibytes).map_err(|it| it.context(limit)),
            Err(failure) => {
                let is_out_of_memory = failure.to_string().contains("ended with exit status: 3\n");
                ensure!(is_out_of_memory && mebibytes < LAST_MIB, "{limit}: {failure}");
            }
        }
        mebibytes = (mebibytes + mebibytes / 4).next_multiple_of(2);
    }
}
