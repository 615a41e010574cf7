//! What dpkg's database says of kernels and of modules' files.

use crate::formats::package::dpkg_status;
use crate::model::package::Package;
use crate::system::io::file::TABLE_LIMIT;
use crate::system::io::root::Root;
use crate::system::machine::Machine;

const DATABASE: &str = "/var/lib/dpkg";

pub fn installed(root: &Root) -> Vec<Package> {
    let status = root.read(format!("{DATABASE}/status"), TABLE_LIMIT);
    status.map(|bytes| dpkg_status::installed(&bytes.text())).unwrap_or_default()
}

/// The packages whose upgrade brings a new kernel, by depending on it.
pub fn kernel_meta_packages(machine: &Machine) -> Vec<String> {
    let releases = machine.releases();
    let is_of_kernel = |name: &String| releases.iter().any(|release| name.contains(release.as_str()));
    let is_meta = |package: &Package| !is_of_kernel(&package.name) && package.depends.iter().any(is_of_kernel);
    installed(&machine.root).into_iter().filter(is_meta).map(|package| package.name).collect()
}

/// The installed packages that may hold modules, each with the list of its files.
pub fn with_modules(root: &Root) -> Vec<(Package, String)> {
    let words = ["linux", "kernel", "module", "kmod", "driver"];
    let with_files = |package: Package| {
        let lists = [String::new(), ":*".to_owned()].map(|arch| format!("{DATABASE}/info/{}{arch}.list", package.name));
        let files = lists.iter().find_map(|pattern| root.text(root.glob(pattern).first()?))?;
        files.contains("/lib/modules/").then_some((package, files))
    };
    installed(root)
        .into_iter()
        .filter(|it| words.iter().any(|word| it.name.contains(word)))
        .filter_map(with_files)
        .collect()
}
