//! What holds a loaded module or a device, from `/proc` and `/sys`.

use std::path::Path;

use super::Machine;
use crate::model::{Name, module_name, only};
use crate::system::io::root::Root;

const PCI_DEVICES: &str = "/sys/bus/pci/devices";

#[derive(Clone, Default)]
pub struct Holders {
    /// The modules above it and then itself, in the order to unload them.
    pub modules: Vec<Name>,
    pub processes: Vec<Process>,
    /// The file systems that it serves.
    pub mounts: Vec<String>,
}

#[derive(Clone)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    pub device: String,
}

/// How the device files begin through which a program can hold a module.
pub fn device_prefixes(module: &str) -> Vec<String> {
    let (first, last) = (module.split('_').next().unwrap_or(module), module.rsplit('_').next().unwrap_or(module));
    match (first, last) {
        ("ib" | "rdma" | "mlx4" | "mlx5", _) => vec!["/dev/infiniband/".to_owned()],
        ("nouveau" | "amdgpu" | "i915" | "evdi", _) => vec!["/dev/dri/".to_owned()],
        (_, "drm") => vec![format!("/dev/{first}"), "/dev/dri/".to_owned()],
        _ => vec![format!("/dev/{first}")],
    }
}

/// Nothing if it is not loaded. Other users' processes show only to root.
pub fn of_module(machine: &Machine, module: &Name) -> Option<Holders> {
    let (root, prefixes) = (&machine.root, device_prefixes(module));
    machine.live.loaded.get(module)?;
    let process = |pid: u32| {
        let files = root.names(format!("/proc/{pid}/fd")).into_iter();
        let mut open = files.filter_map(|fd| root.link_at(Path::new(&format!("/proc/{pid}/fd/{fd}"))));
        let device = open.find(|path| prefixes.iter().any(|start| path.to_string_lossy().starts_with(start)))?;
        let name = root.text(format!("/proc/{pid}/comm")).unwrap_or_default().trim().to_owned();
        Some(Process { pid, name, device: device.display().to_string() })
    };
    let mut pids: Vec<u32> = root.names("/proc").iter().filter_map(|name| name.parse().ok()).collect();
    pids.sort_unstable();
    let served = mounts(root).into_iter().filter(|mount| mount.kind == *module);
    Some(Holders {
        modules: machine.live.unload_order(std::slice::from_ref(module)),
        processes: pids.into_iter().filter_map(process).collect(),
        mounts: served.map(|mount| mount.point).collect(),
    })
}

pub struct Mount {
    pub device: String,
    pub point: String,
    pub kind: String,
}

/// What is mounted or, in a root that is not running, what will be.
pub fn mounts(root: &Root) -> Vec<Mount> {
    let text = root.text("/proc/mounts").or_else(|| root.text("/etc/fstab")).unwrap_or_default();
    let mount = |line: &str| {
        let mut fields = line.split_whitespace().map(str::to_owned);
        Some(Mount { device: fields.next()?, point: fields.next()?, kind: fields.next()? })
    };
    text.lines().filter(|line| !line.trim_start().starts_with('#')).filter_map(mount).collect()
}

/// The module of the driver that is bound to the device at this directory of `/sys`.
pub fn driver_at(root: &Root, device: &str) -> Option<Name> {
    let link = |name: &str| root.link_at(Path::new(&format!("{device}/{name}")));
    Some(module_name(link("driver/module").or_else(|| link("driver"))?.file_name()?.to_str()?))
}

/// The module that has a PCI device. With no address, that is the one other driver of NVIDIA's GPUs.
pub fn of_gpu(root: &Root, address: Option<&str>) -> Option<Name> {
    let is_nvidia_gpu = |device: &String| {
        let starts =
            |file: &str, start: &str| root.text(format!("{device}/{file}")).is_some_and(|it| it.starts_with(start));
        starts("vendor", "0x10de") && starts("class", "0x03")
    };
    let devices = root.glob(&format!("{PCI_DEVICES}/{}", address.unwrap_or("*")));
    let devices = devices.into_iter().filter(|device| address.is_some() || is_nvidia_gpu(device));
    only(devices.filter_map(|device| driver_at(root, &device)).filter(|driver| driver != "nvidia"))
}
