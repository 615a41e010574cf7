//! What a boot loader needs of a kernel: its image and its initramfs, and the room for them.

use super::Machine;
use crate::knowledge::family::File;
use crate::model::error::Error;
use crate::model::probe::Probe;
use crate::system::io::root::Root;

const BOOT: &str = "/boot";
/// Where the partitions that the firmware or systemd-boot reads are mounted.
const PARTITIONS: [&str; 3] = [BOOT, "/efi", "/boot/efi"];
const CONTAINER_MARKS: [&str; 3] = ["/.dockerenv", "/run/.containerenv", "/run/systemd/container"];

pub struct BootFiles {
    pub image: Probe<String>,
    pub initramfs: Probe<String>,
    /// A unified kernel image, which holds both.
    pub unified: Probe<String>,
    /// Whether its configuration is there, which shows that `/boot` is where it was installed.
    pub has_config: bool,
}

impl BootFiles {
    pub fn of(machine: &Machine, release: &str) -> BootFiles {
        let (root, values, base) = (&machine.root, machine.kernel_values(release), package_base(machine, release));
        let name = base.as_deref().unwrap_or(release);
        // The image beside the modules is only what kernel-install copies, and a fixed name may be another kernel's.
        let find = |file: File, others: &[String], in_entry: &str| {
            let usual = machine.kernel_places(file, &values).filter(|it| it.starts_with(BOOT) && it.contains(release));
            let mut of_entries = PARTITIONS.map(|dir| root.glob(&format!("{dir}/*/{release}/{in_entry}*"))).concat();
            of_entries.sort_by_key(|path| std::cmp::Reverse(size(root, path)));
            let places = usual.chain(others.iter().map(|name| format!("{BOOT}/{name}"))).chain(of_entries);
            Probe::first(places.map(|path| root.probe(&path).map(|_| path)))
        };
        let mut unread: Vec<Error> = Vec::new();
        let is_its = |file: &String| file.contains(release) || file.ends_with(&format!("-{name}.efi"));
        let unified = unified_images(root, &mut unread).into_iter().find(is_its).map(Probe::Found);
        let initramfs = [format!("initramfs-{name}.img"), format!("initramfs-{name}"), format!("booster-{name}.img")];
        BootFiles {
            image: find(File::Image, &[format!("vmlinuz-{name}"), format!("kernel-{name}")], "linux"),
            initramfs: find(File::Initramfs, &initramfs, "initrd"),
            has_config: root.exists(format!("{BOOT}/config-{release}")),
            unified: unified.or(unread.pop().map(Probe::Unknown)).unwrap_or(Probe::Absent),
        }
    }

    /// The bytes of its image and of its initramfs.
    pub fn sizes(&self, root: &Root) -> [u64; 2] {
        [&self.image, &self.initramfs].map(|file| file.clone().found().map_or(0, |path| size(root, &path)))
    }
}

/// Arch names a kernel's files after its package, so that an upgrade replaces them.
pub fn package_base(machine: &Machine, release: &str) -> Option<String> {
    Some(machine.root.text(format!("{}/pkgbase", machine.modules_dir(release)))?.trim().to_owned())
}

pub fn unified_images(root: &Root, unread: &mut Vec<Error>) -> Vec<String> {
    PARTITIONS.map(|dir| root.list(format!("{dir}/EFI/Linux"), unread)).concat()
}

/// Whether the kernel was built with an initramfs inside it.
pub fn has_own_initramfs(machine: &Machine, release: &str) -> bool {
    let config =
        machine.kernel_files(File::Config, &machine.kernel_values(release)).find_map(|it| machine.root.text(it));
    let names_one = |line: &str| line.strip_prefix("CONFIG_INITRAMFS_SOURCE=").is_some_and(|value| value != "\"\"");
    config.is_some_and(|config| config.lines().any(names_one))
}

pub fn is_container(root: &Root) -> bool {
    CONTAINER_MARKS.iter().any(|path| root.exists(path))
}

/// Whether `/proc` says what is mounted, and not only `/etc/fstab`.
pub fn has_live_mounts(root: &Root) -> bool {
    root.exists("/proc/mounts")
}

/// Whether a file was put in place after the initramfs was made.
pub fn is_later(root: &Root, file: &str, initramfs: &str) -> bool {
    root.stat(file).zip(root.stat(initramfs)).is_some_and(|(file, initramfs)| file.changed() > initramfs.changed())
}

/// The bytes that a kernel which is yet to be unpacked puts into `/boot`.
pub fn incoming_size(machine: &Machine, release: &str) -> Option<u64> {
    let root = &machine.root;
    let image = machine.kernel_files(File::Image, &machine.kernel_values(release)).find(|path| root.holds(path))?;
    let beside = ["System.map", "config"].map(|name| size(root, &format!("{BOOT}/{name}-{release}")));
    Some(size(root, &image) + beside.iter().sum::<u64>())
}

pub fn size(root: &Root, path: &str) -> u64 {
    root.stat(path).map_or(0, |stat| stat.size)
}

/// The bytes that root can still write in `/boot`.
pub fn room(root: &Root) -> Option<u64> {
    let space = rustix::fs::statvfs(root.host_path(&root.resolve(BOOT).ok()?).ok()?).ok()?;
    (space.f_blocks > 0).then(|| space.f_bfree.saturating_mul(space.f_frsize))
}
