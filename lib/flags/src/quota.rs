//! The control group's quota of processor time.

use std::fs;
use std::path::Path;

/// How many processors the tightest quota over this process is worth, rounded up.
pub(crate) fn processors() -> Option<u32> {
    processors_under(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").ok()?)
}

/// Each line of `memberships` is `id:controllers:group`, with no controllers in version 2. A container may have its own
/// group mounted as the root, so a folder that is missing is passed over.
fn processors_under(mount: &Path, memberships: &str) -> Option<u32> {
    let tightest = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        if controllers.is_empty() {
            groups.filter_map(|group| in_version_2(&mount.join(group))).min()
        } else if controllers.split(',').any(|controller| controller == "cpu") {
            groups.filter_map(|group| in_version_1(&mount.join("cpu").join(group))).min()
        } else {
            None
        }
    };
    memberships.lines().filter_map(tightest).min()
}

fn in_version_1(group: &Path) -> Option<u32> {
    let read = |name| fs::read_to_string(group.join(name)).ok();
    worth(&read("cpu.cfs_quota_us")?, &read("cpu.cfs_period_us")?)
}

fn in_version_2(group: &Path) -> Option<u32> {
    fs::read_to_string(group.join("cpu.max")).ok()?.split_once(' ').and_then(|(quota, period)| worth(quota, period))
}

/// A group without a quota has `max` or `-1`.
fn worth(quota: &str, period: &str) -> Option<u32> {
    let number = |text: &str| text.trim().parse::<u64>().ok().filter(|&number| number > 0);
    number(quota)?.div_ceil(number(period)?).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn processors_with(memberships: &str, files: &[(&str, &str)]) -> Option<u32> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let file = mount.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{text}\n")).unwrap();
        }
        processors_under(mount.path(), memberships)
    }

    #[test]
    fn a_quota_is_rounded_up() {
        let quotas = ["50000 100000", "100000 100000", "150000 100000", "max 100000"];
        let counts = quotas.map(|quota| processors_with("0::/\n", &[("cpu.max", quota)]));
        assert_eq!(counts, [Some(1), Some(1), Some(2), None]);
    }

    #[test]
    fn the_tightest_ancestor_counts() {
        let files = [("a/b/cpu.max", "800000 100000"), ("a/cpu.max", "250000 100000"), ("c/cpu.max", "1000 100000")];
        assert_eq!(processors_with("0::/a/b\n", &files), Some(3));
    }

    #[test]
    fn version_1_is_read_where_a_container_mounts_its_group() {
        let count = |quota| {
            let files = [("cpu/cpu.cfs_quota_us", quota), ("cpu/cpu.cfs_period_us", "100000")];
            processors_with("3:cpuset:/\n2:cpu,cpuacct:/docker/1f2e\n0::/\n", &files)
        };
        assert_eq!(["150000", "-1"].map(count), [Some(2), None]);
    }
}
