//! What dpkg's database says of kernels and of modules' files.

use crate::formats::package::dpkg_status;
use crate::model::package::Package;
use crate::system::io::file::TABLE_LIMIT;
use crate::system::io::root::Root;

pub const DATABASE: &str = "/var/lib/dpkg";

pub fn installed(root: &Root) -> Vec<Package> {
    let status = root.read(format!("{DATABASE}/status"), TABLE_LIMIT);
    status.map(|bytes| dpkg_status::installed(&bytes.text())).unwrap_or_default()
}
