//! The settings by which a `dkms.conf` keeps its package from a kernel, as dkms evaluates them.

use regex_lite::Regex;

use crate::failures::unsupported_kernel::Exclusion;
use crate::formats::dkms_conf::{DkmsConf, Exclusive};
use crate::model::version::dkms_order;
use crate::system::dkms::rules::{DkmsRules, Rule};
use crate::system::kernel::target::Target;

/// The settings that the kernel is certain not to meet, those that this dkms obeys first.
pub fn exclusions(conf: &DkmsConf, target: &Target, rules: DkmsRules) -> Vec<Exclusion> {
    let of_setting = |(setting, value): &(Exclusive, String)| {
        let is_obeyed = match setting {
            Exclusive::KernelMin | Exclusive::KernelMax => rules.has(Rule::KernelRange),
            Exclusive::Config => rules.has(Rule::KernelConfig),
            Exclusive::ObsoleteBy | Exclusive::Kernel | Exclusive::Arch => true,
        };
        Some(Exclusion { setting: *setting, value: unmet(*setting, value, target)?.to_owned(), is_obeyed })
    };
    let mut found: Vec<Exclusion> = conf.exclusive.iter().filter_map(of_setting).collect();
    found.sort_by_key(|exclusion| !exclusion.is_obeyed);
    found
}

/// What the kernel is sure not to meet of a value.
fn unmet<'v>(setting: Exclusive, value: &'v str, target: &Target) -> Option<&'v str> {
    let order = || Some(dkms_order(target.release()?).cmp(&dkms_order(value)));
    let is_unmet = match setting {
        Exclusive::Kernel => is_mismatch(value, target.release()?),
        // `uname -m` has several names for each 32-bit architecture.
        Exclusive::Arch => target.kernel.arch?.is_64 && is_mismatch(value, target.kernel.arch?.uname()?),
        Exclusive::KernelMin => order()?.is_lt(),
        Exclusive::KernelMax => order()?.is_gt(),
        Exclusive::ObsoleteBy => order()?.is_ge(),
        Exclusive::Config => {
            let switches = target.config.as_ref()?.switches();
            let is_on = |option: &str| switches.lines().any(|line| line.split('=').next() == Some(option));
            let is_met = |word: &str| word.strip_prefix('!').map_or_else(|| is_on(word), |option| !is_on(option));
            // dkms gives each word to grep, as a pattern.
            let is_plain = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "_!".contains(c));
            return value.split_whitespace().find(|word| is_plain(word) && !is_met(word));
        }
    };
    is_unmet.then_some(value)
}

/// Whether bash's `=~` is sure not to match.
fn is_mismatch(pattern: &str, text: &str) -> bool {
    // POSIX has no `\d`, and nothing that starts with `(?`. The others are GNU's own.
    let is_foreign = ["(?", r"\<", r"\>", r"\`", r"\'"].iter().any(|part| pattern.contains(part));
    !is_foreign && Regex::new(&pattern.replace(r"\d", "d")).is_ok_and(|regex| !regex.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_excludes_what_it_excludes_in_bash() {
        let patterns =
            [r"^(5\.[6-9]\.|[6-9]\.)", r"^4\.", r"^\d", "^[[:digit:]]{1,2}[.]1", "REQUIRES CONFIG_X", r"el[89]|\+deb"];
        for (pattern, release) in
            patterns.iter().flat_map(|it| ["6.12.9+deb12-amd64", "4.18.0-5.el8"].map(|to| (it, to)))
        {
            let bash = std::process::Command::new("bash").args(["-c", "[[ $0 =~ $1 ]]", release, pattern]).status();
            assert_eq!(is_mismatch(pattern, release), !bash.unwrap().success(), "{pattern} {release}");
        }
        assert!(!is_mismatch("^(?!6)", "6.1"));
    }
}
