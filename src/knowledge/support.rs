//! The kernels that each release of a project says that it supports.

use semver::Version;
use serde::Deserialize;

use crate::model::release::Release;

/// One release, and the kernels that it states, each as a major and a minor number.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stated {
    pub version: Numbers,
    pub oldest_kernel: Option<Numbers>,
    pub newest_kernel: Numbers,
}

/// Numbers with dots between them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Numbers(Release);

/// What a record says of one version of a package on one kernel.
#[derive(Clone, Debug)]
pub struct KernelSupport {
    pub title: String,
    /// What this version states, if the record lists it.
    pub stated: Option<Stated>,
    /// The nearest other release that states this kernel: the oldest later one, or else the newest earlier one. None
    /// if this version states it too, as it can of a kernel that has backports.
    pub supporting: Option<Stated>,
    /// The newest release that the record lists, if it is later than this version.
    pub newest: Option<Stated>,
}

impl TryFrom<String> for Numbers {
    type Error = String;

    fn try_from(text: String) -> Result<Numbers, String> {
        match text.split('.').all(|number| number.parse::<u32>().is_ok()) {
            true => Ok(Numbers(Release::new(text))),
            false => Err(format!("`{text}` is not a version: write only numbers, such as 6.12")),
        }
    }
}

impl std::fmt::Display for Numbers {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

/// The first three numbers of a version, without what packagers add: `9.2.12-1ppa1` is 9.2.12.
pub fn parse_version(text: &str) -> Option<Version> {
    let numeric = text.trim_start_matches('v').split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    let mut numbers = numeric.split('.').map_while(|number| number.parse().ok());
    Some(Version::new(numbers.next()?, numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)))
}

impl Stated {
    pub fn covers(&self, kernel: &str) -> bool {
        let series = Release::new(kernel).series();
        self.oldest_kernel.as_ref().is_none_or(|oldest| oldest.0.series() <= series)
            && series <= self.newest_kernel.0.series()
    }
}

impl KernelSupport {
    /// Nothing if there are no releases, or the version has no number.
    pub fn of(title: &str, releases: &[Stated], version: &str, kernel: &str) -> Option<KernelSupport> {
        let version = parse_version(version).filter(|_| !releases.is_empty())?;
        let number = |release: &&Stated| parse_version(release.version.0.as_str());
        let is_later = |release: &&Stated| number(release).is_some_and(|number| number > version);
        let stated = releases.iter().find(|release| number(release).as_ref() == Some(&version));
        let covering = || releases.iter().filter(|release| release.covers(kernel));
        // A version that is not listed may support more than the earlier ones do.
        let is_too_old = |stated: &Stated| Release::new(kernel).series() < stated.newest_kernel.0;
        let earlier = || covering().max_by_key(number).filter(|_| stated.is_some_and(is_too_old));
        let supporting = covering().filter(is_later).min_by_key(number).or_else(earlier);
        Some(KernelSupport {
            title: title.to_owned(),
            stated: stated.cloned(),
            supporting: supporting.filter(|_| !stated.is_some_and(|stated| stated.covers(kernel))).cloned(),
            newest: releases.iter().filter(is_later).max_by_key(number).cloned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::knowledge::Database;

    /// The newest kernel that the version states, and the release to change to.
    fn support(package: &str, version: &str, kernel: &str) -> Option<[Option<String>; 2]> {
        let support = Database::built_in().unwrap().kernel_support(package, version, kernel)?;
        Some([
            support.stated.map(|it| it.newest_kernel.to_string()),
            support.supporting.map(|it| it.version.to_string()),
        ])
    }

    #[test]
    fn the_nearest_release_that_states_a_kernel_is_found() {
        for (package, version, kernel, newest, supporting) in [
            ("zfs", "2.1.11", "6.12.48+deb13-amd64", Some("6.2"), Some("2.2.7")),
            ("zfs", "2.2.2-0ubuntu9", "6.6.99-1-generic", Some("6.6"), None),
            ("zfs", "2.3.0", "6.15.2-arch1-1", Some("6.12"), Some("2.3.3")),
            ("zfs", "2.3.0", "3.10.0-1160.el7.x86_64", Some("6.12"), Some("2.2.6")),
            ("zfs", "2.3.0", "99.1.0", Some("6.12"), None),
            ("zfs", "9.0.0", "6.1.0", None, None),
            ("drbd", "9.2.8-1", "6.12.1", None, Some("9.2.12")),
        ] {
            let expected = [newest, supporting].map(|text| text.map(str::to_owned));
            assert_eq!(support(package, version, kernel), Some(expected), "{package} {version} {kernel}");
        }
        assert_eq!(support("zfs", "git", "6.1.0"), None);
        assert_eq!(support("acme", "1.0", "6.1.0"), None);
    }
}
