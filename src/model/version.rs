//! The orders of packages' versions. That of kernels is [`Release`](super::release::Release)'s.

use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PackageFormat {
    #[default]
    Deb,
    Rpm,
    Pacman,
}

impl PackageFormat {
    /// Compares two versions as this format's package manager does.
    pub fn compare(self, one: &str, other: &str) -> Ordering {
        match (self, one.parse::<debversion::Version>(), other.parse::<debversion::Version>()) {
            (PackageFormat::Deb, Ok(one), Ok(other)) => one.cmp(&other),
            _ => rpm_version::rpm_evr_compare(one, other),
        }
    }
}

/// What dkms sorts a version or a kernel by: its text, with each number padded to three digits. So `2.3~rc5` is above
/// `2.3.1`, and 6.12.1 is above a maximum of 6.12.
pub fn dkms_order(version: &str) -> Vec<u8> {
    let runs = version.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let zeros = |run: &[u8]| if run[0].is_ascii_digit() { 3usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', zeros(run)).chain(run.iter().copied())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tool_has_its_own_order() {
        assert_eq!(dkms_order("6.12.1034-5.el9"), b"006.012.1034-005.el009");
        assert!(["2.0-rc3", "2.0.1", "2.3.1", "2.3~rc5", "2.10"].map(dkms_order).is_sorted());
        for format in [PackageFormat::Deb, PackageFormat::Rpm] {
            assert!(format.compare("2.3~rc5-1", "2.3-1").is_lt() && format.compare("1:1.0-1", "2.0-1").is_gt());
        }
    }
}
