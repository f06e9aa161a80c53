//! Reads the memory limit and the memory in use from Linux's `/proc` and `/sys`.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

pub(crate) struct MemoryFiles {
    statm: PathBuf,
    /// The limit of the process's cgroup, or else the machine's memory.
    pub(crate) limit: Option<u64>,
    /// Only cgroup v2 counts socket buffers against the limit.
    cgroup_stat: Option<PathBuf>,
}

impl MemoryFiles {
    pub(crate) fn find(root: &Path) -> Self {
        let meminfo = read_to_string(root.join("proc/meminfo")).ok();
        let machine = meminfo.and_then(|text| Some(number_after("MemTotal:", &text)? << 10));
        // cgroup v1 shows no limit as a huge number.
        let cgroup = own_cgroup(root).filter(|(_, limit)| machine.is_none_or(|all| *limit < all));
        Self {
            statm: root.join("proc/self/statm"),
            limit: cgroup.as_ref().map(|(_, limit)| *limit).or(machine),
            cgroup_stat: (cgroup.map(|(file, _)| file))
                .filter(|file| file.ends_with("memory.max"))
                .map(|file| file.with_file_name("memory.stat")),
        }
    }

    /// The process's anonymous memory and the cgroup's socket buffers. The kernel can take neither
    /// back. Other processes in the cgroup are not counted, because shedding cannot shrink them.
    pub(crate) fn used(&self) -> Option<u64> {
        let statm = read_to_string(&self.statm).ok()?;
        let mut pages = statm.split(' ').skip(1).map(str::parse::<u64>);
        let (resident, shared) = (pages.next()?.ok()?, pages.next()?.ok()?);
        let stat = (self.cgroup_stat.as_ref()).and_then(|file| read_to_string(file).ok());
        let sockets = stat.and_then(|text| number_after("sock", &text));
        let page_size = rustix::param::page_size() as u64;
        Some(resident.saturating_sub(shared) * page_size + sockets.unwrap_or(0))
    }
}

/// Returns the file that has the limit, and the limit.
fn own_cgroup(root: &Path) -> Option<(PathBuf, u64)> {
    let memberships = read_to_string(root.join("proc/self/cgroup")).ok()?;
    memberships.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (mount, name) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|one| one == "memory") => {
                ("sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        // A container may see the host's path here, and have its own cgroup at the mount point.
        let mount = root.join(mount);
        let files = [mount.join(path.trim_start_matches('/')), mount].map(|one| one.join(name));
        let file = files.into_iter().find(|file| file.exists())?;
        let limit = read_to_string(&file).ok()?.trim().parse().ok()?;
        Some((file, limit))
    })
}

fn number_after(key: &str, text: &str) -> Option<u64> {
    let mut words = text.split_ascii_whitespace();
    words.find(|word| *word == key)?;
    words.next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the limit, and the memory in use beyond the process's own ten pages.
    fn read(memberships: &str, cgroup_files: &[(&str, &str)]) -> (u64, u64) {
        let root = tempfile::tempdir().unwrap();
        let proc_files = [
            ("proc/meminfo", "MemTotal:    1024 kB\nMemFree: 1 kB\n"),
            ("proc/self/statm", "900 30 20 1 0 5 0\n"),
            ("proc/self/cgroup", memberships),
        ];
        let under = |folder: &str, files: &[(&str, &str)]| {
            for (name, text) in files {
                let file = root.path().join(folder).join(name);
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(file, text).unwrap();
            }
        };
        under("", &proc_files);
        under("sys/fs/cgroup", cgroup_files);
        let files = MemoryFiles::find(root.path());
        let own = 10 * rustix::param::page_size() as u64;
        (files.limit.unwrap(), files.used().unwrap() - own)
    }

    #[test]
    fn cgroup_v2_gives_its_limit_and_its_socket_buffers() {
        let stat = "anon 1\nsock_throttled 3\nsock 700\n";
        let own = [("memory.max", "5000\n"), ("memory.stat", stat)];
        assert_eq!(read("0::/\n", &own), (5000, 700));
        let nested = [("a/b/memory.max", "5000\n"), ("a/b/memory.stat", stat)];
        assert_eq!(read("0::/a/b\n", &nested), (5000, 700));
        let unlimited = [("memory.max", "max\n"), ("memory.stat", stat)];
        assert_eq!(read("0::/\n", &unlimited), (1 << 20, 0));
    }

    #[test]
    fn cgroup_v1_gives_its_limit_on_a_host_and_in_a_container() {
        let memberships = "5:cpu,cpuacct:/x\n4:memory:/pods/a:b\n0::/\n";
        let at_mount = |limit| ("memory/memory.limit_in_bytes", limit);
        let unlimited = at_mount("9223372036854771712\n");
        let own = ("memory/pods/a:b/memory.limit_in_bytes", "5000\n");
        assert_eq!(read(memberships, &[unlimited, own]), (5000, 0));
        assert_eq!(read(memberships, &[at_mount("6000\n")]), (6000, 0));
        assert_eq!(read(memberships, &[unlimited]), (1 << 20, 0));
    }
}
