//! How to make a machine's boot loader choose one kernel.

use super::edits::{Reversible, make_dir_of};
use super::install::Site;
use crate::model::command::{Command, is_plain};
use crate::system::io::file::TEXT_LIMIT;
use crate::system::io::root::Root;
use crate::system::kernel::target::Target;

/// grub-mkconfig reads it after `/etc/default/grub`, which stays as it is.
const GRUB_DROP_IN: &str = "/etc/default/grub.d/zz-modcheck.cfg";
/// The vendor of the EFI variables of systemd's Boot Loader Interface.
const LOADER_VENDOR: &str = "4a67b082-0a4c-41cf-b6c7-440b29bb8c4f";

/// Nothing if the boot loader is not known, or its menu cannot be read.
pub fn choose(kernel: &Target, instead_of: &Target) -> Option<Reversible> {
    let root = kernel.root();
    if root.exists("/usr/sbin/proxmox-boot-tool") {
        let tool = |words: &[&str]| Command::new(["proxmox-boot-tool"]).args(words);
        return Some(Reversible {
            commands: vec![tool(&["kernel", "pin", &kernel.name]), tool(&["refresh"])],
            undo: tool(&["kernel", "unpin"]).join("&&", tool(&["refresh"])),
        });
    }
    if loader_variable(root, "LoaderInfo").is_some_and(|name| name.starts_with("systemd-boot")) {
        return systemd_boot(kernel);
    }
    let of_family = |target| Site::on(target).command(|commands| &commands.default_kernel);
    let grubby = of_family(kernel).zip(of_family(instead_of));
    grubby.map(|(set, undo)| Reversible { commands: vec![set], undo }).or_else(|| grub(root, &kernel.name))
}

/// Four bytes of attributes come before the text, which is UTF-16.
fn loader_variable(root: &Root, name: &str) -> Option<String> {
    let bytes = root.read(format!("/sys/firmware/efi/efivars/{name}-{LOADER_VENDOR}"), TEXT_LIMIT).ok()?;
    let (text, _) = encoding_rs::UTF_16LE.decode_without_bom_handling(bytes.get(4..)?);
    Some(text.trim_end_matches('\0').to_owned())
}

fn systemd_boot(kernel: &Target) -> Option<Reversible> {
    let root = kernel.root();
    let booted = loader_variable(root, "LoaderEntrySelected").filter(|_| kernel.is_running());
    let set = |entry: &str| Command::new(["bootctl", "set-default", entry]);
    let undo = set(&loader_variable(root, "LoaderEntryDefault").unwrap_or_default());
    Some(Reversible { commands: vec![set(&booted?)], undo })
}

fn grub(root: &Root, kernel: &str) -> Option<Reversible> {
    let read = |name| Some((name, root.text(format!("/boot/{name}/grub.cfg"))?));
    let (name, menu) = ["grub", "grub2"].into_iter().find_map(read)?;
    let entry = grub_entry(&menu, kernel)?;
    if menu.contains(r#"set default="${saved_entry}""#) {
        let saved = root.text(format!("/boot/{name}/grubenv")).unwrap_or_default();
        let saved = saved.lines().find_map(|line| line.strip_prefix("saved_entry=")).filter(|it| !it.is_empty());
        let set = |entry: &str| Command::new([&format!("{name}-set-default"), entry]);
        return Some(Reversible { commands: vec![set(&entry)], undo: set(saved.unwrap_or("0")) });
    }
    // Only Debian's GRUB has this program, and reads drop-ins.
    let update = root.exists("/usr/sbin/update-grub").then(|| Command::new(["update-grub"]))?;
    let write = Command::new(["echo", &format!("GRUB_DEFAULT=\"{entry}\"")]).syntax(">").arg(GRUB_DROP_IN);
    let make_dir = make_dir_of(GRUB_DROP_IN).filter(|_| !root.is_dir("/etc/default/grub.d"));
    Some(Reversible {
        commands: make_dir.into_iter().chain([write, update.clone()]).collect(),
        undo: Command::new(["rm", GRUB_DROP_IN]).join("&&", update),
    })
}

/// The ID of a kernel's entry, after that of its submenu. Unlike a title or a position, it outlasts other kernels.
fn grub_entry(menu: &str, kernel: &str) -> Option<String> {
    let mut submenu = None;
    for line in menu.lines() {
        let id = line.split_once("menuentry_id_option").and_then(|(_, rest)| rest.split('\'').nth(1));
        match id.filter(|id| id.starts_with("gnulinux-") && is_plain(id)) {
            _ if line.starts_with('}') => submenu = None,
            id if line.starts_with("submenu ") => submenu = id,
            // Ubuntu's entries for a root on ZFS end in the release.
            Some(id)
                if id.starts_with(&format!("gnulinux-{kernel}-advanced-")) || id.ends_with(&format!("-{kernel}")) =>
            {
                return Some(submenu.map_or(id.to_owned(), |submenu| format!("{submenu}>{id}")));
            }
            _ => {}
        }
    }
    None
}
