//! How the releases of dkms differ in what a trial build cannot show.

use strum::IntoEnumIterator;

use crate::formats::dkms_conf::DkmsConf;
use crate::formats::shell::Value;
use crate::model::release::Release;

/// dkms itself, which is a script.
pub const PROGRAM: &str = "/usr/sbin/dkms";
/// Every release has this word, so a text that lacks it is not the whole script.
const IN_EVERY_RELEASE: &str = "BUILD_EXCLUSIVE_ARCH";

#[derive(Clone, Copy, strum::EnumIter)]
pub enum Rule {
    /// Given `--kernelsourcedir`, an older dkms runs `make mrproper` there.
    LeavesHeadersAlone,
    /// `--force` builds and installs a second time.
    ForceRepeats,
    /// `autoinstall` leaves out the packages that depend on one which it could not install.
    MindsFailures,
    KernelRange,
    KernelConfig,
    /// `autoinstall` goes on to the packages that depend on one which excludes the kernel.
    SkipsExcluded,
    /// It goes on after a version whose source is gone.
    SkipsBroken,
    /// `build` itself wants each `BUILD_DEPENDS` installed.
    BuildChecksDepends,
    AutoinstallSeesOverrides,
    /// `/etc/dkms/NAME--KERNEL.conf`.
    OverridesForAnyVersion,
    /// `AUTOINSTALL` is `yes`, `no` or nothing. Before, any text meant yes.
    StrictBooleans,
    /// A `BUILD_DEPENDS` that DKMS does not have no longer fails `autoinstall`.
    DefersUnregistered,
}

impl Rule {
    /// The first release that has it, and words that the script has had since, if any are its own.
    fn since(self) -> (&'static str, Option<&'static str>) {
        match self {
            Rule::LeavesHeadersAlone => ("2.8.8", None),
            Rule::ForceRepeats => ("3.0.7", None),
            Rule::MindsFailures => ("3.0.9", Some("failed_modules")),
            Rule::KernelRange => ("3.0.11", Some("BUILD_EXCLUSIVE_KERNEL_MIN")),
            Rule::KernelConfig => ("3.0.11", Some("BUILD_EXCLUSIVE_CONFIG")),
            Rule::SkipsExcluded => ("3.0.11", Some("skipped_modules")),
            Rule::SkipsBroken => ("3.0.13", Some("is_module_broken")),
            Rule::BuildChecksDepends => ("3.1.4", Some("bd_missing")),
            Rule::AutoinstallSeesOverrides => ("3.1.5", Some("module_version=$v read_conf")),
            Rule::OverridesForAnyVersion => ("3.1.6", Some("$module--$1")),
            Rule::StrictBooleans => ("3.1.7", Some("Error! Unsupported")),
            Rule::DefersUnregistered => ("3.4.1", Some("deferred_modules")),
        }
    }
}

/// One bit for each [`Rule`].
#[derive(Clone, Copy)]
pub struct DkmsRules(u32);

impl DkmsRules {
    /// A machine without dkms is taken to get a current one, but for what a fix must not rely on.
    pub fn of(script: &str) -> DkmsRules {
        let (version, is_whole) = (version(script).map(Release::new), is_whole(script));
        let holds = |rule: &Rule| match (rule.since(), &version) {
            // Distributions backport, so the text counts before the number.
            ((_, Some(words)), _) if is_whole => script.contains(words),
            ((from, _), Some(version)) => *version >= Release::new(from),
            ((_, words), None) => words.is_some(),
        };
        DkmsRules(Rule::iter().filter(holds).map(|rule| 1 << rule as u32).sum())
    }

    pub fn has(self, rule: Rule) -> bool {
        self.0 & 1 << rule as u32 != 0
    }

    /// Whether `autoinstall` passes a package over, if that is known.
    pub fn skips(self, conf: &DkmsConf) -> Option<bool> {
        match &conf.autoinstall {
            Value::Known(value) => Some(self.has(Rule::StrictBooleans) && value.eq_ignore_ascii_case("no")),
            Value::Unset => Some(true),
            Value::Unknown => None,
        }
    }

    /// The setting for which it is certain to reject a `dkms.conf`.
    pub fn rejects(self, conf: &DkmsConf) -> Option<&'static str> {
        let is_bad = |value: &String| !["yes", "no"].iter().any(|word| value.eq_ignore_ascii_case(word));
        let is_bad = self.has(Rule::StrictBooleans) && conf.autoinstall.known().is_some_and(is_bad);
        is_bad.then_some("AUTOINSTALL")
    }
}

pub fn is_whole(script: &str) -> bool {
    script.contains(IN_EVERY_RELEASE)
}

/// The script, with nothing but what its rules are read from.
pub fn reduced(script: &str) -> String {
    let words = Rule::iter().filter_map(|rule| rule.since().1).chain([IN_EVERY_RELEASE]);
    let words: String = words.filter(|words| script.contains(words)).flat_map(|words| [words, "\n"]).collect();
    format!("\"dkms-{}\"\n{words}", version(script).unwrap_or_default())
}

/// What `dkms --version` prints.
fn version(script: &str) -> Option<&str> {
    let after_name =
        script.match_indices("\"dkms").filter_map(|(at, name)| script[at + name.len()..].strip_prefix(['-', ':']));
    let mut words = after_name.filter_map(|rest| rest.trim_start().split('"').next());
    words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()))
}
