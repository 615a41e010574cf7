//! What apt, dnf, zypper and pacman print, in the C locale, of an upgrade that they are told not to carry out.

use quick_xml::events::Event;

use crate::model::package::Package;
use crate::model::version::PackageFormat;

const RPM_ARCHES: [&str; 10] =
    ["noarch", "x86_64", "x86_64_v2", "i386", "i686", "aarch64", "armv7hl", "ppc64le", "riscv64", "s390x"];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub installs: Vec<Install>,
    pub removals: Vec<Package>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Install {
    pub package: Package,
    /// The word by which its package manager downloads just this one.
    pub word: String,
    pub url: Option<String>,
}

fn package(format: PackageFormat, name: &str, version: &str) -> Package {
    Package { format, name: name.to_owned(), version: version.to_owned(), ..Package::default() }
}

/// `Inst NAME [OLD] (NEW ORIGIN [ARCH])` and `Remv NAME [OLD]`.
pub fn of_apt(text: &str) -> Plan {
    let mut plan = Plan::default();
    for words in text.lines().map(|line| line.split(' ').collect::<Vec<&str>>()) {
        let named = |name: &str, version| package(PackageFormat::Deb, name.split(':').next().unwrap_or(name), version);
        match words[..] {
            ["Inst", name, ..] => {
                plan.installs.extend(words.iter().find_map(|it| it.strip_prefix('(')).map(|new| Install {
                    package: named(name, new),
                    word: format!("{name}={new}"),
                    url: None,
                }))
            }
            ["Remv" | "Purg", name, old, ..] => plan.removals.push(named(name, old.trim_matches(['[', ']']))),
            _ => {}
        }
    }
    plan
}

/// The table of dnf 4 or 5, in which a long row is wrapped. Nothing if there is none.
pub fn of_dnf(text: &str) -> Option<Plan> {
    let Some((table, _)) = text.split_once("\nTransaction Summary") else {
        return text.contains("Nothing to do").then(Plan::default);
    };
    let (mut plan, mut heading, mut words) = (Plan::default(), "", Vec::new());
    for line in table.lines() {
        match line.starts_with(' ') {
            true => words.extend(line.split_whitespace().map(|word| (heading, word))),
            false => heading = line.split([' ', ':']).next().unwrap_or(line),
        }
    }
    for row in words.windows(4) {
        let &[(_, before), (heading, name), (_, arch), (_, version)] = row else { continue };
        let rpm = |name: &str, version: &str| package(PackageFormat::Rpm, name, version.trim_start_matches("0:"));
        match heading {
            // dnf 4 joins the architecture to the name here.
            _ if before == "replacing" && !RPM_ARCHES.contains(&arch) => {
                plan.removals.push(rpm(name.rsplit_once('.').map_or(name, |(name, _)| name), arch));
            }
            _ if !RPM_ARCHES.contains(&arch) || !version.contains('-') => {}
            _ if before == "replacing" || heading == "Removing" => plan.removals.push(rpm(name, version)),
            "Installing" | "Upgrading" | "Downgrading" | "Reinstalling" => {
                let word = format!("{name}-{version}.{arch}");
                plan.installs.push(Install { package: rpm(name, version), word, url: None });
            }
            _ => {}
        }
    }
    Some(plan)
}

/// Nothing if it has no summary, as when zypper has a conflict to ask about.
pub fn of_zypper(xml: &str) -> Option<Plan> {
    let (mut reader, mut plan, mut list) = (quick_xml::Reader::from_str(xml), None, String::new());
    loop {
        let element = match reader.read_event().ok()? {
            Event::Eof => return plan,
            Event::Start(element) | Event::Empty(element) => element,
            _ => continue,
        };
        let value = |name: &str| Some(element.try_get_attribute(name).ok()??.value.to_string());
        match (element.name().as_ref(), &mut plan) {
            ("install-summary", _) => plan = Some(Plan::default()),
            (name, _) if name.starts_with("to-") => list = name.to_owned(),
            ("solvable", Some(plan)) if value("type").is_some_and(|kind| kind == "package") => {
                let package = package(PackageFormat::Rpm, &value("name")?, &value("edition")?);
                let word = format!("{}.{}={}", package.name, value("arch")?, package.version);
                match list.as_str() {
                    "to-remove" => plan.removals.push(package),
                    _ => plan.installs.push(Install { package, word, url: None }),
                }
            }
            _ => {}
        }
    }
}

pub const PACMAN_FORMAT: &str = "package %r %n %v %l";

/// pacman does not print what it would remove.
pub fn of_pacman(text: &str) -> Plan {
    let install = |line: &str| match line.splitn(5, ' ').collect::<Vec<&str>>()[..] {
        ["package", repository, name, version, url] => Some(Install {
            package: package(PackageFormat::Pacman, name, version),
            word: format!("{repository}/{name}"),
            url: Some(url.to_owned()),
        }),
        _ => None,
    };
    Plan { installs: text.lines().filter_map(install).collect(), removals: Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(plan: &Plan) -> (Vec<&str>, Vec<String>) {
        let removals = plan.removals.iter().map(|it| format!("{} {}", it.name, it.version));
        (plan.installs.iter().map(|it| it.word.as_str()).collect(), removals.collect())
    }

    #[test]
    fn apt_has_upgrades_other_architectures_and_removals() {
        let plan = of_apt(
            "NOTE: This is only a simulation!\nRemv old-dkms [1:2-3]\nInst libc6:i386 [2.36-8] (2.36-9 Debian:12 [i386]) []\n\
             Inst linux-image-6.1.0-9-amd64 (6.1.27-1 Debian:12, Security:12 [amd64])\nConf libc6:i386 (2.36-9 Debian:12 [i386])\n",
        );
        assert_eq!(words(&plan).0, ["libc6:i386=2.36-9", "linux-image-6.1.0-9-amd64=6.1.27-1"]);
        assert_eq!((plan.installs[0].package.name.as_str(), &*words(&plan).1[0]), ("libc6", "old-dkms 1:2-3"));
    }

    #[test]
    fn dnf_wraps_rows_and_lists_what_it_skips() {
        let text = "Dependencies resolved.\n====\n Package  Arch  Version  Repo  Size\n====\nInstalling:\n\
            \x20kernel-modules-extra-matched\n        x86_64 5.14.0-503.el9\n            baseos 2.0 M\n\
            Upgrading:\n store noarch 3:2-1 extras 900  \n     replacing  old-store.noarch 1-1\n\
            Removing:\n kernel-core x86_64 5.14.0-70.el9 @baseos 64 M\n\
            Skipping packages with broken dependencies:\n zfs x86_64 2.2-1 zfs 1 M\n\nTransaction Summary\n";
        let plan = of_dnf(text).unwrap();
        assert_eq!(words(&plan).0, ["kernel-modules-extra-matched-5.14.0-503.el9.x86_64", "store-3:2-1.noarch"]);
        assert_eq!(words(&plan).1, ["old-store 1-1", "kernel-core 5.14.0-70.el9"]);
        assert_eq!(of_dnf("Error: Cache-only enabled but no cache for 'baseos'\n"), None);
    }
}
